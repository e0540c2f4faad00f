//! The functions that the `require` and `check` lines of the call description name.
//!
//! On Windows the runtime makes these checks before a driver sees a call, so DXVK leaves them out.

use despina_wire::neptune::Bool;
use despina_wire::neptune::interfaces::{Buffer, Resource};
use despina_wire::neptune::types::{
    BindFlags, Blend, BlendDesc, BlendDesc1, Format, MiscFlags, PrimitiveTopology, Region, ResourceDimension,
    SrvDimension, ViewDesc, Viewport,
};

use crate::backend::com::Ref;
use crate::backend::shape::Shape;

/// In place of a count of render targets or unordered access views: leave them as they are.
pub(super) const KEEP: u32 = u32::MAX;

/// DXVK cannot bind sparse memory on a device that it is lent. No resource is tiled, so calls on tiles all fail.
pub(super) const TILED_RESOURCES: bool = false;

/// DXVK takes coordinates as signed.
pub(super) const MAX_COORDINATE: u32 = i32::MAX.cast_unsigned();

#[inline]
pub(super) fn fits(start: u32, count: u32, slots: u32) -> bool {
    u64::from(start) + u64::from(count) <= u64::from(slots)
}

#[inline]
pub(super) fn all_at_most(values: &[u32], limit: u32) -> bool {
    values.iter().all(|&value| value <= limit)
}

/// Direct3D lets a draw's range wrap around, but Vulkan does not say what a GPU then does.
#[inline]
pub(super) fn does_not_wrap(start: u32, count: u32) -> bool {
    u64::from(start) + u64::from(count) <= 1 << u32::BITS
}

#[inline]
pub(super) fn can_hold_indices(format: Format, offset: u32) -> bool {
    format == Format::R16_UINT && offset.is_multiple_of(2) || format == Format::R32_UINT && offset.is_multiple_of(4)
}

/// DXVK checks the depths, and that the size is not negative.
#[inline]
pub(super) fn viewport_is_sound(viewport: &Viewport) -> bool {
    let Viewport { top_left_x: x, top_left_y: y, width, height, .. } = *viewport;
    [x, y, x + width, y + height].iter().all(|edge| (-32768.0..=32767.0).contains(edge))
}

#[inline]
pub(super) fn is_topology(topology: PrimitiveTopology) -> bool {
    use PrimitiveTopology as T;
    [T::UNDEFINED..=T::TRIANGLESTRIP, T::LINELIST_ADJ..=T::TRIANGLESTRIP_ADJ, T::PATCHLIST_1..=T::PATCHLIST_32]
        .iter()
        .any(|range| range.contains(&topology))
}

macro_rules! blending_is_sound {
    ($($name:ident($desc:ty)),*) => {$(
        /// A second source belongs to the first target. Without that, a driver has none to give the others.
        pub(super) fn $name(desc: &$desc) -> bool {
            let [first, others @ ..] = desc.render_target.map(|target| {
                let factors = [target.src_blend, target.dest_blend, target.src_blend_alpha, target.dest_blend_alpha];
                target.blend_enable != Bool::FALSE && factors.iter().any(|factor| *factor >= Blend::SRC1_COLOR)
            });
            desc.independent_blend_enable == Bool::FALSE || first || !others.contains(&true)
        }
    )*};
}
blending_is_sound!(blending_is_sound(BlendDesc), blending1_is_sound(BlendDesc1));

/// Only two-dimensional textures can be shared, and their handler has taken the flags off by now.
pub(super) fn resource_is_sound(shape: &Shape) -> bool {
    if shape.is_buffer() {
        return (1..=MAX_COORDINATE).contains(&shape.extent.width) && shape.has_sound_usage();
    }
    shape.is_sound_texture() && !shape.misc_flags.intersects(Shape::SHARING_FLAGS)
}

pub(super) fn holds(buffer: Ref<'_, Buffer>, offset: u32, size: u32) -> bool {
    offset.is_multiple_of(4) && fits(offset, size, Shape::of(*buffer).extent.width)
}

pub(super) fn holds_arguments(buffer: Ref<'_, Buffer>, offset: u32, size: u32) -> bool {
    holds(buffer, offset, size) && Shape::of(*buffer).misc_flags.contains(MiscFlags::DRAWINDIRECT_ARGS)
}

/// The formats of depth with stencil, in their two families.
fn stencil_family(format: Format) -> Option<Format> {
    let families = [
        Format::R32G8X24_TYPELESS..=Format::X32_TYPELESS_G8X24_UINT,
        Format::R24G8_TYPELESS..=Format::X24_TYPELESS_G8_UINT,
    ];
    families.iter().find(|family| family.contains(&format)).map(|family| *family.start())
}

fn is_depth_format(format: Format) -> bool {
    stencil_family(format).is_some() || format == Format::D32_FLOAT || format == Format::D16_UNORM
}

fn is_depth(shape: &Shape) -> bool {
    is_depth_format(shape.format) || shape.bind_flags.contains(BindFlags::DEPTH_STENCIL)
}

/// DXVK only compares the sizes of texels. Direct3D never mixes stencil, planes or pairs of texels with anything else.
fn are_alike(to: &Shape, from: &Shape) -> bool {
    let is_subsampled = |shape: &Shape| shape.format.packing().is_some_and(|packing| packing.block_width == 2);
    let is_plain = |shape| !is_subsampled(shape) && !is_depth(shape);
    stencil_family(to.format) == stencil_family(from.format)
        && (is_plain(to) && is_plain(from)
            || to.format.packing() == from.format.packing() && to.dimension == from.dimension)
}

pub(super) fn may_copy_whole(to: Ref<'_, Resource>, from: Ref<'_, Resource>) -> bool {
    are_alike(&Shape::of(to), &Shape::of(from))
}

pub(super) fn may_copy(
    to: Ref<'_, Resource>,
    to_index: u32,
    corner: [u32; 3],
    from: Ref<'_, Resource>,
    from_index: u32,
    region: Option<&Region>,
) -> bool {
    let (to, from) = (Shape::of(to), Shape::of(from));
    let Region { left, top, front, right, bottom, back } = region.copied().unwrap_or_default();
    let places = [corner[0], corner[1], left, top, right, bottom];
    all_at_most(&places, MAX_COORDINATE)
        && all_at_most(&[corner[2], front, back], MAX_COORDINATE)
        && to.subresource(to_index).and(from.subresource(from_index)).is_some()
        && are_alike(&to, &from)
        && to.can_be_cut_at(&places)
}

pub(super) fn can_resolve(
    to: Ref<'_, Resource>,
    to_index: u32,
    from: Ref<'_, Resource>,
    from_index: u32,
    format: Format,
) -> bool {
    let (to, from) = (Shape::of(to), Shape::of(from));
    let suits = |shape: &Shape| {
        shape.dimension == ResourceDimension::TEXTURE2D
            && shape.is_on_the_gpu()
            && (format == Format::UNKNOWN || shape.format.packing() == format.packing())
    };
    suits(&to)
        && suits(&from)
        && to.format.packing() == from.format.packing()
        && are_alike(&to, &from)
        && is_depth(&to) == is_depth(&from)
        && (format == Format::UNKNOWN || is_depth_format(format) == is_depth(&to))
        && to.subresource(to_index).is_some_and(|extent| from.subresource(from_index) == Some(extent))
}

/// Whether a view starts within its resource. DXVK cuts one that runs past a texture's end, and checks that its format
/// suits the resource. But it makes a view that has no type, on which drivers crash.
pub(super) fn view_fits(resource: Ref<'_, Resource>, desc: Option<&impl ViewDesc>) -> bool {
    let shape = Shape::of(resource);
    let format = desc.map(ViewDesc::format).filter(|&format| format != Format::UNKNOWN).unwrap_or(shape.format);
    match desc {
        _ if format.is_typeless() && !shape.is_buffer() => false,
        // DXVK looks at a texture's image before it looks at these, and one that is only for the CPU has none.
        _ if shape.bind_flags.is_empty() => false,
        None => true,
        Some(desc) if shape.is_buffer() => buffer_view_fits(&shape, desc),
        Some(desc) => texture_view_fits(&shape, desc),
    }
}

fn buffer_view_fits(shape: &Shape, desc: &impl ViewDesc) -> bool {
    const RAW: u32 = 1;
    let element_size = match desc.get("flags") {
        Some(flags) if flags & RAW != 0 => 4,
        _ if desc.format().is_typeless() => return false,
        _ => desc.format().packing().map_or(shape.structure_stride, |packing| packing.block_bytes),
    };
    let elements = shape.extent.width.checked_div(element_size).unwrap_or(0);
    let range = desc.get("first_element").zip(desc.get("num_elements"));
    range.is_some_and(|(first, count)| count > 0 && fits(first, count, elements))
}

fn texture_view_fits(shape: &Shape, desc: &impl ViewDesc) -> bool {
    // No other kind of view uses these two numbers.
    let is_cube = [SrvDimension::TEXTURECUBE.0, SrvDimension::TEXTURECUBEARRAY.0].contains(&desc.dimension());
    let level = desc.get("most_detailed_mip").or(desc.get("mip_slice"));
    let slice = desc.get("first_array_slice").or(desc.get("first_2d_array_face")).unwrap_or(0);
    !desc.range().0.is_empty()
        && level.is_none_or(|level| level < shape.mip_levels && shape.samples == 1)
        && fits(slice, if is_cube { 6 } else { 1 }, shape.array_size)
        && (!is_cube || shape.misc_flags.contains(MiscFlags::TEXTURECUBE))
        && desc.get("first_w_slice").is_none_or(|slice| slice < shape.mip_extent(level.unwrap_or(0)).depth)
        && ["mip_levels", "array_size", "num_cubes", "w_size"].iter().all(|count| desc.get(count) != Some(0))
}
