//! The functions that the `require` lines of the call description name.
//!
//! On Windows the runtime makes these checks before a driver sees a call, so DXVK leaves them out.

use despina_com::Ref;
use despina_wire::neptune::Bool;
use despina_wire::neptune::interfaces::{Buffer, Resource};
use despina_wire::neptune::types::{
    BindFlags, Blend, BlendDesc, BlendDesc1, Format, MiscFlags, PrimitiveTopology, SrvDimension,
    ViewDesc, Viewport,
};

use crate::dxvk::resource_desc::ResourceDesc;

/// In place of a count of render targets or unordered access views: leave them as they are.
pub(super) const KEEP: u32 = u32::MAX;

/// DXVK takes coordinates as signed.
pub(super) const MAX_COORDINATE: u32 = i32::MAX.cast_unsigned();
/// Already past the end of any buffer. DXVK's count of bytes would wrap around not far beyond it.
pub(super) const MAX_FIRST_CONSTANT: u32 = MAX_COORDINATE / 16;

/// `D3D11_IA_VERTEX_INPUT_RESOURCE_SLOT_COUNT`.
pub(super) const VERTEX_SLOTS: u32 = 32;
/// Direct3D allows 2,048. DXVK and some GPUs have 12 bits for it.
pub(super) const MAX_VERTEX_STRIDE: u32 = 4095;
/// `D3D11_SHADER_MAX_INSTANCES`.
pub(super) const CLASS_INSTANCES: u32 = 253;
/// `D3D11_MIP_LOD_BIAS_MAX`, rounded up.
pub(super) const MAX_LOD_BIAS: f32 = 16.0;
/// Direct3D allows 32,767, and DXVK any number. This still fits a rasterizer's fixed point.
const MAX_VIEWPORT_EDGE: f32 = 1_048_576.0;
/// Direct3D has no limit.
pub(super) const MAX_PRIVATE_DATA_SIZE: u32 = 16 << 20;

/// `D3D11_BUFFEREX_SRV_FLAG_RAW` and `D3D11_BUFFER_UAV_FLAG_RAW`: the view's elements are words.
const VIEW_FLAG_RAW: u32 = 1;
const WORD_SIZE: u32 = 4;
const CUBE_FACES: u32 = 6;

/// Whether `count` things from `start` on are all among the first `slots`.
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
    let left = viewport.top_left_x;
    let top = viewport.top_left_y;
    let edges = [left, top, left + viewport.width, top + viewport.height];

    let is_empty = viewport.width == 0.0 || viewport.height == 0.0;
    is_empty || edges.iter().all(|edge| edge.abs() <= MAX_VIEWPORT_EDGE)
}

#[inline]
pub(super) fn is_topology(topology: PrimitiveTopology) -> bool {
    let ranges = [
        PrimitiveTopology::UNDEFINED..=PrimitiveTopology::TRIANGLESTRIP,
        PrimitiveTopology::LINELIST_ADJ..=PrimitiveTopology::TRIANGLESTRIP_ADJ,
        PrimitiveTopology::PATCHLIST_1..=PrimitiveTopology::PATCHLIST_32,
    ];
    ranges.iter().any(|range| range.contains(&topology))
}

macro_rules! blending_is_sound {
    ($name:ident, $desc:ty) => {
        /// A second source belongs to the first target. Unless that uses one, a driver has none to
        /// give the others.
        pub(super) fn $name(desc: &$desc) -> bool {
            let uses_second_source = desc.render_target.map(|target| {
                let factors = [
                    target.src_blend,
                    target.dest_blend,
                    target.src_blend_alpha,
                    target.dest_blend_alpha,
                ];
                target.blend_enable != Bool::FALSE
                    && factors.iter().any(|&factor| factor >= Blend::SRC1_COLOR)
            });
            let [first, others @ ..] = uses_second_source;
            desc.independent_blend_enable == Bool::FALSE || first || !others.contains(&true)
        }
    };
}

blending_is_sound!(blending_is_sound, BlendDesc);
blending_is_sound!(blending1_is_sound, BlendDesc1);

/// Whether DXVK may be asked for such a resource. Its handler has taken off the flags of sharing.
pub(super) fn resource_is_sound(desc: &ResourceDesc) -> bool {
    if desc.is_buffer() {
        let least_size = u32::from(!desc.is_tile_pool());
        (least_size..=MAX_COORDINATE).contains(&desc.extent.width) && desc.has_sound_usage()
    } else {
        desc.is_sound_texture() && !desc.misc_flags.intersects(ResourceDesc::SHARING_FLAGS)
    }
}

/// Whether a buffer has `size` bytes at `offset`, which must be that of a word.
pub(super) fn holds(buffer: Ref<'_, Buffer>, offset: u32, size: u32) -> bool {
    offset.is_multiple_of(WORD_SIZE) && fits(offset, size, ResourceDesc::of(*buffer).extent.width)
}

/// The same, for the arguments of an indirect draw or dispatch.
pub(super) fn holds_arguments(buffer: Ref<'_, Buffer>, offset: u32, size: u32) -> bool {
    let flags = ResourceDesc::of(*buffer).misc_flags;
    flags.contains(MiscFlags::DRAWINDIRECT_ARGS) && holds(buffer, offset, size)
}

/// Whether a view starts within its resource. With no description, it shows the whole resource.
///
/// DXVK cuts a view that runs past a texture's end, and checks that its format suits the resource.
/// But it makes a view that has no type, on which drivers crash.
pub(super) fn view_fits(resource: Ref<'_, Resource>, view: Option<&impl ViewDesc>) -> bool {
    let resource = ResourceDesc::of(resource);
    let format = match view.map(ViewDesc::format) {
        None | Some(Format::UNKNOWN) => resource.format,
        Some(format) => format,
    };
    if format.is_typeless() && !resource.is_buffer() {
        return false;
    }
    // DXVK looks at a texture's image before it looks at the bind flags, and a texture that is only
    // for the CPU has no image.
    if resource.bind_flags.is_empty() {
        return false;
    }

    match view {
        None => true,
        Some(view) if resource.is_buffer() => buffer_view_fits(&resource, view),
        Some(view) => texture_view_fits(&resource, view),
    }
}

fn buffer_view_fits(buffer: &ResourceDesc, view: &impl ViewDesc) -> bool {
    let is_raw = view.get("flags").unwrap_or(0) & VIEW_FLAG_RAW != 0;
    let element_size = if is_raw {
        WORD_SIZE
    } else if view.format().is_typeless() {
        return false;
    } else if let Some(packing) = view.format().packing() {
        packing.block_bytes
    } else {
        buffer.structure_stride
    };
    let elements_in_buffer = buffer.extent.width.checked_div(element_size).unwrap_or(0);

    match (view.get("first_element"), view.get("num_elements")) {
        (Some(first), Some(count)) => count > 0 && fits(first, count, elements_in_buffer),
        _ => false,
    }
}

/// Each dimension of view has only some of these fields, and `get` finds those that it has.
fn texture_view_fits(texture: &ResourceDesc, view: &impl ViewDesc) -> bool {
    let has_known_dimension = !view.range().0.is_empty();
    let counts = ["mip_levels", "array_size", "num_cubes", "w_size"];
    let is_empty = counts.iter().any(|count| view.get(count) == Some(0));

    // DXVK makes the same view of several samples whichever dimension is named, even one that has
    // levels. Only a storage image cannot have samples.
    let suits_samples =
        texture.samples == 1 || !texture.bind_flags.contains(BindFlags::UNORDERED_ACCESS);
    let level = view.get("most_detailed_mip").or(view.get("mip_slice"));
    let level_fits = level.is_none_or(|level| level < texture.mip_levels && suits_samples);
    if !has_known_dimension || is_empty || !level_fits {
        return false;
    }

    // Only views for shaders use these two numbers for a dimension.
    let is_cube = view.dimension() == SrvDimension::TEXTURECUBE.0
        || view.dimension() == SrvDimension::TEXTURECUBEARRAY.0;
    if is_cube && !texture.misc_flags.contains(MiscFlags::TEXTURECUBE) {
        return false;
    }

    let first_layer = view
        .get("first_array_slice")
        .or(view.get("first_2d_array_face"))
        .unwrap_or(0);
    let least_layers = if is_cube { CUBE_FACES } else { 1 };
    let depth = texture.mip_extent(level.unwrap_or(0)).depth;

    fits(first_layer, least_layers, texture.array_size)
        && view.get("first_w_slice").is_none_or(|slice| slice < depth)
}
