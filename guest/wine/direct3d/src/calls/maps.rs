//! `Map` and `Unmap`. A program maps a slot of shared memory, which the host copies out of or into
//! the resource.
//!
//! The usual maps of dynamic resources never wait for the host. A discard takes a new slot, as the
//! host may not have copied the last one yet. A map that overwrites nothing can keep the slot,
//! whenever the host comes to copy it.

use alloc::collections::BTreeMap;
use core::sync::atomic::Ordering;
use core::{ptr, slice};

use despina_wire::neptune::transport::{Map, MapAccess, MapReply, Unmap};
use despina_wire::neptune::types::Usage;
use despina_wire::neptune::{HResult, ObjectId};

use super::appends::AppendBuffer;
use super::arguments::{to_result, write};
use super::contexts::{deferred_state, take_turn};
use super::resources::{ResourceState, describe};
use crate::com::{Object, Pointer};
use crate::host::{Slot, host};

const DISCARD: MapAccess = MapAccess::WRITE.union(MapAccess::DISCARD);
const NO_OVERWRITE: MapAccess = MapAccess::WRITE.union(MapAccess::NO_OVERWRITE);

/// `D3D11_MAPPED_SUBRESOURCE`.
#[repr(C)]
pub(super) struct Mapped {
    pub(super) data: *mut u8,
    pub(super) row_pitch: u32,
    depth_pitch: u32,
}

/// By resource and subresource. A mapping is kept when it is closed, for the next one to use.
pub(super) type Mappings = BTreeMap<(ObjectId, u32), Mapping>;

pub(super) struct Mapping {
    slot: Slot,
    size: usize,
    status: Status,
    appends_since_discard: u32,
    /// While there is one, the slot holds only a part of the contents.
    append_buffer: Option<AppendBuffer>,
}

impl Mapping {
    fn count_append(&mut self) {
        self.appends_since_discard = self.appends_since_discard.saturating_add(1);
        if self.append_buffer.is_none()
            && AppendBuffer::is_worthwhile(self.size, self.appends_since_discard)
        {
            // SAFETY: all of a mapping's slots have its size.
            self.append_buffer = unsafe { AppendBuffer::copy_of(&self.slot, self.size) };
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Closed,
    /// The host has been sent a `Map`.
    OpenOnHost,
    /// The host will first hear of it from the `Unmap`.
    OpenHere(MapAccess),
}

/// Notes that a resource's slot may no longer hold what the resource does.
///
/// # Safety
/// The resource is null or alive.
pub(super) unsafe fn note_written(resource: Option<Pointer>) {
    // SAFETY: the caller promises it.
    if let Some(state) =
        resource.and_then(|resource| unsafe { resource.object() }.state::<ResourceState>())
    {
        state.has_other_writers.store(true, Ordering::Relaxed);
    }
}

pub(super) unsafe extern "system" fn device_context_map(
    this: Pointer,
    resource: Option<Pointer>,
    subresource: u32,
    kind: u32,
    flags: u32,
    output: *mut Mapped,
) -> HResult {
    // The values of `D3D11_MAP`.
    let access = match kind {
        1 => Some(MapAccess::READ),
        2 => Some(MapAccess::WRITE),
        3 => Some(MapAccess::READ | MapAccess::WRITE),
        4 => Some(DISCARD),
        5 => Some(NO_OVERWRITE),
        _ => None,
    };
    // SAFETY: Direct3D's contract.
    unsafe {
        // A failure leaves the pitches alone.
        write(output.cast::<*mut u8>(), ptr::null_mut());
        let Some((resource, access)) = resource.zip(access) else {
            return HResult::INVALID_ARG;
        };
        to_result(
            map(this.object(), resource.object(), subresource, access, flags)
                .map(|mapped| write(output, mapped)),
        )
    }
}

pub(super) unsafe extern "system" fn device_context_unmap(
    this: Pointer,
    resource: Option<Pointer>,
    subresource: u32,
) {
    if let Some(resource) = resource {
        // SAFETY: Direct3D's contract.
        unsafe { unmap(this.object(), resource.object(), subresource) };
    }
}

pub(super) fn map(
    context: &Object,
    resource: &Object,
    subresource: u32,
    access: MapAccess,
    flags: u32,
) -> Result<Mapped, HResult> {
    let _turn = take_turn(context);
    let (state, layout) = describe(resource)?;
    let footprint = layout
        .footprint(subresource, None)
        .ok_or(HResult::INVALID_ARG)?;
    let deferred = deferred_state(context);
    let mut mappings = deferred
        .map_or(&state.mappings, |deferred| &deferred.mappings)
        .lock();
    let (key, size) = ((resource.id, subresource), footprint.size());

    let is_usual = layout.usage == Usage::DYNAMIC && flags == 0;
    let slot_is_current = deferred.is_some() || !state.has_other_writers.load(Ordering::Relaxed);
    match mappings.get_mut(&key) {
        Some(mapping)
            if access == NO_OVERWRITE && is_usual && layout.is_buffer && slot_is_current =>
        {
            if mapping.status == Status::Closed {
                mapping.status = Status::OpenHere(access);
                if deferred.is_none() {
                    mapping.count_append();
                }
            }
        }
        Some(mapping) if access != DISCARD => {
            if mapping.append_buffer.is_some() {
                // A plain write waits until the GPU has made the appends, which the slot must have.
                map_on_host(
                    context,
                    resource,
                    subresource,
                    MapAccess::WRITE,
                    0,
                    &mapping.slot,
                    size,
                )?;
                unmap_on_host(
                    context,
                    resource,
                    subresource,
                    MapAccess::empty(),
                    &mapping.slot,
                    size,
                );
                (mapping.append_buffer, mapping.appends_since_discard) = (None, 0);
            }
            map_on_host(
                context,
                resource,
                subresource,
                access,
                flags,
                &mapping.slot,
                size,
            )?;
            mapping.status = Status::OpenOnHost;
        }
        old => {
            let slot = host().slot(size)?;
            let status = if access == DISCARD && is_usual {
                Status::OpenHere(access)
            } else {
                map_on_host(context, resource, subresource, access, flags, &slot, size)?;
                Status::OpenOnHost
            };
            let append_buffer = old
                .and_then(|old| old.append_buffer.take())
                .filter(|_| is_usual);
            mappings.insert(
                key,
                Mapping {
                    slot,
                    size,
                    status,
                    appends_since_discard: 0,
                    append_buffer,
                },
            );
        }
    }
    if deferred.is_some() {
        state.has_other_writers.store(true, Ordering::Relaxed);
    }
    let mapping = &mappings[&key];
    let data = mapping
        .append_buffer
        .as_ref()
        .map_or(mapping.slot.as_ptr(), AppendBuffer::as_ptr);
    Ok(Mapped {
        data,
        row_pitch: footprint.row_bytes,
        depth_pitch: footprint.slice_bytes(),
    })
}

/// Has the host check the map, wait for the GPU, and fill the slot.
fn map_on_host(
    context: &Object,
    resource: &Object,
    subresource: u32,
    access: MapAccess,
    api_flags: u32,
    slot: &Slot,
    size: usize,
) -> Result<(), HResult> {
    let map = Map {
        context: context.id,
        resource: resource.id,
        subresource,
        access,
        api_flags,
        blob: slot.blob(),
        blob_offset: slot.offset(),
        byte_size: size as u64,
        ..Map::default()
    };
    host()
        .request(ObjectId::NULL, &map, |reply| reply.plain::<MapReply>())?
        .result
        .check()
}

pub(super) fn unmap(context: &Object, resource: &Object, subresource: u32) {
    let _turn = take_turn(context);
    let Some(state) = resource.state::<ResourceState>() else {
        return;
    };
    let mut mappings = deferred_state(context)
        .map_or(&state.mappings, |deferred| &deferred.mappings)
        .lock();
    let Some(mapping) = mappings.get_mut(&(resource.id, subresource)) else {
        return;
    };
    let access = match mapping.status {
        Status::Closed => return,
        Status::OpenOnHost => MapAccess::empty(),
        Status::OpenHere(access) => access,
    };
    mapping.status = Status::Closed;
    let size = match &mut mapping.append_buffer {
        None => mapping.size,
        Some(appends) if access == DISCARD => appends.finish_discard(&mapping.slot),
        Some(appends) => appends.finish_append(&mapping.slot, resource),
    };
    if size != 0 {
        unmap_on_host(context, resource, subresource, access, &mapping.slot, size);
    }
}

fn unmap_on_host(
    context: &Object,
    resource: &Object,
    subresource: u32,
    access: MapAccess,
    slot: &Slot,
    size: usize,
) {
    let unmap = Unmap {
        context: context.id,
        resource: resource.id,
        subresource,
        access,
        blob: slot.blob(),
        blob_offset: slot.offset(),
        byte_size: size as u64,
        ..Unmap::default()
    };
    host().post(ObjectId::NULL, &unmap);
}

/// A copy of a staging texture of our own. Taking one needs no turn on the context, so any thread
/// can.
pub(crate) struct ReadMap {
    slot: Slot,
    size: usize,
}

impl ReadMap {
    pub(crate) fn new(context: &Object, staging: &Object) -> Result<Self, HResult> {
        let size = describe(staging)?
            .1
            .footprint(0, None)
            .ok_or(HResult::INVALID_ARG)?
            .size();
        let slot = host().slot(size)?;
        map_on_host(context, staging, 0, MapAccess::READ, 0, &slot, size)?;
        unmap_on_host(context, staging, 0, MapAccess::empty(), &slot, size);
        Ok(Self { slot, size })
    }

    pub(super) fn as_ptr(&self) -> *mut u8 {
        self.slot.as_ptr()
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: the slot has that size, and the host has finished writing it.
        unsafe { slice::from_raw_parts(self.slot.as_ptr(), self.size) }
    }
}
