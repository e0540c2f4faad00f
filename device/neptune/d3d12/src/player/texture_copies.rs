//! Copies to and from textures, and resolves. The library gives Vulkan whatever box it is told.

use despina_com::Raw;
use despina_ring::{CallError, require};
use despina_wire::neptune::calls::{
    d3d12_graphics_command_list as list, d3d12_graphics_command_list1 as list1,
};
use despina_wire::neptune::d3d12::{
    CopyPlace, HeapProperties, HeapType, PlacedSubresourceFootprint, ResolveMode, ResourceDesc,
    ResourceFlags, ResourceStates, TextureCopyLocation,
};
use despina_wire::neptune::types::{Format, Region, ResourceDimension};
use despina_wire::neptune::{Packing, c};

use super::batch::{Play, Player};
use super::outputs::clip;
use crate::objects::resource::Resource;
use crate::objects::shape::{Extent, Shape, depth_format};

/// One end of a copy.
struct Side {
    location: c::TextureCopyLocation,
    packing: Packing,
    extent: Extent,
}

impl Side {
    fn of_texture(texture: Raw, shape: &Shape, subresource: u32) -> Result<Self, CallError> {
        Ok(Self {
            location: c::TextureCopyLocation::subresource(texture, subresource),
            packing: shape.packing,
            extent: shape.extent(subresource)?,
        })
    }

    /// A part of a buffer, laid out for a copy to or from `texture`.
    fn of_buffer(
        buffer: &Resource,
        mut placed: PlacedSubresourceFootprint,
        texture: &Shape,
    ) -> Result<Self, CallError> {
        let layout = &mut placed.footprint;
        // The library takes the plane and the texel's size from this format.
        let format = match depth_format(texture.format).filter(|_| has_depths(texture)) {
            Some(Format::D16_UNORM) => Format::D16_UNORM,
            Some(_) => Format::D32_FLOAT,
            None => texture.format,
        };
        let packing = format.packing().unwrap_or(texture.packing);
        let given = layout.format.packing().unwrap_or(packing);
        require(
            (given == packing || given == texture.packing) && texture.samples() == 1,
            "the footprint suits the texture",
        )?;

        let [rows, pitch] = [packing.rows(layout.height), layout.row_pitch.into()];
        let row_bytes = packing.row_bytes(layout.width);
        let size = (rows * u64::from(layout.depth))
            .checked_sub(1)
            .and_then(|rows| rows.checked_mul(pitch)?.checked_add(row_bytes));
        require(
            row_bytes <= pitch
                && placed.offset.is_multiple_of(4)
                && size.is_some_and(|size| buffer.shape.has_bytes(placed.offset, size)),
            "the footprint is within its buffer",
        )?;

        layout.format = format;
        layout.height = layout
            .height
            .checked_next_multiple_of(packing.block_height)
            .unwrap_or(0);
        let extent = [layout.width, layout.height, layout.depth];
        Ok(Self {
            location: c::TextureCopyLocation::footprint(buffer.as_raw(), placed),
            packing,
            extent,
        })
    }

    fn block(&self) -> Extent {
        [self.packing.block_width, self.packing.block_height, 1]
    }
}

fn has_depths(shape: &Shape) -> bool {
    shape.is_depth() || shape.has_stencil()
}

/// Checks that texels can go from one texture to the other.
fn check_compatible(to: &Shape, from: &Shape) -> Result<(), CallError> {
    let is_line = |shape: &Shape| shape.dimension == ResourceDimension::TEXTURE1D;
    let have_one_kind = match [has_depths(to), has_depths(from)] {
        [false, false] => true,
        [true, true] => depth_format(to.format) == depth_format(from.format),
        // The library copies these through a buffer.
        _ => {
            !to.has_stencil()
                && !from.has_stencil()
                && to.packing == from.packing
                && to.samples() == 1
        }
    };
    require(
        have_one_kind
            && to.packing.block_bytes == from.packing.block_bytes
            && to.samples() == from.samples()
            && is_line(to) == is_line(from),
        "the textures are compatible",
    )
}

impl Player<'_> {
    /// Copies as much of a box as both sides have.
    fn copy_box(
        &self,
        to: &Side,
        origin: Extent,
        from: &Side,
        region: Option<Region>,
    ) -> Result<(), CallError> {
        let (start, mut end) = match region {
            Some(region) => (
                [region.left, region.top, region.front],
                [region.right, region.bottom, region.back],
            ),
            None => ([0; 3], from.extent),
        };
        for axis in 0..3 {
            let [to_block, from_block] = [to.block()[axis], from.block()[axis]];
            require(
                origin[axis].is_multiple_of(to_block) && start[axis].is_multiple_of(from_block),
                "the box starts at a block's corner",
            )?;
            let room = to.extent[axis].saturating_sub(origin[axis]);
            let room = if to_block == from_block {
                room
            } else {
                room.div_ceil(to_block).saturating_mul(from_block)
            };
            end[axis] = end[axis]
                .min(from.extent[axis])
                .min(start[axis].saturating_add(room));
            if end[axis] <= start[axis] {
                return Ok(());
            }
        }

        let ([left, top, front], [right, bottom, back]) = (start, end);
        let region = Region {
            left,
            top,
            front,
            right,
            bottom,
            back,
        };
        let [x, y, z] = origin;
        // SAFETY: the sides suit each other, and the box is within both.
        unsafe {
            self.list()
                .copy_texture_region(&to.location, x, y, z, &from.location, &region)
        };
        Ok(())
    }

    fn copy_between_textures(
        &self,
        to: (&Resource, u32),
        origin: Extent,
        from: (&Resource, u32),
        region: Option<Region>,
    ) -> Result<(), CallError> {
        check_compatible(&to.0.shape, &from.0.shape)?;
        let to_side = Side::of_texture(to.0.as_raw(), &to.0.shape, to.1)?;
        let from_side = Side::of_texture(from.0.as_raw(), &from.0.shape, from.1)?;
        if has_depths(&to.0.shape) != has_depths(&from.0.shape) {
            require(
                to_side.extent == from_side.extent,
                "depths and colours are copied whole",
            )?;
        }
        self.copy_box(&to_side, origin, &from_side, region)
    }

    fn resolve(
        &self,
        (to, to_shape, to_index): (Raw, &Shape, u32),
        from: &Resource,
        from_index: u32,
        format: Format,
    ) -> Result<(), CallError> {
        let [to_extent, from_extent] = [to_shape.extent(to_index)?, from.shape.extent(from_index)?];
        require(
            to_shape.dimension == ResourceDimension::TEXTURE2D
                && to_shape.samples() == 1
                && from.shape.samples() > 1
                && to_shape.has_plain_colors()
                && from.shape.has_plain_colors()
                && to_shape.packing == from.shape.packing
                && to_extent == from_extent,
            "the textures have colours, and differ only in their samples",
        )?;
        // SAFETY: both subresources exist, and are alike.
        unsafe {
            self.list()
                .resolve_subresource(to, to_index, from.as_raw(), from_index, format)
        };
        Ok(())
    }
}

impl Play<'_> for list::CopyTextureRegion {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        let (Some(dst), Some(src)) = (self.dst, self.src) else {
            return Err(CallError::Null("a location"));
        };
        let locate = |location: TextureCopyLocation| player.resource(location.resource);
        let [to, from] = [locate(dst)?, locate(src)?];
        let origin = [self.dst_x, self.dst_y, self.dst_z];
        let (to, from) = match (dst.place, src.place) {
            (CopyPlace::Subresource(to_index), CopyPlace::Subresource(from_index)) => {
                return player.copy_between_textures(
                    (to, to_index),
                    origin,
                    (from, from_index),
                    self.src_box,
                );
            }
            (CopyPlace::Subresource(index), CopyPlace::Footprint(placed)) => (
                Side::of_texture(to.as_raw(), &to.shape, index)?,
                Side::of_buffer(from, placed, &to.shape)?,
            ),
            (CopyPlace::Footprint(placed), CopyPlace::Subresource(index)) => (
                Side::of_buffer(to, placed, &from.shape)?,
                Side::of_texture(from.as_raw(), &from.shape, index)?,
            ),
            _ => return Err(CallError::Unmet("one end is a texture")),
        };
        player.copy_box(&to, origin, &from, self.src_box)
    }
}

impl Play<'_> for list::CopyResource {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        let [to, from] = [
            player.resource(self.dst_resource)?,
            player.resource(self.src_resource)?,
        ];
        let layout = |shape: &Shape| (shape.dimension, shape.levels(), shape.layers());
        require(
            layout(&to.shape) == layout(&from.shape),
            "the resources have the same subresources",
        )?;
        if to.shape.is_buffer() {
            require(
                to.shape.width == from.shape.width,
                "the buffers have one size",
            )?;
        } else {
            check_compatible(&to.shape, &from.shape)?;
            // Between compressed and other formats, each level has to be cut to fit.
            if to.shape.packing != from.shape.packing {
                let copy =
                    |index| player.copy_between_textures((to, index), [0; 3], (from, index), None);
                return (0..to.shape.subresources()).try_for_each(copy);
            }
            require(
                to.shape.level_extent(0) == from.shape.level_extent(0),
                "the textures have one size",
            )?;
        }
        // SAFETY: the resources are alike.
        unsafe { player.list().copy_resource(to.as_raw(), from.as_raw()) };
        Ok(())
    }
}

impl Play<'_> for list::ResolveSubresource {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        let [to, from] = [
            player.resource(self.dst_resource)?,
            player.resource(self.src_resource)?,
        ];
        player.resolve(
            (to.as_raw(), &to.shape, self.dst_subresource),
            from,
            self.src_subresource,
            self.format,
        )
    }
}

/// The library lacks this call. All of the source is resolved to a temporary texture, and the
/// rectangle is copied from that.
impl Play<'_> for list1::ResolveSubresourceRegion {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        let [to, from] = [
            player.resource(self.dst_resource)?,
            player.resource(self.src_resource)?,
        ];
        let [width, height, _] = from.shape.extent(self.src_subresource)?;
        let origin = [self.dst_x, self.dst_y, 0];
        let region = self.src_rect.map(|rect| {
            let rect = clip(rect, [width, height]);
            let [left, top, right, bottom] =
                [rect.left, rect.top, rect.right, rect.bottom].map(i32::cast_unsigned);
            Region {
                left,
                top,
                front: 0,
                right,
                bottom,
                back: 1,
            }
        });
        if self.mode == ResolveMode::DECOMPRESS {
            return player.copy_between_textures(
                (to, self.dst_subresource),
                origin,
                (from, self.src_subresource),
                region,
            );
        }
        require(
            self.mode == ResolveMode::AVERAGE && !has_depths(&to.shape),
            "colours are averaged",
        )?;

        let device = player.device;
        let desc = ResourceDesc {
            flags: ResourceFlags::ALLOW_RENDER_TARGET,
            ..ResourceDesc::texture(width, height, from.shape.format)
        };
        let shape = Shape::supported(desc, &device.library)?;
        check_compatible(&to.shape, &shape)?;
        let charge = device.reserve(shape.packing.row_bytes(width) * u64::from(height))?;
        let properties = HeapProperties::of_type(HeapType::DEFAULT);
        // SAFETY: the GPU supports the shape.
        let temporary = unsafe {
            device.library.create_committed(
                &properties,
                &shape,
                ResourceStates::RESOLVE_DEST,
                Some(charge),
            )
        }?;
        let raw = temporary.as_raw();
        player.batch.temporaries.push(temporary);

        player.resolve((raw, &shape, 0), from, self.src_subresource, self.format)?;
        player.barrier(&c::D3d12ResourceBarrier::transition(
            raw,
            0,
            ResourceStates::RESOLVE_DEST,
            ResourceStates::COPY_SOURCE,
        ));
        let to = Side::of_texture(to.as_raw(), &to.shape, self.dst_subresource)?;
        player.copy_box(&to, origin, &Side::of_texture(raw, &shape, 0)?, region)
    }
}
