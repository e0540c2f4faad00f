//! Which copies and resolves DXVK may make, and the way round for those that it cannot.

#![expect(unsafe_code, reason = "calls DXVK")]

use despina_wire::neptune::calls::{device_context, device_context1};
use despina_wire::neptune::interfaces::{DeviceContext, Resource};
use despina_wire::neptune::types::{Format, Region, ResourceDimension};
use despina_wire::neptune::{Done, ObjectId};

use super::checks::{MAX_COORDINATE, all_at_most};
use super::{Forward, Handle};
use crate::dxvk::com::Ref;
use crate::dxvk::emulated_copy::{self, Scratch, TexelLocation};
use crate::dxvk::resource_desc::{Extent, ResourceDesc};
use crate::fault::{Fault, require};
use crate::session::Session;

/// DXVK only compares the sizes of texels. Direct3D never mixes stencil, planes or pairs of texels
/// with anything else.
fn are_alike(to: &ResourceDesc, from: &ResourceDesc) -> bool {
    let is_subsampled = |shape: &ResourceDesc| {
        shape
            .format
            .packing()
            .is_some_and(|packing| packing.block_width == 2)
    };
    let is_plain = |shape: &ResourceDesc| !is_subsampled(shape) && !shape.is_depth();
    to.format.stencil_family() == from.format.stencil_family()
        && (is_plain(to) && is_plain(from)
            || to.format.packing() == from.format.packing() && to.dimension == from.dimension)
}

pub(super) fn may_copy_whole(to: Ref<'_, Resource>, from: Ref<'_, Resource>) -> bool {
    let (to, from) = (ResourceDesc::of(to), ResourceDesc::of(from));
    are_alike(&to, &from) && !emulated_copy::is_needed_for_copy(&to, &from)
}

pub(super) fn may_copy(
    to: Ref<'_, Resource>,
    to_index: u32,
    corner: [u32; 3],
    from: Ref<'_, Resource>,
    from_index: u32,
    region: Option<&Region>,
) -> bool {
    let (to, from) = (ResourceDesc::of(to), ResourceDesc::of(from));
    let Region {
        left,
        top,
        front,
        right,
        bottom,
        back,
    } = region.copied().unwrap_or_default();
    let places = [corner[0], corner[1], left, top, right, bottom];
    all_at_most(&places, MAX_COORDINATE)
        && all_at_most(&[corner[2], front, back], MAX_COORDINATE)
        && to
            .subresource(to_index)
            .and(from.subresource(from_index))
            .is_some()
        && are_alike(&to, &from)
        && to.can_be_cut_at(&places)
        && !emulated_copy::is_needed_for_copy(&to, &from)
}

pub(super) fn can_resolve(
    to: Ref<'_, Resource>,
    to_index: u32,
    from: Ref<'_, Resource>,
    from_index: u32,
    format: Format,
) -> bool {
    let (to, from) = (ResourceDesc::of(to), ResourceDesc::of(from));
    let suits = |shape: &ResourceDesc| {
        shape.dimension == ResourceDimension::TEXTURE2D
            && shape.is_on_the_gpu()
            && (format == Format::UNKNOWN || shape.format.packing() == format.packing())
    };
    suits(&to)
        && suits(&from)
        && to.format.packing() == from.format.packing()
        && are_alike(&to, &from)
        && to.is_depth() == from.is_depth()
        && (format == Format::UNKNOWN || format.is_depth() == to.is_depth())
        && to
            .subresource(to_index)
            .is_some_and(|extent| from.subresource(from_index) == Some(extent))
}

/// As much of `wanted` as both subresources have from their places on.
fn common_extent(
    to: TexelLocation<'_>,
    from: TexelLocation<'_>,
    wanted: Extent,
) -> Result<Extent, Fault> {
    let mut common = wanted;
    for TexelLocation {
        resource,
        index,
        corner: [x, y, z],
    } in [to, from]
    {
        let whole = ResourceDesc::of(resource)
            .subresource(index)
            .ok_or(Fault::Unmet("the subresource exists"))?;
        common.width = common.width.min(whole.width.saturating_sub(x));
        common.height = common.height.min(whole.height.saturating_sub(y));
        common.depth = common.depth.min(whole.depth.saturating_sub(z));
    }
    Ok(common)
}

impl Handle<'_> for device_context::CopyResource {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Done, Fault> {
        let context = session.objects.target::<DeviceContext>(target)?;
        let (to, from) = (
            context.sibling(self.dst_resource)?,
            context.sibling(self.src_resource)?,
        );
        let (to_shape, from_shape) = (ResourceDesc::of(to), ResourceDesc::of(from));
        if !emulated_copy::is_needed_for_copy(&to_shape, &from_shape) {
            return self.forward(session, target);
        }
        let parts = |shape: &ResourceDesc| (shape.dimension, shape.mip_levels, shape.array_size);
        require(are_alike(&to_shape, &from_shape), "the formats are alike")?;
        require(
            parts(&to_shape) == parts(&from_shape),
            "the textures have the same subresources",
        )?;

        let scratch = session.scratch(target, self.dst_resource.erase());
        let through = emulated_copy::slice_like(&scratch, &from_shape, from_shape.extent)?;
        for index in 0..from_shape.mip_levels * from_shape.array_size {
            let [to, from] = [to, from].map(|resource| TexelLocation {
                resource,
                index,
                corner: [0; 3],
            });
            let extent = common_extent(to, from, from_shape.extent)?;
            scratch.count_calls(2 * extent.depth)?;
            // SAFETY: all is of one device, the formats are alike, and all three textures have room
            // for the extent.
            unsafe { emulated_copy::copy(*context, &through, to, from, extent) };
        }
        Ok(Done)
    }
}

impl Handle<'_> for device_context1::CopySubresourceRegion1 {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Done, Fault> {
        let context = session.objects.target::<DeviceContext>(target)?;
        let (to, from) = (
            context.sibling(self.dst_resource)?,
            context.sibling(self.src_resource)?,
        );
        let (to_shape, from_shape) = (ResourceDesc::of(to), ResourceDesc::of(from));
        if !emulated_copy::is_needed_for_copy(&to_shape, &from_shape) {
            // A buffer has only one coordinate.
            let [dst_y, dst_z] = if to_shape.is_buffer() {
                [0, 0]
            } else {
                [self.dst_y, self.dst_z]
            };
            return Self {
                dst_y,
                dst_z,
                src_box: self.src_box.map(with_signed_ends),
                ..*self
            }
            .forward(session, target);
        }
        require(are_alike(&to_shape, &from_shape), "the formats are alike")?;

        let region = self.src_box.unwrap_or(from_shape.extent.whole_region());
        let to = TexelLocation {
            resource: to,
            index: self.dst_subresource,
            corner: [self.dst_x, self.dst_y, self.dst_z],
        };
        let from = TexelLocation {
            resource: from,
            index: self.src_subresource,
            corner: [region.left, region.top, region.front],
        };
        let extent = common_extent(to, from, Extent::of(&region))?;
        if [extent.width, extent.height, extent.depth].contains(&0) {
            return Ok(Done);
        }
        let scratch = session.scratch(target, self.dst_resource.erase());
        let through = emulated_copy::slice_like(&scratch, &from_shape, extent)?;
        scratch.count_calls(2 * extent.depth)?;
        // SAFETY: all is of one device, the formats are alike, and all three textures have room for
        // the extent.
        unsafe { emulated_copy::copy(*context, &through, to, from, extent) };
        Ok(Done)
    }
}

/// DXVK cuts a box at the edge, so one that ends far beyond it may as well end where its numbers
/// are still signed.
fn with_signed_ends(region: Region) -> Region {
    let [right, bottom, back] =
        [region.right, region.bottom, region.back].map(|end| end.min(MAX_COORDINATE));
    Region {
        right,
        bottom,
        back,
        ..region
    }
}

/// Every context has the later method, whose flags are hints.
impl Handle<'_> for device_context::CopySubresourceRegion {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Done, Fault> {
        let Self {
            dst_resource,
            dst_subresource,
            dst_x,
            dst_y,
            dst_z,
            src_resource,
            src_subresource,
            src_box,
        } = *self;
        let later = device_context1::CopySubresourceRegion1 {
            dst_resource,
            dst_subresource,
            dst_x,
            dst_y,
            dst_z,
            src_resource,
            src_subresource,
            src_box,
            copy_flags: 0,
        };
        later.handle(session, target)
    }
}
