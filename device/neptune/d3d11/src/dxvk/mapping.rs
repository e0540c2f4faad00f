//! Copies bytes into and out of resources, never past either side's end.
//!
//! No mapping outlives the function that makes it, so no later command of the guest's can leave a
//! pointer dangling.

#![expect(
    unsafe_code,
    reason = "calls DXVK, and touches the memory that it maps"
)]

use std::{ptr, slice};

use despina_com::dxvk::{MapType, MappedSubresource};
use despina_com::{Raw, Ref};
use despina_ring::{CallError, require};
use despina_wire::neptune::HResult;
use despina_wire::neptune::interfaces::{Buffer, DeviceContext, Resource};
use despina_wire::neptune::transport::{MAP_DO_NOT_WAIT, MapAccess, Update};
use despina_wire::neptune::types::{CpuAccess, Region, Usage};

use super::emulated_copy::{self, Scratch, TexelLocation, UpdateData};
use super::resource_desc::{Extent, Footprint, ResourceDesc};

/// A buffer whose size is known without asking DXVK, and a context of the same device.
///
/// This is the fast path for constant buffers, which guests rewrite before nearly every draw.
pub(crate) struct WholeBuffer<'a> {
    context: Ref<'a, DeviceContext>,
    buffer: Ref<'a, Buffer>,
    size: u32,
    is_dynamic: bool,
}

impl<'a> WholeBuffer<'a> {
    /// # Safety
    /// That is the buffer's size and usage, and the context is of its device.
    #[inline]
    pub(crate) unsafe fn new(
        context: Ref<'a, DeviceContext>,
        buffer: Ref<'a, Buffer>,
        size: u32,
        is_dynamic: bool,
    ) -> Self {
        Self {
            context,
            buffer,
            size,
            is_dynamic,
        }
    }

    /// Discards the contents, and has `fill` write the first `size` bytes.
    ///
    /// Returns false, having done nothing, if that cannot be done on `context`.
    #[inline]
    pub(crate) fn refill(&self, context: Raw, size: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        if !self.is_dynamic || context != self.context.as_raw() || size > self.size as usize {
            return false;
        }

        let buffer = self.buffer.as_raw();
        let mut mapped = MappedSubresource::EMPTY;
        // SAFETY: a dynamic buffer can be mapped in this way.
        let result = unsafe {
            self.context
                .map(buffer, 0, MapType::WriteDiscard, 0, &mut mapped)
        };
        if result != HResult::OK {
            return false;
        }

        let bytes = if mapped.data.is_null() {
            &mut []
        } else {
            // SAFETY: the mapping has the buffer's size, and nothing else refers to it.
            unsafe { slice::from_raw_parts_mut(mapped.data, size) }
        };
        fill(bytes);

        // SAFETY: the buffer is mapped.
        unsafe { self.context.unmap(buffer, 0) };
        true
    }

    /// Replaces the contents. Returns false, having done nothing, if the data is too short.
    #[inline]
    pub(crate) fn replace(&self, data: &[u8]) -> bool {
        if data.len() < self.size as usize {
            return false;
        }
        let buffer = self.buffer.as_raw();
        // SAFETY: the data covers the buffer.
        unsafe {
            self.context
                .update_subresource(buffer, 0, ptr::null(), data.as_ptr(), 0, 0)
        };
        true
    }
}

/// How much of its region an update has data for.
#[derive(PartialEq, Eq)]
enum Coverage {
    Whole,
    /// For a box of less than a planar texture's full height, guests send no chroma.
    LumaOnly,
}

/// A part of a resource that exists, and a context of the same device to reach it with.
pub(crate) struct Subresource<'a> {
    context: Ref<'a, DeviceContext>,
    resource: Ref<'a, Resource>,
    index: u32,
    desc: ResourceDesc,
    pub(crate) footprint: Footprint,
}

impl<'a> Subresource<'a> {
    pub(crate) fn new(
        context: Ref<'a, DeviceContext>,
        resource: Ref<'a, Resource>,
        index: u32,
    ) -> Result<Self, CallError> {
        let desc = ResourceDesc::of(resource);
        require(desc.samples == 1, "the resource has one sample")?;
        let footprint = desc
            .subresource(index)
            .and_then(|extent| desc.footprint(extent))
            .ok_or(CallError::Unmet("the subresource exists"))?;
        Ok(Self {
            context,
            resource,
            index,
            desc,
            footprint,
        })
    }

    /// Checks and runs an `UpdateSubresource`.
    ///
    /// `admit` is told how many bytes DXVK is about to copy, and can refuse that.
    pub(crate) fn update(
        &self,
        update: &Update,
        data: &[u8],
        admit: impl FnOnce(u64) -> Result<(), CallError>,
        scratch: &dyn Scratch,
    ) -> Result<(), CallError> {
        let region = self.region_of(update)?;
        let extent = Extent::of(&region);
        let Some(footprint) = self.desc.footprint(extent) else {
            return Err(CallError::Unmet("the format is known"));
        };
        if footprint.size() == 0 {
            return Ok(());
        }

        let data = UpdateData {
            bytes: data,
            row_pitch: update.row_pitch,
            depth_pitch: update.depth_pitch,
        };
        let coverage = self.coverage(data, extent, footprint)?;
        admit(footprint.size())?;

        let to = TexelLocation {
            resource: self.resource,
            index: self.index,
            corner: [region.left, region.top, region.front],
        };
        if coverage == Coverage::LumaOnly {
            // SAFETY: the region is within the planar subresource, and the data covers its luma.
            return unsafe { emulated_copy::update_luma(self.context, scratch, to, extent, data) };
        }
        if emulated_copy::is_needed_for_update(&self.desc) {
            // SAFETY: the region is within the subresource, and the data covers it.
            return unsafe { emulated_copy::update(self.context, scratch, to, extent, data) };
        }

        // SAFETY: the region is within the subresource, and the data covers it at these pitches.
        unsafe {
            self.context.update_subresource(
                self.resource.as_raw(),
                self.index,
                &region,
                data.bytes.as_ptr(),
                data.row_pitch,
                data.depth_pitch,
            );
        }
        Ok(())
    }

    /// The part of the subresource that an update writes.
    fn region_of(&self, update: &Update) -> Result<Region, CallError> {
        let region = if update.has_region == 0 {
            self.desc.subresource(self.index).map(Extent::whole_region)
        } else {
            self.desc.clip(self.index, &update.region)
        };
        region.ok_or(CallError::Unmet("the box is within the resource"))
    }

    /// Any pitch will do. With one of zero, all rows or slices get the same data.
    fn coverage(
        &self,
        data: UpdateData<'_>,
        extent: Extent,
        footprint: Footprint,
    ) -> Result<Coverage, CallError> {
        let given = data.bytes.len();
        let needed = footprint.span(data.row_pitch, data.depth_pitch);
        if needed <= given as u64 {
            return Ok(Coverage::Whole);
        }

        let luma = Footprint {
            rows: extent.height.into(),
            ..footprint
        };
        if self.desc.is_planar() && luma.span(data.row_pitch, data.depth_pitch) <= given as u64 {
            return Ok(Coverage::LumaOnly);
        }
        Err(CallError::ShortData { given, needed })
    }

    /// Maps the subresource, shows `visit` its first `size` bytes, and unmaps it.
    ///
    /// The bytes come in runs that leave out DXVK's padding. Each comes with the offset that it has
    /// when the rows are tightly packed.
    pub(crate) fn with_bytes(
        &self,
        access: MapAccess,
        flags: u32,
        size: usize,
        visit: impl FnMut(usize, &mut [u8]),
    ) -> Result<(), CallError> {
        let map_type = self.map_type(access)?;
        let flags = flags & MAP_DO_NOT_WAIT;
        let resource = self.resource.as_raw();

        let mut mapped = MappedSubresource::EMPTY;
        // SAFETY: the subresource exists, and its usage allows this type of map.
        let result = unsafe {
            self.context
                .map(resource, self.index, map_type, flags, &mut mapped)
        };
        result.check()?;

        // SAFETY: the mapping is this subresource's, and nothing else refers to it.
        unsafe { visit_runs(&mapped, self.footprint, size, visit) };

        // SAFETY: the subresource is mapped.
        unsafe { self.context.unmap(resource, self.index) };
        Ok(())
    }

    /// Translates the transport's flags, and checks them against the resource's usage.
    fn map_type(&self, access: MapAccess) -> Result<MapType, CallError> {
        let map_type = if access.contains(MapAccess::READ | MapAccess::WRITE) {
            MapType::ReadWrite
        } else if access.contains(MapAccess::READ) {
            MapType::Read
        } else if access.contains(MapAccess::DISCARD) {
            MapType::WriteDiscard
        } else if access.contains(MapAccess::NO_OVERWRITE) {
            MapType::WriteNoOverwrite
        } else if access.contains(MapAccess::WRITE) {
            MapType::Write
        } else {
            return Err(CallError::Unmet("a map reads or writes"));
        };

        let can_read = self.desc.cpu_access.contains(CpuAccess::READ);
        let can_write = self.desc.cpu_access.contains(CpuAccess::WRITE);
        let is_allowed = match map_type {
            MapType::Read => can_read,
            MapType::Write => can_write,
            MapType::ReadWrite => can_read && can_write,
            MapType::WriteDiscard | MapType::WriteNoOverwrite => {
                can_write && self.desc.usage == Usage::DYNAMIC
            }
        };
        require(is_allowed, "the resource's usage allows this kind of map")?;
        Ok(map_type)
    }
}

/// Shows `visit` up to `size` bytes: all at once if there is no padding, and otherwise by rows.
///
/// # Safety
/// `mapped` is a live mapping of a subresource with that footprint, and nothing else refers to it.
unsafe fn visit_runs(
    mapped: &MappedSubresource,
    footprint: Footprint,
    size: usize,
    mut visit: impl FnMut(usize, &mut [u8]),
) {
    let to_usize = |number: u64| usize::try_from(number).unwrap_or(usize::MAX);
    let row_bytes = to_usize(footprint.row_bytes);
    let rows_per_slice = to_usize(footprint.rows);
    let packed_size = to_usize(footprint.size());
    let row_pitch = mapped.row_pitch as usize;
    let depth_pitch = mapped.depth_pitch as usize;
    if mapped.data.is_null() || row_pitch < row_bytes {
        return;
    }

    let is_packed = footprint.span(mapped.row_pitch, mapped.depth_pitch) == footprint.size();
    let run_size = if is_packed { packed_size } else { row_bytes };
    let size = size.min(packed_size);

    for (run, packed_offset) in (0..size).step_by(run_size).enumerate() {
        let slice = run / rows_per_slice;
        let row = run % rows_per_slice;
        let length = run_size.min(size - packed_offset);
        // SAFETY: the run is within the subresource, as DXVK laid it out.
        let bytes = unsafe {
            let start = mapped.data.add(slice * depth_pitch + row * row_pitch);
            slice::from_raw_parts_mut(start, length)
        };
        visit(packed_offset, bytes);
    }
}
