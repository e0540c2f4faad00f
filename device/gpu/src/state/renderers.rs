//! The renderers, and the capsets by which a guest learns of them.

use std::sync::Arc;

use despina_renderer::{
    Capset, CapsetId, CapsetWatch, Context, ContextId, Renderer, RendererResource,
};
use despina_wire::gpu::ResourceCreate3d;

use crate::error::RequestError;

struct Entry {
    capset: CapsetId,
    renderer: Box<dyn Renderer>,
    watch: CapsetWatch,
}

/// The renderers that the hypervisor gave the device.
pub(crate) struct Renderers {
    entries: Vec<Entry>,
    /// The capsets in the order of their indices. The device's own, if it has one, comes first.
    capsets: Vec<Capset>,
}

/// The capset of the device's own blit contexts.
///
/// Triton needs a virgl capset to be there, and never reads it. To any other driver, the zeros say
/// that nothing can be drawn with it.
fn blit_capset() -> Capset {
    const SIZE_OF_VIRGL_CAPS_V1: usize = 308;
    Capset {
        id: CapsetId::VIRGL2,
        version: 2,
        data: vec![0; SIZE_OF_VIRGL_CAPS_V1],
    }
}

impl Renderers {
    pub(super) fn new(renderers: Vec<Box<dyn Renderer>>) -> Self {
        let mut entries = Vec::new();
        let mut capsets = Vec::new();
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
            capsets.insert(0, blit_capset());
        }
        Self { entries, capsets }
    }

    pub(super) fn reset(&mut self) {
        for entry in &mut self.entries {
            entry.renderer.reset();
            entry.watch = CapsetWatch::new(&*entry.renderer);
        }
    }

    pub(crate) fn capsets(&self) -> &[Capset] {
        &self.capsets
    }

    pub(crate) fn capset_count(&self) -> u32 {
        self.capsets.len().try_into().unwrap_or(u32::MAX)
    }

    /// Records that the guest has read a capset, to notice a guest that then turns it down.
    pub(crate) fn note_capset_read(&mut self, capset: CapsetId) {
        if let Some(entry) = self.entry(capset) {
            entry.watch.note_read();
        }
    }

    /// Makes a context in the renderer that has `capset`. Returns `None` if no renderer has it.
    pub(crate) fn create_context(
        &mut self,
        capset: CapsetId,
        id: ContextId,
    ) -> Result<Option<Box<dyn Context>>, RequestError> {
        let Some(entry) = self.entry(capset) else {
            return Ok(None);
        };
        entry.watch.note_context();
        Ok(Some(entry.renderer.create_context(id)?))
    }

    /// Offers a resource to the virgl renderer. Returns `None` if the device is to store it.
    pub(crate) fn create_resource(
        &mut self,
        description: &ResourceCreate3d,
    ) -> Option<Arc<dyn RendererResource>> {
        let virgl = self.entry(CapsetId::VIRGL2)?;
        virgl.renderer.create_resource(description)
    }

    fn entry(&mut self, capset: CapsetId) -> Option<&mut Entry> {
        self.entries.iter_mut().find(|entry| entry.capset == capset)
    }
}
