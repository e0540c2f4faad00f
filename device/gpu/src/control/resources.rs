//! The table of resources. They belong to the device, and outlive the context that made them.

use std::collections::HashMap;
use std::sync::Arc;

use despina_renderer::{ContextId, RendererResource, ResourceId, Storage};
use despina_wire::gpu::{AttachBacking, DetachBacking, ResourceUnref};

use super::pools::{Pool, Pools};
use super::{Control, Error, Next};
use crate::WindowRange;
use crate::paint::{Backing, Job, Layout, Surface};
use crate::queues::Queues;

/// A mapped blob takes up to three memory mappings, of which a process has 65,530 by default.
pub(super) const MAX_RESOURCES: usize = 1 << 14;
/// Over all resources. Each takes 16 bytes of ours.
const MAX_BACKING_ENTRIES: u64 = 1 << 23;

pub(super) struct Resource {
    /// `None` for a blob in guest memory.
    pub(super) storage: Option<Storage>,
    pub(super) size: u64,
    pool: Option<Pool>,
    pub(super) backing: Option<Arc<Backing>>,
    pub(super) mapping: Option<WindowRange>,
    /// How a blob of plain bytes is seen as an image by copies.
    pub(super) layout: Option<Layout>,
    /// A driver can attach a resource to one context several times, and detaches it as often.
    pub(super) attachments: HashMap<ContextId, u32>,
}

impl Resource {
    pub(super) fn new(storage: Option<Storage>, size: u64, pool: Option<Pool>) -> Self {
        Self {
            storage,
            size,
            pool,
            backing: None,
            mapping: None,
            layout: None,
            attachments: HashMap::new(),
        }
    }

    fn give_back(&self, pools: &mut Pools) {
        self.backing
            .iter()
            .for_each(|backing| pools.give_back(Pool::Backing, backing.entry_count(), backing));
        match self.pool.zip(self.storage.as_ref()) {
            Some((pool, Storage::Memory(memory))) => pools.give_back(pool, self.size, memory),
            Some((pool, Storage::Image(image))) => pools.give_back(pool, self.size, image),
            // Its renderer frees it, whoever else has it.
            Some((pool, Storage::Renderer(_))) => pools.give_back(pool, self.size, &Arc::new(())),
            None => {}
        }
    }

    pub(super) fn kept(&self) -> Option<Arc<dyn RendererResource>> {
        match &self.storage {
            Some(Storage::Renderer(kept)) => Some(kept.clone()),
            _ => None,
        }
    }

    /// The resource as an image. One that is plain bytes needs a layout to be one.
    pub(super) fn surface(&self, layout: Option<Layout>) -> Result<Surface, Error> {
        let layout = layout.ok_or(Error::Parameter("the blob has not been given a type"));
        match (&self.storage, &self.backing) {
            (Some(Storage::Image(image)), _) => Ok(Surface::Image(image.clone())),
            (Some(Storage::Renderer(kept)), _) => Ok(Surface::Image(
                kept.image().ok_or(despina_renderer::Error::OpaqueImage)?,
            )),
            (Some(Storage::Memory(memory)), _) => Surface::in_host_memory(memory, layout?),
            (None, Some(backing)) => Surface::in_guest_memory(backing.clone(), layout?),
            (None, None) => Err(Error::Parameter("the resource has no backing")),
        }
    }
}

#[derive(Default)]
pub(super) struct Resources {
    table: HashMap<ResourceId, Resource>,
    pub(super) pools: Pools,
}

impl Resources {
    pub(super) fn count(&self) -> usize {
        self.table.len()
    }

    pub(super) fn get(&mut self, id: ResourceId) -> Result<&mut Resource, Error> {
        self.table.get_mut(&id).ok_or(Error::UnknownResource(id))
    }

    pub(super) fn check_place_for(&self, id: ResourceId) -> Result<(), Error> {
        if id == ResourceId::NONE || self.table.contains_key(&id) {
            return Err(Error::TakenResourceId(id));
        }
        if self.table.len() < MAX_RESOURCES {
            Ok(())
        } else {
            Err(Error::Limit("many resources"))
        }
    }

    /// Adds a resource, which is only made if there is a place for it.
    pub(super) fn add(
        &mut self,
        id: ResourceId,
        make: impl FnOnce() -> Result<Resource, Error>,
    ) -> Result<(), Error> {
        self.check_place_for(id)?;
        let resource = make()?;
        if let Some(pool) = resource.pool {
            self.pools.take(pool, resource.size);
        }
        self.table.insert(id, resource);
        Ok(())
    }

    pub(super) fn check_room_for(&mut self, backing: &Backing) -> Result<(), Error> {
        self.pools
            .check_room(Pool::Backing, backing.entry_count(), MAX_BACKING_ENTRIES)
    }

    /// Returns whether the resource had backing before.
    pub(super) fn set_backing(
        &mut self,
        id: ResourceId,
        backing: Option<Backing>,
    ) -> Result<bool, Error> {
        let added = backing.as_ref().map_or(0, Backing::entry_count);
        let old = std::mem::replace(&mut self.get(id)?.backing, backing.map(Arc::new));
        self.pools.take(Pool::Backing, added);
        Ok(old
            .inspect(|old| self.pools.give_back(Pool::Backing, old.entry_count(), old))
            .is_some())
    }

    fn remove(&mut self, id: ResourceId) -> Option<Resource> {
        self.table
            .remove(&id)
            .inspect(|resource| resource.give_back(&mut self.pools))
    }

    /// Returns what there was, to be freed.
    pub(super) fn remove_all(&mut self) -> impl Send + use<> {
        self.table
            .values()
            .for_each(|resource| resource.give_back(&mut self.pools));
        std::mem::take(&mut self.table)
    }
}

impl Control {
    /// Drivers tear down resources that were never made, so an unknown id is no error.
    pub(super) fn unref(&mut self, ResourceUnref { resource: id, .. }: ResourceUnref) -> Next {
        let had_backing = self.resources.set_backing(id, None).unwrap_or(false);
        let Some(resource) = self.resources.remove(id) else {
            return Next::Acknowledge;
        };
        resource
            .mapping
            .into_iter()
            .for_each(|range| self.window.unmap(range));
        resource
            .attachments
            .keys()
            .for_each(|&context| self.contexts.detach(context, id));
        if let Some(kept) = resource.kept() {
            self.painter.abandon(id);
            return Next::delegate(move |done| kept.free(done));
        }
        resource
            .storage
            .into_iter()
            .for_each(|storage| self.painter.free(storage));
        if had_backing || self.painter.scanout == Some(id) {
            Next::Paint(self.painter.forget(id))
        } else {
            Next::Acknowledge
        }
    }

    /// A second list replaces the first.
    pub(super) fn attach_backing(
        &mut self,
        (attach, entries): (AttachBacking, &[u8]),
        guest: &Queues,
    ) -> Result<Next, Error> {
        let backing = Backing::new(attach.entries, entries, guest)?;
        self.resources.check_room_for(&backing)?;
        let next = match self.resources.get(attach.resource)?.kept() {
            Some(kept) => {
                let pages = backing.pages(guest)?;
                Next::delegate(move |done| kept.set_backing(Some(pages), done))
            }
            None => Next::Acknowledge,
        };
        self.resources
            .set_backing(attach.resource, Some(backing))
            .map(|_| next)
    }

    /// The reply lets the guest reuse the pages, so it waits for the transfers that came before.
    pub(super) fn detach_backing(
        &mut self,
        DetachBacking { resource: id, .. }: DetachBacking,
    ) -> Next {
        let shows_those_pages = self
            .resources
            .get(id)
            .is_ok_and(|resource| resource.storage.is_none());
        let kept = self
            .resources
            .get(id)
            .ok()
            .and_then(|resource| resource.kept());
        let had_backing = self.resources.set_backing(id, None);
        if let Some(kept) = kept {
            return Next::delegate(move |done| kept.set_backing(None, done));
        }
        match had_backing {
            Ok(true) if shows_those_pages => Next::Paint(self.painter.forget(id)),
            Ok(true) => Next::Paint(Job::Nothing),
            _ => Next::Acknowledge,
        }
    }
}
