//! `Map` and `Unmap`. A program maps a slot of shared memory, which the host copies out of or into
//! the resource.
//!
//! The usual maps of dynamic resources never wait for the host. A discard takes a new slot, as the
//! host may not have copied the last one yet. A map that overwrites nothing can keep the slot,
//! whenever the host comes to copy it.

use core::ops::Range;
use core::sync::atomic::Ordering;
use core::{ptr, slice};

use despina_wire::neptune::transport::{Map, MapAccess, MapReply, Unmap};
use despina_wire::neptune::types::{Region, Usage};
use despina_wire::neptune::{HResult, ObjectId};

use super::updates::{InitialData, update};
use crate::arguments::{write, write_or_fail};
use crate::com::{Object, Pointer};
use crate::host::{Slot, host};
use crate::state::context::{deferred_state, lock_context};
use crate::state::mapping::{MapStatus, Mapping};
use crate::state::resource::{ResourceState, state_and_layout};

const D3D11_MAP_READ: u32 = 1;
const D3D11_MAP_WRITE: u32 = 2;
const D3D11_MAP_READ_WRITE: u32 = 3;
const D3D11_MAP_WRITE_DISCARD: u32 = 4;
const D3D11_MAP_WRITE_NO_OVERWRITE: u32 = 5;

const DISCARD: MapAccess = MapAccess::WRITE.union(MapAccess::DISCARD);
const NO_OVERWRITE: MapAccess = MapAccess::WRITE.union(MapAccess::NO_OVERWRITE);

/// `D3D11_MAPPED_SUBRESOURCE`.
#[repr(C)]
pub(crate) struct MappedSubresource {
    pub(super) data: *mut u8,
    pub(super) row_pitch: u32,
    depth_pitch: u32,
}

pub(crate) unsafe extern "system" fn device_context_map(
    this: Pointer,
    resource: Option<Pointer>,
    subresource: u32,
    kind: u32,
    flags: u32,
    output: *mut MappedSubresource,
) -> HResult {
    // A failure clears the address, and leaves the pitches alone.
    // SAFETY: Direct3D's contract, and the address is the first field.
    unsafe { write(output.cast::<*mut u8>(), ptr::null_mut()) };

    let access = match kind {
        D3D11_MAP_READ => MapAccess::READ,
        D3D11_MAP_WRITE => MapAccess::WRITE,
        D3D11_MAP_READ_WRITE => MapAccess::READ | MapAccess::WRITE,
        D3D11_MAP_WRITE_DISCARD => DISCARD,
        D3D11_MAP_WRITE_NO_OVERWRITE => NO_OVERWRITE,
        _ => return HResult::INVALID_ARG,
    };
    let Some(resource) = resource else {
        return HResult::INVALID_ARG;
    };
    // SAFETY: Direct3D's contract.
    unsafe {
        let mapped = map(this.object(), resource.object(), subresource, access, flags);
        write_or_fail(output, mapped)
    }
}

pub(crate) unsafe extern "system" fn device_context_unmap(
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
) -> Result<MappedSubresource, HResult> {
    let _guard = lock_context(context);
    let (state, layout) = state_and_layout(resource)?;
    let footprint = layout
        .footprint(subresource, None)
        .ok_or(HResult::INVALID_ARG)?;
    let size = footprint.size();
    let target = MapTarget {
        context,
        resource,
        subresource,
    };

    let deferred = deferred_state(context);
    let mut mappings = match deferred {
        Some(deferred) => deferred.mappings.lock(),
        None => state.mappings.lock(),
    };
    let key = (resource.id, subresource);

    // The host could not refuse such a map, so it need not be asked.
    let is_plain_dynamic = layout.usage == Usage::DYNAMIC && flags == 0;
    let slot_is_current = deferred.is_some() || !state.has_other_writers.load(Ordering::Relaxed);
    let is_append =
        access == NO_OVERWRITE && is_plain_dynamic && layout.is_buffer && slot_is_current;

    match mappings.get_mut(&key) {
        // An append goes on in the slot that the mapping has.
        Some(mapping) if is_append => {
            if mapping.status == MapStatus::Closed {
                mapping.status = MapStatus::OpenInGuest(access);
                if deferred.is_none() {
                    mapping.count_append();
                }
            }
        }
        // For any other map that keeps the contents, the host fills that slot again.
        Some(mapping) if access != DISCARD => {
            if mapping.append_buffer.is_some() {
                target.end_appending(mapping)?;
            }
            target.map_on_host(access, flags, &mapping.slot, size)?;
            mapping.status = MapStatus::OpenOnHost;
        }
        // A discard, or the first map of all, takes a new slot.
        old => {
            let slot = host().slot(size)?;
            let status = if access == DISCARD && is_plain_dynamic {
                MapStatus::OpenInGuest(access)
            } else {
                target.map_on_host(access, flags, &slot, size)?;
                MapStatus::OpenOnHost
            };
            let append_buffer = match old {
                Some(old) if is_plain_dynamic => old.append_buffer.take(),
                _ => None,
            };
            let mapping = Mapping {
                slot,
                size,
                status,
                appends_since_discard: 0,
                append_buffer,
            };
            mappings.insert(key, mapping);
        }
    }

    if deferred.is_some() {
        state.has_other_writers.store(true, Ordering::Relaxed);
    }
    Ok(MappedSubresource {
        data: mappings[&key].data(),
        row_pitch: footprint.row_bytes,
        depth_pitch: footprint.slice_bytes(),
    })
}

pub(super) fn unmap(context: &Object, resource: &Object, subresource: u32) {
    let _guard = lock_context(context);
    let Some(state) = resource.state::<ResourceState>() else {
        return;
    };
    let mut mappings = match deferred_state(context) {
        Some(deferred) => deferred.mappings.lock(),
        None => state.mappings.lock(),
    };
    let Some(mapping) = mappings.get_mut(&(resource.id, subresource)) else {
        return;
    };

    let access = match mapping.status {
        MapStatus::Closed => return,
        MapStatus::OpenOnHost => MapAccess::empty(),
        MapStatus::OpenInGuest(access) => access,
    };
    mapping.status = MapStatus::Closed;

    let size = match &mut mapping.append_buffer {
        None => mapping.size,
        Some(appends) if access == DISCARD => appends.finish_discard(&mapping.slot),
        Some(appends) => appends.finish_append(&mapping.slot, |range, bytes| {
            // SAFETY: the append buffer passes the address of that range's bytes.
            unsafe { update_buffer(resource, range, bytes) }
        }),
    };
    if size != 0 {
        let target = MapTarget {
            context,
            resource,
            subresource,
        };
        target.unmap_on_host(access, &mapping.slot, size);
    }
}

/// # Safety
/// There are as many bytes as the range is long.
#[expect(clippy::cast_possible_truncation, reason = "a buffer's size is a u32")]
unsafe fn update_buffer(buffer: &Object, range: Range<usize>, bytes: *const u8) {
    let region = Region {
        left: range.start as u32,
        right: range.end as u32,
        top: 0,
        bottom: 1,
        front: 0,
        back: 1,
    };
    let data = InitialData {
        bytes,
        row_pitch: 0,
        depth_pitch: 0,
    };
    // SAFETY: the bytes cover the region, which is one row.
    unsafe { update(None, buffer, 0, Some(region), &data) }
}

/// A subresource, and the context on which it is mapped.
struct MapTarget<'a> {
    context: &'a Object,
    resource: &'a Object,
    subresource: u32,
}

impl MapTarget<'_> {
    /// Has the host check the map, wait for the GPU, and fill the slot.
    fn map_on_host(
        &self,
        access: MapAccess,
        api_flags: u32,
        slot: &Slot,
        size: usize,
    ) -> Result<(), HResult> {
        let map = Map {
            context: self.context.id,
            resource: self.resource.id,
            subresource: self.subresource,
            access,
            api_flags,
            blob: slot.blob(),
            blob_offset: slot.offset(),
            byte_size: size as u64,
            ..Map::default()
        };
        let reply: MapReply = host().request(ObjectId::NULL, &map, |reply| reply.plain())?;
        reply.result.check()
    }

    /// With no `access`, this ends a map that the host has. With one, it is a whole map in itself.
    fn unmap_on_host(&self, access: MapAccess, slot: &Slot, size: usize) {
        let unmap = Unmap {
            context: self.context.id,
            resource: self.resource.id,
            subresource: self.subresource,
            access,
            blob: slot.blob(),
            blob_offset: slot.offset(),
            byte_size: size as u64,
            ..Unmap::default()
        };
        host().post(ObjectId::NULL, &unmap);
    }

    /// Gives up a mapping's append buffer, so that its slot has the whole contents again.
    fn end_appending(&self, mapping: &mut Mapping) -> Result<(), HResult> {
        // A plain write waits until the GPU has made the appends, which the slot must have.
        self.map_on_host(MapAccess::WRITE, 0, &mapping.slot, mapping.size)?;
        self.unmap_on_host(MapAccess::empty(), &mapping.slot, mapping.size);
        mapping.append_buffer = None;
        mapping.appends_since_discard = 0;
        Ok(())
    }
}

/// A copy of a staging texture of our own. Taking one does not lock the context, so any thread can.
pub(crate) struct Readback {
    slot: Slot,
    size: usize,
}

impl Readback {
    pub(crate) fn new(context: &Object, staging: &Object) -> Result<Self, HResult> {
        let (_, layout) = state_and_layout(staging)?;
        let footprint = layout.footprint(0, None).ok_or(HResult::INVALID_ARG)?;
        let size = footprint.size();
        let slot = host().slot(size)?;

        let target = MapTarget {
            context,
            resource: staging,
            subresource: 0,
        };
        target.map_on_host(MapAccess::READ, 0, &slot, size)?;
        target.unmap_on_host(MapAccess::empty(), &slot, size);
        Ok(Self { slot, size })
    }

    pub(super) fn into_slot(self) -> Slot {
        self.slot
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: the slot has that size, and the host has finished writing it.
        unsafe { slice::from_raw_parts(self.slot.as_ptr(), self.size) }
    }
}
