//! Blob resources.

use std::os::fd::AsFd;
use std::sync::Arc;

use despina_renderer::{BlobId, ContextId, Export, RendererResource, Storage, guest_warn};
use despina_wire::gpu::{
    BlobMemory, CommandType, ContextAttach, MAP_CACHED, MapBlob, MapInfo, PAGE_SIZE,
    ResourceCreateBlob, UnmapBlob,
};
use zerocopy::IntoBytes;

use super::pools::Pool;
use super::resources::Resource;
use super::window::Reservation;
use super::{Control, Error, Next};
use crate::paint::Backing;
use crate::queues::Queues;

/// Blobs need not all be mapped at once, so together they may be this many times the window's size.
const WINDOWS_OF_BLOBS: u64 = 2;

impl Control {
    /// The flags are ignored: drivers pass on private bits, and what can be mapped follows from
    /// what the blob is.
    pub(super) fn create_blob(
        &mut self,
        context: ContextId,
        (create, entries): (ResourceCreateBlob, &[u8]),
        guest: &Queues,
    ) -> Result<Next, Error> {
        let size = create
            .size
            .checked_next_multiple_of(PAGE_SIZE)
            .filter(|&size| size > 0);
        let size = size.ok_or(Error::Parameter("the blob's size is zero or absurd"))?;
        match create.memory {
            BlobMemory::HOST => self.create_host_blob(context, &create, size),
            BlobMemory::GUEST => {
                // With no entries, the backing comes later.
                let backing = (create.entries > 0)
                    .then(|| Backing::new(create.entries, entries, guest))
                    .transpose()?;
                backing
                    .iter()
                    .try_for_each(|backing| self.resources.check_room_for(backing))?;
                self.resources
                    .add(create.resource, || Ok(Resource::new(None, size, None)))?;
                self.resources
                    .set_backing(create.resource, backing)
                    .map(|_| Next::Acknowledge)
            }
            _ => Err(Error::Parameter(
                "a blob lives either on the host or in the guest",
            )),
        }
    }

    fn create_host_blob(
        &mut self,
        context: ContextId,
        create: &ResourceCreateBlob,
        size: u64,
    ) -> Result<Next, Error> {
        let (window_size, pool) = (
            self.window.size(),
            (create.blob_id == BlobId(0)).then_some(Pool::Blobs),
        );
        match pool {
            Some(_) if size > window_size => return Err(Error::Limit("much memory in one blob")),
            Some(pool) => {
                self.resources
                    .pools
                    .check_room(pool, size, window_size * WINDOWS_OF_BLOBS)?
            }
            None => {}
        }
        let renderer = self.contexts.renderer(context)?;
        self.resources.add(create.resource, || {
            Ok(Resource::new(
                Some(renderer.create_blob(create)?),
                size,
                pool,
            ))
        })?;
        // The context's rings may name the blob before the driver's own attach arrives.
        self.attach(
            context,
            ContextAttach {
                resource: create.resource,
                padding: 0,
            },
        )
    }

    pub(super) fn map_blob(
        &mut self,
        MapBlob {
            resource, offset, ..
        }: MapBlob,
    ) -> Result<Next, Error> {
        let resource = self.resources.get(resource)?;
        match &resource.storage {
            _ if resource.mapping.is_some() => Err(Error::Parameter("the blob is mapped already")),
            Some(Storage::Memory(memory)) => {
                resource.mapping = Some(self.window.map(offset, resource.size, memory.as_fd())?);
                Ok(Next::reply(
                    CommandType::OK_MAP_INFO,
                    &MapInfo {
                        caching: MAP_CACHED,
                        padding: 0,
                    },
                ))
            }
            Some(Storage::Renderer(kept)) => {
                let place = self.window.reserve(offset, resource.size)?;
                resource.mapping = Some(place.range);
                Ok(map_when_exported(kept.clone(), place))
            }
            _ => Err(Error::Parameter("the resource is not host memory")),
        }
    }

    pub(super) fn unmap_blob(&mut self, UnmapBlob { resource, .. }: UnmapBlob) -> Next {
        if let Some(range) = self
            .resources
            .get(resource)
            .ok()
            .and_then(|resource| resource.mapping.take())
        {
            self.window.unmap(range);
        }
        Next::Acknowledge
    }
}

fn map_when_exported(blob: Arc<dyn RendererResource>, place: Reservation) -> Next {
    Next::Delegate(Box::new(move |mut responder| {
        // This stands if the renderer never gets to it.
        responder.set(CommandType::ERR_UNSPEC, Vec::new());
        blob.export(Box::new(move |export| {
            let fill = |Export { file, caching }| {
                place.fill(file.as_fd()).map(|()| MapInfo {
                    caching,
                    padding: 0,
                })
            };
            match export.map_err(Error::from).and_then(fill) {
                Ok(info) => responder.set(CommandType::OK_MAP_INFO, info.as_bytes().to_vec()),
                Err(error) => guest_warn!("a blob cannot be mapped: {error}"),
            }
        }));
    }))
}
