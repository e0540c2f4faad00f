//! The renderers, and the capsets by which a guest learns of them.

use std::sync::Arc;

use despina_renderer::{
    Capset, CapsetId, CapsetWatch, Context, ContextId, Renderer, RendererResource,
};
use despina_wire::gpu::{CapsetInfo, CommandType, GetCapset, GetCapsetInfo, ResourceCreate3d};

use super::{Error, Next, blit};

struct Entry {
    capset: CapsetId,
    renderer: Box<dyn Renderer>,
    watch: CapsetWatch,
}

pub(super) struct Renderers {
    entries: Vec<Entry>,
    /// The device's own, if it has one, comes first.
    capsets: Vec<Capset>,
}

impl Renderers {
    pub(super) fn new(renderers: Vec<Box<dyn Renderer>>) -> Self {
        let (mut entries, mut capsets) = (Vec::new(), Vec::new());
        for renderer in renderers {
            let capset = renderer.capset();
            entries.push(Entry {
                capset: capset.id,
                watch: CapsetWatch::new(&*renderer),
                renderer,
            });
            capsets.push(capset);
        }
        if capsets.iter().all(|capset| capset.id != CapsetId::VIRGL2) {
            capsets.insert(0, blit::capset());
        }
        Self { entries, capsets }
    }

    pub(super) fn reset(&mut self) {
        for entry in &mut self.entries {
            entry.renderer.reset();
            entry.watch = CapsetWatch::new(&*entry.renderer);
        }
    }

    pub(super) fn capset_count(&self) -> u32 {
        self.capsets.len().try_into().unwrap_or(u32::MAX)
    }

    pub(super) fn capset_info(
        &self,
        GetCapsetInfo { index, .. }: GetCapsetInfo,
    ) -> Result<Next, Error> {
        let capset = self
            .capsets
            .get(index as usize)
            .ok_or(Error::Parameter("there is no capset at that index"))?;
        let max_size = capset.data.len().try_into().unwrap_or(u32::MAX);
        let info = CapsetInfo {
            id: capset.id,
            max_version: capset.version,
            max_size,
            padding: 0,
        };
        Ok(Next::reply(CommandType::OK_CAPSET_INFO, &info))
    }

    pub(super) fn capset(&mut self, GetCapset { id, version }: GetCapset) -> Result<Next, Error> {
        let capset = self
            .capsets
            .iter()
            .find(|capset| capset.id == id && version <= capset.version);
        let reply = Next::reply(
            CommandType::OK_CAPSET,
            &capset.ok_or(Error::UnknownCapset(id))?.data[..],
        );
        if let Some(entry) = self.entry(id) {
            entry.watch.note_read();
        }
        Ok(reply)
    }

    /// Returns `None` if no renderer has that capset.
    pub(super) fn create_context(
        &mut self,
        capset: CapsetId,
        id: ContextId,
    ) -> Result<Option<Box<dyn Context>>, Error> {
        let Some(entry) = self.entry(capset) else {
            return Ok(None);
        };
        entry.watch.note_context();
        Ok(Some(entry.renderer.create_context(id)?))
    }

    /// Returns `None` if the device is to keep the resource itself.
    pub(super) fn create_resource(
        &mut self,
        description: &ResourceCreate3d,
    ) -> Option<Arc<dyn RendererResource>> {
        self.entry(CapsetId::VIRGL2)?
            .renderer
            .create_resource(description)
    }

    fn entry(&mut self, capset: CapsetId) -> Option<&mut Entry> {
        self.entries.iter_mut().find(|entry| entry.capset == capset)
    }
}
