//! The cubes scene: lit, textured, depth-tested boxes.
//!
//! This file draws `world` with Direct3D, and `reference` checks the picture without it.

mod reference;
mod world;

use alloc::rc::Rc;
use alloc::vec::Vec;

use despina_driver::kernel::Adapter;
use despina_driver::neptune::{Device, Process, texture_desc};
use despina_wire::neptune::calls::{device, device_context as context};
use despina_wire::neptune::interfaces::{Buffer, DepthStencilView, Texture2D};
use despina_wire::neptune::types::{
    BindFlags, ComparisonFunc, Filter, Format, InputElementDesc, MiscFlags, PrimitiveTopology,
    SamplerDesc, Texture2dDesc, TextureAddressMode, Usage,
};
use despina_wire::neptune::{Blob, Id};
pub use reference::check;
use zerocopy::{Immutable, IntoBytes};

use self::world::{Solid, Vector, inverse, minus, rotate};
use crate::pipeline::Pipeline;
use crate::{Failure, Message, Pixels, Sabotage, checksum};

const VERTEX_SHADER: &[u8] = include_bytes!("../../shaders/cubes.box_vs.dxbc");
const PIXEL_SHADER: &[u8] = include_bytes!("../../shaders/cubes.box_ps.dxbc");
const SIZE: [u32; 2] = [960, 600];
const INDICES_PER_BOX: u32 = 36;
const VERTEX_SIZE: u32 = 24;
const NORMAL_OFFSET: u32 = 12;
const D3D11_CLEAR_DEPTH: u32 = 1;
/// No event is armed on this timeline, so a fence on it never retires.
const UNARMED_TIMELINE: u8 = 63;

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct Vertex {
    position: Vector,
    normal: Vector,
}

/// The constant buffer of `cubes.hlsl`.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct Constants {
    to_clip: [[f32; 4]; 4],
    to_world: [[f32; 4]; 3],
    half_size: [f32; 4],
    tint: [f32; 4],
    /// The direction of the light, and the ambient brightness.
    light: [f32; 4],
    /// The colour of the fog, and one over the depth at which it hides everything.
    fog: [f32; 4],
}

/// Draws one frame, shows it and checks it. Returns the message that says that it passed.
pub(crate) fn run(
    adapter: &Rc<Adapter>,
    sabotage: Sabotage,
    tell: &mut dyn FnMut(Message<'_>),
) -> Result<Message<'static>, Failure> {
    let mut device = Device::new(&Process::start(adapter)?)?;
    tell(Message::Progress("Direct3D 11 has started"));
    if sabotage == Sabotage::Hang {
        let fence = device.process().transport.submit(UNARMED_TIMELINE, &[])?;
        adapter.wait(fence)?;
    }

    let [width, height] = SIZE;
    let desc = texture_desc(
        width,
        height,
        Format::B8G8R8A8_UNORM,
        BindFlags::RENDER_TARGET,
    );
    let desc = Texture2dDesc {
        misc_flags: MiscFlags::LINEAR_EXPORT,
        ..desc
    };
    let primary = device.shared_texture(&desc)?;
    let mut cubes = Cubes::new(&mut device, SIZE)?;
    if sabotage == Sabotage::SkipDepthTest {
        cubes.depth = Id::NULL;
    }
    cubes.draw(&mut device, primary.id)?;
    device.finish_frame()?;
    tell(Message::Progress("the frame is drawn"));

    let shown = if sabotage == Sabotage::ShowAnotherTexture {
        device.shared_texture(&desc)?
    } else {
        primary
    };
    let flip = adapter.flip(&shown.as_allocation())?;
    adapter.wait(flip)?.check()?;

    let (_, bytes) = device.read_texture(primary.id)?;
    let pixels = Pixels {
        width,
        height,
        bytes: &bytes,
    };
    check(pixels)?;
    Ok(Message::Passed {
        checksum: checksum(pixels),
    })
}

/// Draws the scene, on a device that draws nothing else.
pub(crate) struct Cubes {
    size: [u32; 2],
    constants: Id<Buffer>,
    depth: Id<DepthStencilView>,
}

impl Cubes {
    pub(crate) fn new(device: &mut Device, size: [u32; 2]) -> despina_driver::Result<Self> {
        bind_mesh(device)?;
        bind_tiles(device)?;

        let vertex_shader = device.vertex_shader(VERTEX_SHADER)?;
        let pixel_shader = device.pixel_shader(PIXEL_SHADER)?;
        device.run(&context::VSSetShader {
            vertex_shader,
            ..Default::default()
        })?;
        device.run(&context::PSSetShader {
            pixel_shader,
            ..Default::default()
        })?;

        let [width, height] = size;
        let desc = texture_desc(width, height, Format::D32_FLOAT, BindFlags::DEPTH_STENCIL);
        let resource = device.texture(&desc)?.upcast();
        let depth = device.create(|view| device::CreateDepthStencilView {
            resource,
            desc: None,
            view,
        })?;
        Ok(Self {
            size,
            constants: device.bound_constants(size_of::<Constants>())?,
            depth,
        })
    }

    pub(crate) fn draw(
        &self,
        device: &mut Device,
        texture: Id<Texture2D>,
    ) -> despina_driver::Result<()> {
        let render_target_view = device.target(texture, self.size, self.depth)?;
        device.run(&context::ClearRenderTargetView {
            render_target_view,
            color_rgba: with_w(world::FOG, 1.0),
        })?;
        if !self.depth.is_null() {
            device.run(&context::ClearDepthStencilView {
                depth_stencil_view: self.depth,
                clear_flags: D3D11_CLEAR_DEPTH,
                depth: 1.0,
                stencil: 0,
            })?;
        }
        for solid in &world::SOLIDS {
            device.write_discarding(self.constants, self.constants_for(solid).as_bytes())?;
            device.run(&context::DrawIndexed {
                index_count: INDICES_PER_BOX,
                ..Default::default()
            })?;
        }
        device.release(render_target_view)
    }

    fn constants_for(&self, solid: &Solid) -> Constants {
        let to_eye = inverse(&world::EYE_TO_WORLD);
        let to_local = inverse(&solid.to_world);
        let centre = rotate(&to_eye, minus(solid.centre, world::EYE));
        // Each row takes a point of the box to one of its coordinates as the eye sees it.
        let eye_row = |axis: usize| with_w(rotate(&to_local, to_eye[axis]), centre[axis]);
        let scaled = |row: [f32; 4], factor: f32| row.map(|value| value * factor);

        // A perspective projection, with depths from 0 at the near plane to 1 at the far one.
        let [width, height] = self.size;
        let depth_scale = world::FAR / (world::FAR - world::NEAR);
        let x = scaled(eye_row(0), world::ZOOM * height as f32 / width as f32);
        let y = scaled(eye_row(1), world::ZOOM);
        let w = eye_row(2);
        let mut z = scaled(w, depth_scale);
        z[3] -= world::NEAR * depth_scale;

        Constants {
            to_clip: [x, y, z, w],
            to_world: solid.to_world.map(|row| with_w(row, 0.0)),
            half_size: with_w(solid.half_size, 0.0),
            tint: with_w(solid.tint, 1.0),
            light: with_w(world::TOWARDS_LIGHT, world::AMBIENT),
            fog: with_w(world::FOG, 1.0 / world::FOG_DEPTH),
        }
    }
}

fn with_w([x, y, z]: Vector, w: f32) -> [f32; 4] {
    [x, y, z, w]
}

/// Makes the corners of a box from -1 to 1, with each face clockwise as seen from outside.
fn box_vertices() -> Vec<Vertex> {
    let mut vertices = Vec::new();
    for axis in 0..3 {
        for side in [1.0, -1.0] {
            for (u, v) in [(-1.0, -1.0), (1.0, -1.0), (1.0, 1.0), (-1.0, 1.0)] {
                let mut position = [side, u * side, v];
                let mut normal = [side, 0.0, 0.0];
                position.rotate_right(axis);
                normal.rotate_right(axis);
                vertices.push(Vertex { position, normal });
            }
        }
    }
    vertices
}

/// Sets up the input assembler to draw a box.
fn bind_mesh(device: &mut Device) -> despina_driver::Result<()> {
    let vertices = box_vertices();
    let indices: Vec<u16> = (0..6)
        .flat_map(|face| [0, 1, 2, 0, 2, 3].map(|corner| 4 * face + corner))
        .collect();
    let vertex_buffers = &[device.buffer(
        BindFlags::VERTEX_BUFFER,
        Usage::IMMUTABLE,
        vertices.as_bytes(),
    )?];
    let index_buffer = device.buffer(
        BindFlags::INDEX_BUFFER,
        Usage::IMMUTABLE,
        indices.as_bytes(),
    )?;
    device.run(&context::IASetVertexBuffers {
        start_slot: 0,
        num_buffers: 1,
        vertex_buffers,
        strides: &[VERTEX_SIZE],
        offsets: &[0],
    })?;
    device.run(&context::IASetIndexBuffer {
        index_buffer,
        format: Format::R16_UINT,
        offset: 0,
    })?;
    device.run(&context::IASetPrimitiveTopology {
        topology: PrimitiveTopology::TRIANGLELIST,
    })?;

    let element = |name: &'static str, aligned_byte_offset| InputElementDesc {
        semantic_name: name.into(),
        format: Format::R32G32B32_FLOAT,
        aligned_byte_offset,
        ..Default::default()
    };
    let input_layout = device.create(|input_layout| device::CreateInputLayout {
        input_element_descs: [element("POSITION", 0), element("NORMAL", NORMAL_OFFSET)].to_vec(),
        num_elements: 2,
        shader_bytecode_with_input_signature: Blob(VERTEX_SHADER),
        bytecode_length: VERTEX_SHADER.len() as u64,
        input_layout,
    })?;
    device.run(&context::IASetInputLayout { input_layout })
}

/// Gives the pixel shader its texture and its sampler.
fn bind_tiles(device: &mut Device) -> despina_driver::Result<()> {
    let side = world::TEXTURE_SIDE;
    let texels: Vec<u8> = (0..side * side)
        .flat_map(|index| [world::texel(index % side, index / side); 4])
        .collect();
    let desc = texture_desc(
        side,
        side,
        Format::R8G8B8A8_UNORM,
        BindFlags::SHADER_RESOURCE,
    );
    let tiles = device.texture(&Texture2dDesc {
        usage: Usage::IMMUTABLE,
        ..desc
    })?;
    device.update(tiles, None, side * 4, &texels)?;
    let view = device.shader_view(tiles)?;
    device.bind_picture(view)?;

    let wrap = TextureAddressMode::WRAP;
    let sampler_desc = Some(SamplerDesc {
        filter: Filter::MIN_MAG_MIP_LINEAR,
        address_u: wrap,
        address_v: wrap,
        address_w: wrap,
        comparison_func: ComparisonFunc::NEVER,
        ..SamplerDesc::default()
    });
    let sampler = device.create(|sampler_state| device::CreateSamplerState {
        sampler_desc,
        sampler_state,
    })?;
    device.run(&context::PSSetSamplers {
        start_slot: 0,
        num_samplers: 1,
        samplers: &[sampler],
    })
}
