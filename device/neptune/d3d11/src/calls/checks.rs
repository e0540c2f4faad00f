//! The functions that the `require` lines of the call description name.
//!
//! On Windows the runtime makes these checks before a driver sees a call, so DXVK leaves them out.

use despina_wire::neptune::Bool;
use despina_wire::neptune::interfaces::{Buffer, Resource};
use despina_wire::neptune::types::{
    BindFlags, Blend, BlendDesc, BlendDesc1, Format, MiscFlags, PrimitiveTopology, SrvDimension,
    ViewDesc, Viewport,
};

use crate::dxvk::com::Ref;
use crate::dxvk::resource_desc::ResourceDesc;

/// In place of a count of render targets or unordered access views: leave them as they are.
pub(super) const KEEP: u32 = u32::MAX;

/// DXVK cannot bind sparse memory on a device that it is lent. No resource is tiled, so calls on
/// tiles all fail.
pub(super) const TILED_RESOURCES: bool = false;

/// DXVK takes coordinates as signed.
pub(super) const MAX_COORDINATE: u32 = i32::MAX.cast_unsigned();
/// Already past the end of any buffer. DXVK's count of bytes would wrap around not far beyond it.
pub(super) const MAX_FIRST_CONSTANT: u32 = MAX_COORDINATE / 16;

pub(super) const VERTEX_SLOTS: u32 = 32;
/// Direct3D allows 2,048. DXVK and some GPUs have 12 bits for it.
pub(super) const MAX_VERTEX_STRIDE: u32 = 4095;
pub(super) const CLASS_INSTANCES: u32 = 253;
pub(super) const MAX_LOD_BIAS: f32 = 16.0;
/// Direct3D allows 32,767, and DXVK any number. This still fits a rasterizer's fixed point.
const MAX_VIEWPORT_EDGE: f32 = 1_048_576.0;
pub(super) const MAX_PRIVATE_DATA_SIZE: u32 = 16 << 20;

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
    start.checked_add(count).is_some()
}

/// DXVK takes any other format for one of 32 bits.
#[inline]
pub(super) fn index_size(format: Format) -> u32 {
    if format == Format::R16_UINT { 2 } else { 4 }
}

/// DXVK checks the depths, and that the size is not negative. It ignores the place of an empty
/// viewport.
#[inline]
pub(super) fn viewport_is_sound(viewport: &Viewport) -> bool {
    let Viewport {
        top_left_x: x,
        top_left_y: y,
        width,
        height,
        ..
    } = *viewport;
    width == 0.0
        || height == 0.0
        || [x, y, x + width, y + height]
            .iter()
            .all(|edge| edge.abs() <= MAX_VIEWPORT_EDGE)
}

#[inline]
pub(super) fn is_topology(topology: PrimitiveTopology) -> bool {
    use PrimitiveTopology as T;
    [
        T::UNDEFINED..=T::TRIANGLESTRIP,
        T::LINELIST_ADJ..=T::TRIANGLESTRIP_ADJ,
        T::PATCHLIST_1..=T::PATCHLIST_32,
    ]
    .iter()
    .any(|range| range.contains(&topology))
}

macro_rules! blending_is_sound {
    ($($name:ident($desc:ty)),*) => {$(
        /// A second source belongs to the first target. Without that, a driver has none to give the
        /// others.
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

/// The flags of sharing have been taken off by now.
pub(super) fn resource_is_sound(shape: &ResourceDesc) -> bool {
    if shape.is_buffer() {
        return (1..=MAX_COORDINATE).contains(&shape.extent.width) && shape.has_sound_usage();
    }
    shape.is_sound_texture() && !shape.misc_flags.intersects(ResourceDesc::SHARING_FLAGS)
}

pub(super) fn holds(buffer: Ref<'_, Buffer>, offset: u32, size: u32) -> bool {
    offset.is_multiple_of(4) && fits(offset, size, ResourceDesc::of(*buffer).extent.width)
}

pub(super) fn holds_arguments(buffer: Ref<'_, Buffer>, offset: u32, size: u32) -> bool {
    holds(buffer, offset, size)
        && ResourceDesc::of(*buffer)
            .misc_flags
            .contains(MiscFlags::DRAWINDIRECT_ARGS)
}

/// Whether a view starts within its resource. DXVK cuts one that runs past a texture's end, and
/// checks that its format suits the resource. But it makes a view that has no type, on which
/// drivers crash.
pub(super) fn view_fits(resource: Ref<'_, Resource>, desc: Option<&impl ViewDesc>) -> bool {
    let shape = ResourceDesc::of(resource);
    let format = desc
        .map(ViewDesc::format)
        .filter(|&format| format != Format::UNKNOWN)
        .unwrap_or(shape.format);
    match desc {
        _ if format.is_typeless() && !shape.is_buffer() => false,
        // DXVK looks at a texture's image before it looks at these, and one that is only for the
        // CPU has none.
        _ if shape.bind_flags.is_empty() => false,
        None => true,
        Some(desc) if shape.is_buffer() => buffer_view_fits(&shape, desc),
        Some(desc) => texture_view_fits(&shape, desc),
    }
}

fn buffer_view_fits(shape: &ResourceDesc, desc: &impl ViewDesc) -> bool {
    const RAW: u32 = 1;
    let element_size = match desc.get("flags") {
        Some(flags) if flags & RAW != 0 => 4,
        _ if desc.format().is_typeless() => return false,
        _ => desc
            .format()
            .packing()
            .map_or(shape.structure_stride, |packing| packing.block_bytes),
    };
    let elements = shape.extent.width.checked_div(element_size).unwrap_or(0);
    let range = desc.get("first_element").zip(desc.get("num_elements"));
    range.is_some_and(|(first, count)| count > 0 && fits(first, count, elements))
}

fn texture_view_fits(shape: &ResourceDesc, desc: &impl ViewDesc) -> bool {
    // No other kind of view uses these two numbers.
    let is_cube = [
        SrvDimension::TEXTURECUBE.0,
        SrvDimension::TEXTURECUBEARRAY.0,
    ]
    .contains(&desc.dimension());
    let level = desc.get("most_detailed_mip").or(desc.get("mip_slice"));
    let slice = desc
        .get("first_array_slice")
        .or(desc.get("first_2d_array_face"))
        .unwrap_or(0);
    // DXVK makes the same view of several samples whichever dimension is named. Only a storage
    // image cannot have them.
    let suits_samples =
        shape.samples == 1 || !shape.bind_flags.contains(BindFlags::UNORDERED_ACCESS);
    !desc.range().0.is_empty()
        && level.is_none_or(|level| level < shape.mip_levels && suits_samples)
        && fits(slice, if is_cube { 6 } else { 1 }, shape.array_size)
        && (!is_cube || shape.misc_flags.contains(MiscFlags::TEXTURECUBE))
        && desc
            .get("first_w_slice")
            .is_none_or(|slice| slice < shape.mip_extent(level.unwrap_or(0)).depth)
        && ["mip_levels", "array_size", "num_cubes", "w_size"]
            .iter()
            .all(|count| desc.get(count) != Some(0))
}
