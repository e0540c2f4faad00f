//! Copies bytes into and out of resources, never past either side's end.

#![expect(
    unsafe_code,
    reason = "calls DXVK, and touches the memory that it maps"
)]

use std::{ptr, slice};

use despina_wire::neptune::HResult;
use despina_wire::neptune::interfaces::{Buffer, DeviceContext, Resource};
use despina_wire::neptune::transport::{MAP_DO_NOT_WAIT, MapAccess, Update};
use despina_wire::neptune::types::{CpuAccess, Region, Usage};

use super::com::{Raw, Ref, com_method};
use super::detours::{self, Place, Rows, Scratch};
use super::shape::{Extent, Footprint, Shape};
use crate::fault::{Fault, require};

/// A `D3D11_MAP`.
const WRITE_DISCARD: u32 = 4;

/// `D3D11_MAPPED_SUBRESOURCE`.
#[repr(C)]
struct Mapped {
    data: *mut u8,
    row_pitch: u32,
    depth_pitch: u32,
}

impl Ref<'_, DeviceContext> {
    com_method! {
        Self::MAP_SLOT => fn map(resource: Raw, subresource: u32, kind: u32, flags: u32, mapped: *mut Mapped,) -> HResult
    }
    com_method! { Self::UNMAP_SLOT => fn unmap(resource: Raw, subresource: u32,) -> () }
    com_method! {
        Self::UPDATE_SUBRESOURCE_SLOT => pub(super) fn update_subresource(
            resource: Raw, subresource: u32, region: *const Region, data: *const u8, row_pitch: u32, depth_pitch: u32,
        ) -> ()
    }
}

/// A buffer whose size is known without asking DXVK, and a context of the same device.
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

    /// Discards the contents, and has `fill` write the first `size` bytes. Does nothing, and says
    /// so, if it cannot.
    #[inline]
    pub(crate) fn refill(&self, context: Raw, size: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        let (buffer, mut mapped) = (
            self.buffer.as_raw(),
            Mapped {
                data: ptr::null_mut(),
                row_pitch: 0,
                depth_pitch: 0,
            },
        );
        let is_plain =
            self.is_dynamic && context == self.context.as_raw() && size <= self.size as usize;
        // SAFETY: a dynamic buffer can be mapped so, its mapping has its size, and nothing else
        // refers to that.
        unsafe {
            let is_mapped = is_plain
                && self.context.map(buffer, 0, WRITE_DISCARD, 0, &mut mapped) == HResult::OK;
            if is_mapped {
                fill(if mapped.data.is_null() {
                    &mut []
                } else {
                    slice::from_raw_parts_mut(mapped.data, size)
                });
                self.context.unmap(buffer, 0);
            }
            is_mapped
        }
    }

    /// Does nothing, and says so, unless the data fills it.
    #[inline]
    pub(crate) fn replace(&self, data: &[u8]) -> bool {
        let is_enough = data.len() >= self.size as usize;
        if is_enough {
            // SAFETY: the data covers the buffer.
            unsafe {
                self.context.update_subresource(
                    self.buffer.as_raw(),
                    0,
                    ptr::null(),
                    data.as_ptr(),
                    0,
                    0,
                )
            };
        }
        is_enough
    }
}

/// A part of a resource that exists, and a context of the same device to reach it with.
pub(crate) struct Subresource<'a> {
    context: Ref<'a, DeviceContext>,
    resource: Ref<'a, Resource>,
    index: u32,
    shape: Shape,
    pub(crate) footprint: Footprint,
}

impl<'a> Subresource<'a> {
    pub(crate) fn new(
        context: Ref<'a, DeviceContext>,
        resource: Ref<'a, Resource>,
        index: u32,
    ) -> Result<Self, Fault> {
        let shape = Shape::of(resource);
        require(shape.samples == 1, "the resource has one sample")?;
        let footprint = shape
            .subresource(index)
            .and_then(|extent| shape.footprint(extent));
        Ok(Self {
            context,
            resource,
            index,
            shape,
            footprint: footprint.ok_or(Fault::Unmet("the subresource exists"))?,
        })
    }

    /// `admit` is told how many bytes DXVK is about to copy.
    pub(crate) fn update(
        &self,
        update: &Update,
        data: &[u8],
        admit: impl FnOnce(u64) -> Result<(), Fault>,
        scratch: &dyn Scratch,
    ) -> Result<(), Fault> {
        let region = match update.has_region {
            0 => self.shape.subresource(self.index).map(Extent::whole_region),
            _ => self.shape.clip(self.index, &update.region),
        };
        let region = region.ok_or(Fault::Unmet("the box is within the resource"))?;
        let extent = Extent::of(&region);
        let footprint = self
            .shape
            .footprint(extent)
            .ok_or(Fault::Unmet("the format is known"))?;
        if footprint.size() == 0 {
            return Ok(());
        }

        // Any pitch will do. With one of zero, all rows or slices get the same data.
        let Update {
            row_pitch,
            depth_pitch,
            ..
        } = *update;
        let is_covered =
            |footprint: Footprint| footprint.span(row_pitch, depth_pitch) <= data.len() as u64;
        let is_whole = is_covered(footprint);
        // For a box of less than the full height, guests send no chroma.
        let is_luma = !is_whole
            && self.shape.is_planar()
            && is_covered(Footprint {
                rows: extent.height.into(),
                ..footprint
            });
        if !is_whole && !is_luma {
            return Err(Fault::ShortData {
                given: data.len(),
                needed: footprint.span(row_pitch, depth_pitch),
            });
        }
        admit(footprint.size())?;

        let to = Place {
            resource: self.resource,
            index: self.index,
            corner: [region.left, region.top, region.front],
        };
        let (resource, rows) = (
            self.resource.as_raw(),
            Rows {
                data,
                row_pitch,
                depth_pitch,
            },
        );
        // SAFETY: the region is within the subresource, and the data covers it, or its luma, at
        // these pitches.
        unsafe {
            if is_luma {
                detours::update_luma(self.context, scratch, to, extent, rows)
            } else if detours::is_needed_for_update(&self.shape) {
                detours::update(self.context, scratch, to, extent, rows)
            } else {
                self.context.update_subresource(
                    resource,
                    self.index,
                    &region,
                    data.as_ptr(),
                    row_pitch,
                    depth_pitch,
                );
                Ok(())
            }
        }
    }

    /// Maps the subresource and shows `visit` its first `size` bytes, in runs, each with the offset
    /// that it has when the rows are tightly packed.
    ///
    /// The mapping ends with this call, so no later command can pull the memory from under it.
    pub(crate) fn with_bytes(
        &self,
        access: MapAccess,
        flags: u32,
        size: usize,
        mut visit: impl FnMut(usize, &mut [u8]),
    ) -> Result<(), Fault> {
        let kind = self.map_kind(access)?;
        let mut mapped = Mapped {
            data: ptr::null_mut(),
            row_pitch: 0,
            depth_pitch: 0,
        };
        let (context, resource) = (self.context, self.resource.as_raw());
        // SAFETY: the subresource exists, and its usage allows this kind of map.
        unsafe {
            context.map(
                resource,
                self.index,
                kind,
                flags & MAP_DO_NOT_WAIT,
                &mut mapped,
            )
        }
        .check()?;

        let to_usize = |number: u64| usize::try_from(number).unwrap_or(usize::MAX);
        let [row_bytes, rows, total] = [
            self.footprint.row_bytes,
            self.footprint.rows,
            self.footprint.size(),
        ]
        .map(to_usize);
        let (row_pitch, depth_pitch) = (mapped.row_pitch as usize, mapped.depth_pitch as usize);
        let is_tight =
            self.footprint.span(mapped.row_pitch, mapped.depth_pitch) == self.footprint.size();
        let run = if is_tight { total } else { row_bytes };
        let size = if mapped.data.is_null() || row_pitch < row_bytes {
            0
        } else {
            size.min(total)
        };
        for (row, offset) in (0..size).step_by(run).enumerate() {
            // SAFETY: the run is within the subresource, as DXVK laid it out, and nothing else
            // refers to it now.
            let bytes = unsafe {
                let start = mapped
                    .data
                    .add(row / rows * depth_pitch + row % rows * row_pitch);
                slice::from_raw_parts_mut(start, run.min(size - offset))
            };
            visit(offset, bytes);
        }
        // SAFETY: the subresource is mapped.
        unsafe { context.unmap(resource, self.index) };
        Ok(())
    }

    /// The `D3D11_MAP` value.
    fn map_kind(&self, access: MapAccess) -> Result<u32, Fault> {
        let (kind, needs, renames) = match access {
            _ if access.contains(MapAccess::READ | MapAccess::WRITE) => {
                (3, CpuAccess::READ | CpuAccess::WRITE, false)
            }
            _ if access.contains(MapAccess::READ) => (1, CpuAccess::READ, false),
            _ if access.contains(MapAccess::DISCARD) => (WRITE_DISCARD, CpuAccess::WRITE, true),
            _ if access.contains(MapAccess::NO_OVERWRITE) => (5, CpuAccess::WRITE, true),
            _ if access.contains(MapAccess::WRITE) => (2, CpuAccess::WRITE, false),
            _ => return Err(Fault::Unmet("a map reads or writes")),
        };
        let is_allowed = self.shape.cpu_access.contains(needs)
            && (!renames || self.shape.usage == Usage::DYNAMIC);
        require(is_allowed, "the resource's usage allows this kind of map").map(|()| kind)
    }
}
