//! Updates and copies that DXVK cannot make directly. Each goes through a 2D texture of our own.
//!
//! - DXVK writes from one staging buffer to another through a storage texel buffer, and drivers
//!   have none of 96 bits.
//! - It reads depths into a staging buffer with a shader that only takes 2D images.
//! - It has no way to write luma without chroma.
//!
//! All of the work is the GPU's, so it waits for nothing, and keeps its place in a deferred
//! context.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::ptr::{null, null_mut};

use despina_wire::neptune::interfaces::{
    self, CommandList, DeviceContext, PixelShader, RenderTargetView, Resource, ShaderResourceView,
    Texture2D, VertexShader,
};
use despina_wire::neptune::types::{
    BindFlags, Format, PrimitiveTopology, Region, RenderTargetViewDesc, ResourceDimension,
    RtvDimension, SampleDesc, Texture2dDesc, Usage, Viewport,
};
use despina_wire::neptune::{Bool, HResult};

use super::com::{Com, Ref};
use super::device::create_texture;
use super::shape::{Extent, Shape};
use super::{Device, keepsake, private_data};
use crate::budget::Charge;
use crate::fault::{Fault, require};

const COVER: &[u8] = include_bytes!("../../shaders/luma.cover_vs.dxbc");
const COPY: &[u8] = include_bytes!("../../shaders/luma.copy_ps.dxbc");
/// A command list of one draw, and the restoring of all state after it, take about as much as this
/// many copies.
const CALLS_IN_A_DRAW: u32 = 64;

/// Supplies what a detour needs, and charges the guest for it.
pub(crate) trait Scratch {
    /// A texture of the device on which the detour runs.
    fn texture(&self, desc: &Texture2dDesc) -> Result<Com<Texture2D>, Fault>;
    /// Comes before that many calls, which a deferred context would keep.
    fn count_calls(&self, calls: u32) -> Result<(), Fault>;
}

impl Device {
    /// The charge lasts for as long as the GPU or a recording may use the texture.
    pub(crate) fn create_scratch(
        &self,
        desc: &Texture2dDesc,
        charge: Charge,
    ) -> Result<Com<Texture2D>, Fault> {
        require(
            Shape::from(desc).is_sound_texture(),
            "the description is sound",
        )?;
        // SAFETY: the description was checked.
        let texture = unsafe { create_texture(self.d3d11(), desc) };
        let texture =
            texture.map_err(|_| Fault::Unmet("the GPU has 2D textures of this format"))?;
        let hold = keepsake(self.holds.hold(charge));
        // SAFETY: the data is an object.
        unsafe {
            texture
                .get()
                .set_private_data_interface(&private_data::HOLD, hold.get().as_raw())
        };
        Ok(texture)
    }
}

/// A texel of a subresource.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub(crate) resource: Ref<'a, Resource>,
    pub(crate) index: u32,
    pub(crate) corner: [u32; 3],
}

impl<'a> Place<'a> {
    fn start_of(texture: &'a Com<Texture2D>) -> Self {
        Self {
            resource: *texture.get(),
            index: 0,
            corner: [0; 3],
        }
    }

    fn slice(self, slice: u32) -> Self {
        let [x, y, z] = self.corner;
        Self {
            corner: [x, y, z + slice],
            ..self
        }
    }
}

/// The data of an update.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub(super) data: &'a [u8],
    pub(super) row_pitch: u32,
    pub(super) depth_pitch: u32,
}

/// Whether DXVK keeps the texture in buffers, and has no image for it.
fn is_in_buffers(shape: &Shape) -> bool {
    shape.usage == Usage::STAGING && !shape.cpu_access.is_empty()
}

pub(super) fn is_needed_for_update(shape: &Shape) -> bool {
    is_in_buffers(shape)
        && shape
            .format
            .packing()
            .is_some_and(|packing| packing.block_bytes == 12)
}

pub(crate) fn is_needed_for_copy(to: &Shape, from: &Shape) -> bool {
    let is_row_of_depths =
        from.dimension == ResourceDimension::TEXTURE1D && from.is_depth() && !is_in_buffers(from);
    is_in_buffers(to) && is_row_of_depths || is_needed_for_update(to) && is_needed_for_update(from)
}

fn describe(extent: Extent, format: Format, bind_flags: BindFlags) -> Texture2dDesc {
    let (width, height, sample_desc) = (
        extent.width,
        extent.height,
        SampleDesc {
            count: 1,
            quality: 0,
        },
    );
    Texture2dDesc {
        width,
        height,
        mip_levels: 1,
        array_size: 1,
        format,
        sample_desc,
        bind_flags,
        ..Default::default()
    }
}

/// A texture that can hold one slice, of up to that extent, of a texture of that shape.
pub(crate) fn slice_like(
    scratch: &dyn Scratch,
    shape: &Shape,
    extent: Extent,
) -> Result<Com<Texture2D>, Fault> {
    let uses = if shape.is_depth() {
        BindFlags::DEPTH_STENCIL | BindFlags::SHADER_RESOURCE
    } else {
        BindFlags::empty()
    };
    scratch.texture(&describe(extent, shape.format, uses))
}

/// # Safety
/// All is of one device, and DXVK can copy between the two. Each has a slice of that extent at its
/// place.
unsafe fn copy_slice(
    context: Ref<'_, DeviceContext>,
    to: Place<'_>,
    from: Place<'_>,
    extent: Extent,
) {
    let ([x, y, z], [left, top, front]) = (to.corner, from.corner);
    let region = Region {
        left,
        top,
        front,
        right: left + extent.width,
        bottom: top + extent.height,
        back: front + 1,
    };
    let (to_resource, from_resource) = (to.resource.as_raw(), from.resource.as_raw());
    // SAFETY: the caller promises it.
    unsafe {
        context.copy_subresource_region(
            to_resource,
            to.index,
            x,
            y,
            z,
            from_resource,
            from.index,
            &region,
        )
    };
}

/// # Safety
/// All is of one device, the two formats are alike, and each texture has that extent at its place.
/// `through` came from [`slice_like`] for the source, and is no smaller.
pub(crate) unsafe fn copy(
    context: Ref<'_, DeviceContext>,
    through: &Com<Texture2D>,
    to: Place<'_>,
    from: Place<'_>,
    extent: Extent,
) {
    let through = Place::start_of(through);
    // Within one volume, a slice must be read before it is written.
    let is_backwards = to.corner[2] > from.corner[2];
    for step in 0..extent.depth {
        let slice = if is_backwards {
            extent.depth - 1 - step
        } else {
            step
        };
        // SAFETY: the caller promises it.
        unsafe {
            copy_slice(context, through, from.slice(slice), extent);
            copy_slice(context, to.slice(slice), through, extent);
        }
    }
}

/// # Safety
/// All is of one device, the texture has that extent at its place, and the rows cover it.
pub(super) unsafe fn update(
    context: Ref<'_, DeviceContext>,
    scratch: &dyn Scratch,
    to: Place<'_>,
    extent: Extent,
    rows: Rows<'_>,
) -> Result<(), Fault> {
    let through = slice_like(scratch, &Shape::of(to.resource), extent)?;
    scratch.count_calls(2 * extent.depth)?;
    for slice in 0..extent.depth {
        let data = &rows.data[slice as usize * rows.depth_pitch as usize..];
        // SAFETY: the caller promises it, and our texture has the size of one slice.
        unsafe {
            context.update_subresource(
                through.get().as_raw(),
                0,
                null(),
                data.as_ptr(),
                rows.row_pitch,
                0,
            );
            copy_slice(context, to.slice(slice), Place::start_of(&through), extent);
        }
    }
    Ok(())
}

/// Copies the box out, draws the new luma over it, and copies it back.
///
/// # Safety
/// All is of one device, the texture is planar and has that extent at its place, and the rows cover
/// its luma.
pub(super) unsafe fn update_luma(
    context: Ref<'_, DeviceContext>,
    scratch: &dyn Scratch,
    to: Place<'_>,
    extent: Extent,
    rows: Rows<'_>,
) -> Result<(), Fault> {
    let luma = scratch.texture(&describe(
        extent,
        Format::R8_UNORM,
        BindFlags::SHADER_RESOURCE,
    ))?;
    let planes = scratch.texture(&describe(
        extent,
        Shape::of(to.resource).format,
        BindFlags::RENDER_TARGET,
    ))?;
    scratch.count_calls(CALLS_IN_A_DRAW)?;
    // SAFETY: the caller promises it, and our textures have that extent.
    unsafe {
        let draw = record_draw(planes.get(), luma.get(), extent)
            .map_err(|_| Fault::Unmet("the GPU draws to luma"))?;
        context.update_subresource(
            luma.get().as_raw(),
            0,
            null(),
            rows.data.as_ptr(),
            rows.row_pitch,
            0,
        );
        copy_slice(context, Place::start_of(&planes), to, extent);
        context.execute_command_list(draw.get().as_raw(), Bool::TRUE);
        copy_slice(context, to, Place::start_of(&planes), extent);
    }
    Ok(())
}

/// A list that copies `luma` to the first plane of `planes`. Unlike direct calls, it leaves the
/// guest's state alone.
///
/// # Safety
/// Both are of one device, and have that extent.
unsafe fn record_draw(
    planes: Ref<'_, Texture2D>,
    luma: Ref<'_, Texture2D>,
    extent: Extent,
) -> Result<Com<CommandList>, HResult> {
    let first_plane = RenderTargetViewDesc {
        format: Format::R8_UNORM,
        view_dimension: RtvDimension::TEXTURE2D,
        ..Default::default()
    };
    let viewport = Viewport {
        width: extent.width as f32,
        height: extent.height as f32,
        max_depth: 1.0,
        ..Viewport::default()
    };
    // SAFETY: the descriptions and shaders are valid, and each creation stores the interface that
    // it names.
    unsafe {
        let device = Com::<interfaces::Device>::get_with(|found| planes.get_device(found))?;
        let device = device.get();
        let vertex = Com::<VertexShader>::receive(|made| {
            device.create_vertex_shader(COVER.as_ptr(), COVER.len() as u64, null_mut(), made)
        })?;
        let pixel = Com::<PixelShader>::receive(|made| {
            device.create_pixel_shader(COPY.as_ptr(), COPY.len() as u64, null_mut(), made)
        })?;
        let source = Com::<ShaderResourceView>::receive(|made| {
            device.create_shader_resource_view(luma.as_raw(), null(), made)
        })?;
        let target = Com::<RenderTargetView>::receive(|made| {
            device.create_render_target_view(planes.as_raw(), &first_plane, made)
        })?;
        let deferred =
            Com::<DeviceContext>::receive(|made| device.create_deferred_context(0, made))?;
        let context = deferred.get();
        context.vs_set_shader(vertex.get().as_raw(), null(), 0);
        context.ps_set_shader(pixel.get().as_raw(), null(), 0);
        context.ps_set_shader_resources(0, 1, &source.get().as_raw());
        context.om_set_render_targets(1, &target.get().as_raw(), null_mut());
        context.rs_set_viewports(1, &viewport);
        context.ia_set_primitive_topology(PrimitiveTopology::TRIANGLELIST);
        context.draw(3, 0);
        Com::receive(|made| context.finish_command_list(Bool::FALSE, made))
    }
}
