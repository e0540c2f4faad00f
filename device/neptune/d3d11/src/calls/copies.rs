//! Which copies and resolves DXVK may make, and the way round for the copies that it cannot.

#![expect(unsafe_code, reason = "calls DXVK")]

use despina_com::Ref;
use despina_ring::{CallError, require};
use despina_wire::neptune::calls::{device_context, device_context1};
use despina_wire::neptune::interfaces::{DeviceContext, Resource};
use despina_wire::neptune::types::{Format, Region, ResourceDimension};
use despina_wire::neptune::{Done, ObjectId};

use super::checks::{MAX_COORDINATE, all_at_most};
use super::handler::{Forward, Handle};
use crate::dxvk::emulated_copy::{self, Scratch, TexelLocation};
use crate::dxvk::resource_desc::{Extent, ResourceDesc};
use crate::executor::Executor;
use crate::recording_memory::ChargedScratch;

/// An emulated copy takes each slice into a scratch texture, and out of it again.
const CALLS_PER_SLICE: u32 = 2;

/// Whether Direct3D allows a copy between two formats.
///
/// DXVK only compares the sizes of texels. Direct3D never mixes stencil, planes or pairs of texels
/// with anything else.
fn are_formats_alike(to: &ResourceDesc, from: &ResourceDesc) -> bool {
    if to.format.stencil_family() != from.format.stencil_family() {
        return false;
    }
    if is_plain_colour(to) && is_plain_colour(from) {
        return true;
    }
    to.format.packing() == from.format.packing() && to.dimension == from.dimension
}

fn is_plain_colour(desc: &ResourceDesc) -> bool {
    let packing = desc.format.packing();
    let is_subsampled = packing.is_some_and(|packing| packing.block_width == 2);
    !is_subsampled && !desc.is_depth()
}

/// The requirement of `CopyResource`.
pub(super) fn may_copy_whole(to: Ref<'_, Resource>, from: Ref<'_, Resource>) -> bool {
    let to = ResourceDesc::of(to);
    let from = ResourceDesc::of(from);
    are_formats_alike(&to, &from) && !emulated_copy::is_needed_for_copy(&to, &from)
}

/// The requirement of `CopySubresourceRegion`.
pub(super) fn may_copy(
    to: Ref<'_, Resource>,
    to_index: u32,
    [to_x, to_y, to_z]: [u32; 3],
    from: Ref<'_, Resource>,
    from_index: u32,
    region: Option<&Region>,
) -> bool {
    let to = ResourceDesc::of(to);
    let from = ResourceDesc::of(from);
    let region = region.copied().unwrap_or_default();
    let edges = [
        to_x,
        to_y,
        region.left,
        region.top,
        region.right,
        region.bottom,
    ];
    let depths = [to_z, region.front, region.back];

    all_at_most(&edges, MAX_COORDINATE)
        && all_at_most(&depths, MAX_COORDINATE)
        && to.subresource(to_index).is_some()
        && from.subresource(from_index).is_some()
        && are_formats_alike(&to, &from)
        && to.can_be_cut_at(&edges)
        && !emulated_copy::is_needed_for_copy(&to, &from)
}

/// The requirement of `ResolveSubresource`.
pub(super) fn can_resolve(
    to: Ref<'_, Resource>,
    to_index: u32,
    from: Ref<'_, Resource>,
    from_index: u32,
    format: Format,
) -> bool {
    let to = ResourceDesc::of(to);
    let from = ResourceDesc::of(from);
    let can_take_part = |desc: &ResourceDesc| {
        desc.dimension == ResourceDimension::TEXTURE2D
            && desc.is_on_the_gpu()
            && (format == Format::UNKNOWN || desc.format.packing() == format.packing())
    };
    let Some(extent) = to.subresource(to_index) else {
        return false;
    };

    can_take_part(&to)
        && can_take_part(&from)
        && to.format.packing() == from.format.packing()
        && are_formats_alike(&to, &from)
        && to.is_depth() == from.is_depth()
        && (format == Format::UNKNOWN || format.is_depth() == to.is_depth())
        && from.subresource(from_index) == Some(extent)
}

/// As much of `wanted` as both subresources have from their corners on.
fn common_extent(
    to: TexelLocation<'_>,
    from: TexelLocation<'_>,
    wanted: Extent,
) -> Result<Extent, CallError> {
    let mut common = wanted;
    for location in [to, from] {
        let whole = ResourceDesc::of(location.resource)
            .subresource(location.index)
            .ok_or(CallError::Unmet("the subresource exists"))?;
        let [x, y, z] = location.corner;
        common.width = common.width.min(whole.width.saturating_sub(x));
        common.height = common.height.min(whole.height.saturating_sub(y));
        common.depth = common.depth.min(whole.depth.saturating_sub(z));
    }
    Ok(common)
}

impl Handle<'_> for device_context::CopyResource {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let context = executor.objects.target::<DeviceContext>(target)?;
        let to_resource = context.argument(self.dst_resource)?;
        let from_resource = context.argument(self.src_resource)?;
        let to_desc = ResourceDesc::of(to_resource);
        let from_desc = ResourceDesc::of(from_resource);
        if !emulated_copy::is_needed_for_copy(&to_desc, &from_desc) {
            return self.forward(executor, target);
        }

        require(
            are_formats_alike(&to_desc, &from_desc),
            "the formats are alike",
        )?;
        let have_same_subresources = to_desc.dimension == from_desc.dimension
            && to_desc.mip_levels == from_desc.mip_levels
            && to_desc.array_size == from_desc.array_size;
        require(
            have_same_subresources,
            "the textures have the same subresources",
        )?;

        let scratch = ChargedScratch {
            executor,
            device_context: target,
            resource: self.dst_resource.erase(),
        };
        let slice = emulated_copy::slice_like(&scratch, &from_desc, from_desc.extent)?;
        for index in 0..from_desc.mip_levels * from_desc.array_size {
            let origin_of = |resource| TexelLocation {
                resource,
                index,
                corner: [0; 3],
            };
            let to = origin_of(to_resource);
            let from = origin_of(from_resource);
            let extent = common_extent(to, from, from_desc.extent)?;
            scratch.count_calls(CALLS_PER_SLICE * extent.depth)?;
            // SAFETY: all is of one device, the formats are alike, and all three textures have room
            // for the extent.
            unsafe { emulated_copy::copy(*context, &slice, to, from, extent) };
        }
        Ok(Done)
    }
}

impl Handle<'_> for device_context1::CopySubresourceRegion1 {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let context = executor.objects.target::<DeviceContext>(target)?;
        let to_resource = context.argument(self.dst_resource)?;
        let from_resource = context.argument(self.src_resource)?;
        let to_desc = ResourceDesc::of(to_resource);
        let from_desc = ResourceDesc::of(from_resource);
        if !emulated_copy::is_needed_for_copy(&to_desc, &from_desc) {
            let mut adjusted = Self {
                src_box: self.src_box.map(limit_ends),
                ..*self
            };
            // A buffer has only one coordinate.
            if to_desc.is_buffer() {
                adjusted.dst_y = 0;
                adjusted.dst_z = 0;
            }
            return adjusted.forward(executor, target);
        }

        require(
            are_formats_alike(&to_desc, &from_desc),
            "the formats are alike",
        )?;
        let region = self.src_box.unwrap_or(from_desc.extent.whole_region());
        let to = TexelLocation {
            resource: to_resource,
            index: self.dst_subresource,
            corner: [self.dst_x, self.dst_y, self.dst_z],
        };
        let from = TexelLocation {
            resource: from_resource,
            index: self.src_subresource,
            corner: [region.left, region.top, region.front],
        };
        let extent = common_extent(to, from, Extent::of(&region))?;
        if extent.width == 0 || extent.height == 0 || extent.depth == 0 {
            return Ok(Done);
        }

        let scratch = ChargedScratch {
            executor,
            device_context: target,
            resource: self.dst_resource.erase(),
        };
        let slice = emulated_copy::slice_like(&scratch, &from_desc, extent)?;
        scratch.count_calls(CALLS_PER_SLICE * extent.depth)?;
        // SAFETY: all is of one device, the formats are alike, and all three textures have room for
        // the extent.
        unsafe { emulated_copy::copy(*context, &slice, to, from, extent) };
        Ok(Done)
    }
}

/// DXVK cuts a box at the resource's edge, so one that ends far beyond that may as well end where
/// its numbers are still positive as signed ones.
fn limit_ends(region: Region) -> Region {
    Region {
        right: region.right.min(MAX_COORDINATE),
        bottom: region.bottom.min(MAX_COORDINATE),
        back: region.back.min(MAX_COORDINATE),
        ..region
    }
}

/// Every device context has the later method, whose flags are only hints.
impl Handle<'_> for device_context::CopySubresourceRegion {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let later = device_context1::CopySubresourceRegion1 {
            dst_resource: self.dst_resource,
            dst_subresource: self.dst_subresource,
            dst_x: self.dst_x,
            dst_y: self.dst_y,
            dst_z: self.dst_z,
            src_resource: self.src_resource,
            src_subresource: self.src_subresource,
            src_box: self.src_box,
            copy_flags: 0,
        };
        later.handle(executor, target)
    }
}
