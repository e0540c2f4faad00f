//! The commands that make blob resources, and map them into the hostmem window.
//!
//! A blob is a run of bytes with no format. It lives either in guest pages or on the host, where a
//! context provides it: fresh memory for a ring, say, or a texture that the context has exported.

use std::os::fd::AsFd;
use std::sync::Arc;

use despina_renderer::{
    BlobId, ContextId, Export, RendererResource, ResourceId, Storage, guest_warn,
};
use despina_wire::gpu::{
    BlobMemory, CommandType, MAP_CACHED, MapBlob, MapInfo, PAGE_SIZE, ResourceCreateBlob,
};
use zerocopy::IntoBytes;

use super::action::{Action, CommandResult};
use super::contexts;
use crate::copy_engine::Backing;
use crate::error::RequestError;
use crate::hostmem::Reservation;
use crate::queues::ActiveQueues;
use crate::state::{DeviceState, Pool, Resource};

/// Blobs need not all be mapped at once, so together they may be this many times the window's size.
const OVERCOMMIT: u64 = 2;

/// Runs `RESOURCE_CREATE_BLOB`.
///
/// The flags are ignored: drivers pass on private bits, and what can be mapped follows from what
/// the blob is.
pub(super) fn create(
    state: &mut DeviceState,
    context: ContextId,
    create: &ResourceCreateBlob,
    entries: &[u8],
    guest: &ActiveQueues,
) -> CommandResult {
    let size = match create.size.checked_next_multiple_of(PAGE_SIZE) {
        Some(size) if size > 0 => size,
        _ => return Err(RequestError::Parameter("the blob's size is zero or absurd")),
    };
    match create.memory {
        BlobMemory::HOST => create_on_host(state, context, create, size),
        BlobMemory::GUEST => create_in_guest(state, create, size, entries, guest),
        _ => Err(RequestError::Parameter(
            "a blob lives either on the host or in the guest",
        )),
    }
}

fn create_in_guest(
    state: &mut DeviceState,
    create: &ResourceCreateBlob,
    size: u64,
    entries: &[u8],
    guest: &ActiveQueues,
) -> CommandResult {
    // With no entries, the backing comes later.
    let backing = if create.entries > 0 {
        let backing = Backing::new(create.entries, entries, guest)?;
        state.resources.check_room_for(&backing)?;
        Some(backing)
    } else {
        None
    };

    let id = state.resources.check_vacant(create.resource)?;
    state.resources.insert(id, Resource::in_guest(size));
    if let Some(backing) = backing {
        state.resources.set_backing(create.resource, backing)?;
    }
    Ok(Action::Done)
}

fn create_on_host(
    state: &mut DeviceState,
    context: ContextId,
    create: &ResourceCreateBlob,
    size: u64,
) -> CommandResult {
    // Only fresh memory is counted here. What a context exports, its renderer has counted.
    let is_fresh_memory = create.blob_id == BlobId(0);
    let pool = is_fresh_memory.then_some(Pool::Blobs);
    if let Some(pool) = pool {
        let window_size = state.mappings.window_size();
        if size > window_size {
            return Err(RequestError::Limit("much memory in one blob"));
        }
        state
            .resources
            .pools
            .check_room(pool, size, window_size * OVERCOMMIT)?;
    }

    let renderer = state.contexts.renderer_context(context)?;
    let id = state.resources.check_vacant(create.resource)?;
    let storage = renderer.create_blob(create)?;
    state
        .resources
        .insert(id, Resource::on_host(storage, size, pool));

    // The context's rings may name the blob before the driver's own attach arrives.
    contexts::attach(state, context, create.resource)
}

/// Runs `RESOURCE_MAP_BLOB`.
pub(super) fn map(state: &mut DeviceState, map: MapBlob) -> CommandResult {
    let resource = state.resources.get(map.resource)?;
    if resource.mapping.is_some() {
        return Err(RequestError::Parameter("the blob is mapped already"));
    }

    match &resource.storage {
        Some(Storage::Memory(memory)) => {
            let range = state
                .mappings
                .map(map.offset, resource.size, memory.as_fd())?;
            resource.mapping = Some(range);
            let info = MapInfo {
                caching: MAP_CACHED,
                padding: 0,
            };
            Ok(Action::respond(CommandType::OK_MAP_INFO, &info))
        }
        Some(Storage::Renderer(blob)) => {
            let reservation = state.mappings.reserve(map.offset, resource.size)?;
            resource.mapping = Some(reservation.range);
            Ok(map_when_exported(blob.clone(), reservation))
        }
        Some(Storage::Image(_)) | None => {
            Err(RequestError::Parameter("the resource is not host memory"))
        }
    }
}

/// Asks a renderer for a blob's memory. The renderer's thread then maps it, and responds.
fn map_when_exported(blob: Arc<dyn RendererResource>, reservation: Reservation) -> Action {
    Action::Forward(Box::new(move |mut responder| {
        // This response stands unless the mapping succeeds, even if the renderer never gets to it.
        responder.set_error(CommandType::ERR_UNSPEC);

        blob.export(Box::new(move |export| {
            match map_export(export, reservation) {
                Ok(info) => {
                    responder.set_response(CommandType::OK_MAP_INFO, info.as_bytes().to_vec())
                }
                Err(error) => guest_warn!("a blob cannot be mapped: {error}"),
            }
        }));
    }))
}

fn map_export(
    export: Result<Export, despina_renderer::Error>,
    reservation: Reservation,
) -> Result<MapInfo, RequestError> {
    let export = export?;
    reservation.fill(export.file.as_fd())?;
    Ok(MapInfo {
        caching: export.caching,
        padding: 0,
    })
}

/// Runs `RESOURCE_UNMAP_BLOB`, which never fails.
pub(super) fn unmap(state: &mut DeviceState, id: ResourceId) -> Action {
    if let Ok(resource) = state.resources.get(id)
        && let Some(range) = resource.mapping.take()
    {
        state.mappings.unmap(range);
    }
    Action::Done
}
