//! Updates and copies that DXVK cannot make directly. Each goes through a 2D scratch texture.
//!
//! - DXVK writes from one staging buffer to another through a storage texel buffer, and drivers
//!   have none of 96 bits.
//! - DXVK reads depths into a staging buffer with a shader that only takes 2D images.
//! - DXVK has no way to write luma without chroma.
//!
//! All of the work is the GPU's, so it waits for nothing, and keeps its place in a deferred
//! context.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::ptr::{null, null_mut};

use despina_com::{Com, Ref};
use despina_renderer::Charge;
use despina_ring::{CallError, require};
use despina_wire::neptune::interfaces::{
    self, CommandList, DeviceContext, PixelShader, RenderTargetView, Resource, ShaderResourceView,
    Texture2D, VertexShader,
};
use despina_wire::neptune::types::{
    BindFlags, Format, PrimitiveTopology, Region, RenderTargetViewDesc, ResourceDimension,
    RtvDimension, SampleDesc, Texture2dDesc, Usage, Viewport,
};
use despina_wire::neptune::{Bool, HResult};

use super::device::Device;
use super::device_objects::create_texture;
use super::memory_tracker::RESOURCE_MEMORY;
use super::resource_desc::{Extent, ResourceDesc};

/// A vertex shader whose one triangle covers the target.
const COVER_SHADER: &[u8] = include_bytes!("../../shaders/luma.cover_vs.dxbc");
/// A pixel shader that copies its texture.
const COPY_SHADER: &[u8] = include_bytes!("../../shaders/luma.copy_ps.dxbc");

/// A command list of one draw, and the restoring of all state after it, take about as much memory
/// as this many copies.
const CALLS_IN_A_DRAW: u32 = 64;
/// The size of a texel in the `R32G32B32` formats.
const BYTES_IN_96_BITS: u32 = 12;

/// Supplies what an emulated copy needs, and charges the guest for it.
pub(crate) trait Scratch {
    /// Creates a texture on the device that runs the copy.
    fn texture(&self, desc: &Texture2dDesc) -> Result<Com<Texture2D>, CallError>;
    /// Announces that many calls, which a deferred context would keep.
    fn count_calls(&self, calls: u32) -> Result<(), CallError>;
}

impl Device {
    /// Creates a scratch texture. The charge lasts for as long as the GPU or a recording may use
    /// it.
    pub(crate) fn create_scratch(
        &self,
        desc: &Texture2dDesc,
        charge: Charge,
    ) -> Result<Com<Texture2D>, CallError> {
        let is_sound = ResourceDesc::from(desc).is_sound_texture();
        require(is_sound, "the description is sound")?;
        // SAFETY: the description was checked.
        let Ok(texture) = (unsafe { create_texture(self.d3d11(), desc) }) else {
            return Err(CallError::Unmet("the GPU has 2D textures of this format"));
        };

        let memory = self.memory.track_resource(charge);
        RESOURCE_MEMORY.set(*texture.get(), memory.into());
        Ok(texture)
    }
}

/// A texel of a subresource, at which one side of a copy starts.
#[derive(Clone, Copy)]
pub(crate) struct TexelLocation<'a> {
    pub(crate) resource: Ref<'a, Resource>,
    /// The subresource.
    pub(crate) index: u32,
    /// The texel's x, y and z.
    pub(crate) corner: [u32; 3],
}

impl<'a> TexelLocation<'a> {
    fn start_of(texture: &'a Com<Texture2D>) -> Self {
        Self {
            resource: *texture.get(),
            index: 0,
            corner: [0; 3],
        }
    }

    /// The same texel, so many slices deeper.
    fn in_slice(self, slice: u32) -> Self {
        let [x, y, z] = self.corner;
        Self {
            corner: [x, y, z + slice],
            ..self
        }
    }
}

/// The source of an update.
#[derive(Clone, Copy)]
pub(super) struct UpdateData<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) row_pitch: u32,
    pub(super) depth_pitch: u32,
}

/// Whether DXVK keeps the texture in buffers, and has no image for it.
fn is_in_buffers(desc: &ResourceDesc) -> bool {
    desc.usage == Usage::STAGING && !desc.cpu_access.is_empty()
}

/// Whether an update of such a texture must go through [`update`].
pub(super) fn is_needed_for_update(desc: &ResourceDesc) -> bool {
    is_in_buffers(desc)
        && desc
            .format
            .packing()
            .is_some_and(|packing| packing.block_bytes == BYTES_IN_96_BITS)
}

/// Whether a copy between such textures must go through [`copy`].
pub(crate) fn is_needed_for_copy(to: &ResourceDesc, from: &ResourceDesc) -> bool {
    let is_from_1d_depth_image =
        from.dimension == ResourceDimension::TEXTURE1D && from.is_depth() && !is_in_buffers(from);
    if is_from_1d_depth_image && is_in_buffers(to) {
        return true;
    }
    is_needed_for_update(to) && is_needed_for_update(from)
}

fn scratch_desc(extent: Extent, format: Format, bind_flags: BindFlags) -> Texture2dDesc {
    Texture2dDesc {
        width: extent.width,
        height: extent.height,
        mip_levels: 1,
        array_size: 1,
        format,
        sample_desc: SampleDesc {
            count: 1,
            quality: 0,
        },
        bind_flags,
        ..Texture2dDesc::default()
    }
}

/// Creates a scratch texture that can hold one slice, of up to that extent, of such a texture.
pub(crate) fn slice_like(
    scratch: &dyn Scratch,
    desc: &ResourceDesc,
    extent: Extent,
) -> Result<Com<Texture2D>, CallError> {
    let bind_flags = if desc.is_depth() {
        BindFlags::DEPTH_STENCIL | BindFlags::SHADER_RESOURCE
    } else {
        BindFlags::empty()
    };
    scratch.texture(&scratch_desc(extent, desc.format, bind_flags))
}

/// Copies a box one slice at a time, each by way of `through`.
///
/// # Safety
/// All is of one device, the two formats are alike, and each texture has that extent at its
/// location. `through` came from [`slice_like`] for the source, and is no smaller.
pub(crate) unsafe fn copy(
    context: Ref<'_, DeviceContext>,
    through: &Com<Texture2D>,
    to: TexelLocation<'_>,
    from: TexelLocation<'_>,
    extent: Extent,
) {
    let through = TexelLocation::start_of(through);
    // Within one volume, a slice must be read before it is written.
    let is_backwards = to.corner[2] > from.corner[2];

    for step in 0..extent.depth {
        let slice = if is_backwards {
            extent.depth - 1 - step
        } else {
            step
        };
        // SAFETY: the slice is within the extent, which the caller vouches for.
        unsafe {
            copy_slice(context, through, from.in_slice(slice), extent);
            copy_slice(context, to.in_slice(slice), through, extent);
        }
    }
}

/// Updates a box one slice at a time, each by way of a scratch texture.
///
/// # Safety
/// All is of one device, the texture has that extent at its location, and the data covers it.
pub(super) unsafe fn update(
    context: Ref<'_, DeviceContext>,
    scratch: &dyn Scratch,
    to: TexelLocation<'_>,
    extent: Extent,
    data: UpdateData<'_>,
) -> Result<(), CallError> {
    let texture = slice_like(scratch, &ResourceDesc::of(to.resource), extent)?;
    let through = TexelLocation::start_of(&texture);
    scratch.count_calls(2 * extent.depth)?;

    for slice in 0..extent.depth {
        let bytes = &data.bytes[slice as usize * data.depth_pitch as usize..];
        // SAFETY: the scratch texture has the size of one slice, and the caller vouches for the
        // rest.
        unsafe {
            fill_texture(context, &texture, bytes, data.row_pitch);
            copy_slice(context, to.in_slice(slice), through, extent);
        }
    }
    Ok(())
}

/// Copies a box of a planar texture out, draws the new luma over it, and copies it back.
///
/// # Safety
/// All is of one device, the texture is planar and has that extent at its location, and the data
/// covers its luma.
pub(super) unsafe fn update_luma(
    context: Ref<'_, DeviceContext>,
    scratch: &dyn Scratch,
    to: TexelLocation<'_>,
    extent: Extent,
    data: UpdateData<'_>,
) -> Result<(), CallError> {
    let luma_desc = scratch_desc(extent, Format::R8_UNORM, BindFlags::SHADER_RESOURCE);
    let luma = scratch.texture(&luma_desc)?;
    let planar_format = ResourceDesc::of(to.resource).format;
    let planes_desc = scratch_desc(extent, planar_format, BindFlags::RENDER_TARGET);
    let planes = scratch.texture(&planes_desc)?;
    scratch.count_calls(CALLS_IN_A_DRAW)?;

    // SAFETY: both scratch textures are of one device, and have that extent.
    let Ok(draw) = (unsafe { record_luma_draw(planes.get(), luma.get(), extent) }) else {
        return Err(CallError::Unmet("the GPU draws to luma"));
    };

    let through = TexelLocation::start_of(&planes);
    let restore_state = Bool::TRUE;
    // SAFETY: the scratch textures have that extent, and the caller vouches for the rest.
    unsafe {
        fill_texture(context, &luma, data.bytes, data.row_pitch);
        copy_slice(context, through, to, extent);
        context.execute_command_list(draw.as_raw(), restore_state);
        copy_slice(context, to, through, extent);
    }
    Ok(())
}

/// # Safety
/// The texture is of the context's device, and the bytes cover it at that pitch.
unsafe fn fill_texture(
    context: Ref<'_, DeviceContext>,
    texture: &Com<Texture2D>,
    bytes: &[u8],
    row_pitch: u32,
) {
    // SAFETY: with no box the update covers the texture, for which the caller has enough bytes.
    unsafe {
        context.update_subresource(texture.as_raw(), 0, null(), bytes.as_ptr(), row_pitch, 0)
    };
}

/// # Safety
/// All is of one device, and DXVK can copy between the two. Each has a slice of that extent at its
/// location.
unsafe fn copy_slice(
    context: Ref<'_, DeviceContext>,
    to: TexelLocation<'_>,
    from: TexelLocation<'_>,
    extent: Extent,
) {
    let [x, y, z] = to.corner;
    let [left, top, front] = from.corner;
    let region = Region {
        left,
        top,
        front,
        right: left + extent.width,
        bottom: top + extent.height,
        back: front + 1,
    };
    // SAFETY: the region is one slice of the extent, which the caller vouches for on both sides.
    unsafe {
        context.copy_subresource_region(
            to.resource.as_raw(),
            to.index,
            x,
            y,
            z,
            from.resource.as_raw(),
            from.index,
            &region,
        );
    }
}

/// Records a command list that copies `luma` to the first plane of `planes`. Unlike direct calls, a
/// list leaves the guest's pipeline state alone.
///
/// # Safety
/// Both textures are of one device, and have that extent.
unsafe fn record_luma_draw(
    planes: Ref<'_, Texture2D>,
    luma: Ref<'_, Texture2D>,
    extent: Extent,
) -> Result<Com<CommandList>, HResult> {
    let first_plane = RenderTargetViewDesc {
        format: Format::R8_UNORM,
        view_dimension: RtvDimension::TEXTURE2D,
        ..RenderTargetViewDesc::default()
    };
    let viewport = Viewport {
        width: extent.width as f32,
        height: extent.height as f32,
        max_depth: 1.0,
        ..Viewport::default()
    };

    // SAFETY: the descriptions and shaders are valid, each creation stores the interface that it
    // names, and each list of views has one element.
    unsafe {
        let device = Com::<interfaces::Device>::get_with(|output| planes.get_device(output))?;
        let device = device.get();
        let vertex_shader = Com::<VertexShader>::receive(|output| {
            let size = COVER_SHADER.len() as u64;
            device.create_vertex_shader(COVER_SHADER.as_ptr(), size, null_mut(), output)
        })?;
        let pixel_shader = Com::<PixelShader>::receive(|output| {
            let size = COPY_SHADER.len() as u64;
            device.create_pixel_shader(COPY_SHADER.as_ptr(), size, null_mut(), output)
        })?;
        let source = Com::<ShaderResourceView>::receive(|output| {
            device.create_shader_resource_view(luma.as_raw(), null(), output)
        })?;
        let target = Com::<RenderTargetView>::receive(|output| {
            device.create_render_target_view(planes.as_raw(), &first_plane, output)
        })?;
        let deferred =
            Com::<DeviceContext>::receive(|output| device.create_deferred_context(0, output))?;

        let context = deferred.get();
        context.vs_set_shader(vertex_shader.as_raw(), null(), 0);
        context.ps_set_shader(pixel_shader.as_raw(), null(), 0);
        context.ps_set_shader_resources(0, 1, &source.as_raw());
        context.om_set_render_targets(1, &target.as_raw(), null_mut());
        context.rs_set_viewports(1, &viewport);
        context.ia_set_primitive_topology(PrimitiveTopology::TRIANGLELIST);
        context.draw(3, 0);
        Com::receive(|output| context.finish_command_list(Bool::FALSE, output))
    }
}
