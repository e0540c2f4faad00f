//! A frame of 5,000 draws, with as many changes of each kind of state as upstream's `drawcalls`
//! scene has.
//!
//! Each draw fills one cell of a grid, with a colour that depends on its constants, mesh, shaders,
//! textures and blend.

use std::array;

use anyhow::{Result, ensure};
use despina_driver::neptune::texture_desc;
use despina_test_image::Pixels;
use despina_test_image::script::{CONTEXT, DEVICE, TARGET};
use despina_test_support::to_words;
use despina_wire::neptune::calls::{device, device_context as context};
use despina_wire::neptune::interfaces::{Buffer, ShaderResourceView};
use despina_wire::neptune::transport::Update;
use despina_wire::neptune::types::*;
use despina_wire::neptune::{
    Blob, Bool, Call, CommandType, Header, Id, ObjectId, Omissible, encode_command,
};
use zerocopy::IntoBytes;

pub(crate) const DRAWS: u16 = 5000;
pub(super) const SIZE: [u32; 2] = [COLUMNS as u32 * CELL, (DRAWS / COLUMNS) as u32 * CELL];
const COLUMNS: u16 = 100;
const CELL: u32 = 4;
pub(super) const MESHES: u16 = 64;
pub(super) const TEXTURES: u16 = 128;
pub(super) const BACKGROUND: [f32; 4] = [0.1, 0.05, 0.15, 1.0];

pub(super) const VERTEX_SHADERS: [&[u8]; 2] = [
    include_bytes!("../../shaders/cells.plain_vs.dxbc"),
    include_bytes!("../../shaders/cells.swapped_vs.dxbc"),
];
pub(super) const PIXEL_SHADERS: [&[u8]; 4] = [
    include_bytes!("../../shaders/cells.flat_ps.dxbc"),
    include_bytes!("../../shaders/cells.base_ps.dxbc"),
    include_bytes!("../../shaders/cells.both_ps.dxbc"),
    include_bytes!("../../shaders/cells.mean_ps.dxbc"),
];

/// Which of each kind of object a draw uses.
#[derive(Clone, Copy)]
pub(super) struct Choices {
    pub(super) pass: u16,
    pub(super) geometry: u16,
    pub(super) material: u16,
    pub(super) textures: [u16; 2],
    pub(super) mesh: u16,
    pub(super) constants: u16,
}

impl Choices {
    pub(super) fn of(draw: u16) -> Self {
        Self {
            pass: draw / 250 % 2,
            geometry: draw / 100 % 2,
            material: draw / 20 % 4,
            textures: [draw / 2 * 7 % TEXTURES, draw / 2 * 13 % TEXTURES],
            mesh: draw * 2 / 5 * 11 % MESHES,
            constants: draw / 4 % 16,
        }
    }
}

fn tint(draw: u16) -> [f32; 3] {
    [3, 5, 11].map(|step| 0.4 + f32::from(draw * step % 64) / 128.0)
}

fn shade(mesh: u16) -> f32 {
    1.0 - f32::from(mesh) / 160.0
}

pub(super) fn texel(texture: u16) -> [u8; 3] {
    [1, 3, 9].map(|step| 255 - (texture * step % 128).to_le_bytes()[0])
}

/// The constant buffer of a draw.
pub(super) fn constants(draw: u16) -> [[f32; 4]; 4] {
    let [half_width, half_height] = [COLUMNS, DRAWS / COLUMNS].map(|cells| 1.0 / f32::from(cells));
    let [x, y] = [draw % COLUMNS, draw / COLUMNS].map(|cell| f32::from(2 * cell + 1));
    let area = [
        x * half_width - 1.0,
        1.0 - y * half_height,
        half_width,
        half_height,
    ];
    let [red, green, blue] = tint(draw);
    [area, [red, green, blue, 1.0], [1.0; 4], [0.0; 4]]
}

/// The position and the shade of each of a mesh's corners.
pub(super) fn corners(mesh: u16) -> [[[f32; 2]; 2]; 4] {
    [[-1.0, 1.0], [1.0, 1.0], [1.0, -1.0], [-1.0, -1.0]].map(|corner| [corner, [shade(mesh), 0.0]])
}

pub(super) fn input_elements() -> Vec<InputElementDesc<'static>> {
    let element = |(name, aligned_byte_offset): (&'static str, u32)| InputElementDesc {
        semantic_name: name.into(),
        format: Format::R32G32_FLOAT,
        aligned_byte_offset,
        ..Default::default()
    };
    [("POSITION", 0), ("TEXCOORD", 8)].map(element).into()
}

fn colour(draw: u16) -> [f32; 3] {
    let chosen = Choices::of(draw);
    let tint = tint(draw);
    array::from_fn(|channel| {
        let lit = tint[if chosen.geometry == 0 {
            channel
        } else {
            2 - channel
        }] * shade(chosen.mesh);
        let [base, detail] = chosen
            .textures
            .map(|texture| f32::from(texel(texture)[channel]) / 255.0);
        let shaded = [lit, lit * base, lit * base * detail, (lit + detail) / 2.0]
            [usize::from(chosen.material)];
        (shaded + BACKGROUND[channel] * f32::from(chosen.pass)).min(1.0)
    })
}

/// Checks the cell of every draw.
pub(super) fn check(picture: Pixels<'_>) -> Result<()> {
    ensure!(
        [picture.width, picture.height] == SIZE,
        "the picture has the wrong size"
    );
    for draw in 0..DRAWS {
        let [x, y] = [draw % COLUMNS, draw / COLUMNS].map(|cell| u32::from(cell) * CELL + 1);
        let found = picture.rgb(x, y);
        let expected = colour(draw).map(|level| level * 255.0);
        let is_close = found
            .iter()
            .zip(expected)
            .all(|(&found, expected)| (f32::from(found) - expected).abs() < 1.6);
        ensure!(
            is_close,
            "draw {draw} left {found:?}, and not {expected:.0?}"
        );
    }
    Ok(())
}

/// Commands, for the objects that a script finds made.
pub(crate) struct Scene {
    pub(crate) set_up: Vec<u32>,
    pub(crate) frame: Vec<u32>,
}

impl Scene {
    pub(crate) fn new(has_dynamic_constants: bool) -> Self {
        let mut set_up = Stream::default();
        let mut frame = Stream::default();
        let usage = if has_dynamic_constants {
            Usage::DYNAMIC
        } else {
            Usage::DEFAULT
        };
        let objects = Objects::create(&mut set_up, usage);
        objects.begin(&mut frame);
        for draw in 0..DRAWS {
            objects.draw(&mut frame, draw);
        }
        Self {
            set_up: to_words(&set_up.bytes),
            frame: to_words(&frame.bytes),
        }
    }
}

#[derive(Default)]
pub(crate) struct Stream {
    pub(crate) bytes: Vec<u8>,
    created: u64,
}

impl Stream {
    pub(super) fn call<'a, C: Call<'a>>(&mut self, object: ObjectId, call: &C) {
        let header = Header {
            kind: C::TYPE,
            object,
            ..Header::default()
        };
        encode_command(&mut self.bytes, header, |bytes| call.encode(bytes));
    }

    pub(crate) fn run<'a>(&mut self, call: impl Call<'a>) {
        self.call(CONTEXT, &call);
    }

    fn create<'a, C: Call<'a>, I>(&mut self, call: impl FnOnce(Id<I>) -> C) -> Id<I> {
        self.created += 1;
        let id = Id::new(ObjectId(TARGET.erase().0 + self.created));
        self.call(DEVICE, &call(id));
        id
    }

    pub(super) fn update(&mut self, object: ObjectId, row_pitch: u32, data: &[u8]) {
        let update = Update {
            row_pitch,
            byte_size: data.len().try_into().unwrap_or(0),
            ..Update::default()
        };
        let header = Header {
            kind: CommandType::UPDATE,
            object,
            ..Header::default()
        };
        encode_command(&mut self.bytes, header, |bytes| {
            bytes.extend([update.as_bytes(), data].concat())
        });
    }

    fn buffer(&mut self, bind_flags: BindFlags, usage: Usage, data: &[u8]) -> Id<Buffer> {
        let cpu_access_flags = if usage == Usage::DYNAMIC {
            CpuAccess::WRITE
        } else {
            CpuAccess::empty()
        };
        let byte_width = data.len().try_into().unwrap_or(0);
        let desc = Some(BufferDesc {
            byte_width,
            usage,
            bind_flags,
            cpu_access_flags,
            ..BufferDesc::default()
        });
        let buffer = self.create(|buffer| device::CreateBuffer {
            desc,
            buffer,
            ..Default::default()
        });
        self.update(buffer.erase(), 0, data);
        buffer
    }

    fn picture(&mut self, [red, green, blue]: [u8; 3]) -> Id<ShaderResourceView> {
        let desc = Some(texture_desc(
            4,
            4,
            Format::R8G8B8A8_UNORM,
            BindFlags::SHADER_RESOURCE,
        ));
        let texture = self.create(|texture| device::CreateTexture2D {
            desc,
            texture,
            ..Default::default()
        });
        self.update(texture.erase(), 16, &[red, green, blue, 255].repeat(16));
        self.create(|view| device::CreateShaderResourceView {
            resource: texture.upcast(),
            desc: None,
            view,
        })
    }
}

/// The objects, as the calls that bind them.
struct Objects {
    clearing: Stream,
    passes: Vec<Stream>,
    geometries: Vec<Stream>,
    materials: Vec<Stream>,
    meshes: Vec<Stream>,
    pictures: Vec<Id<ShaderResourceView>>,
    constants: Vec<Id<Buffer>>,
}

impl Objects {
    fn create(set_up: &mut Stream, usage: Usage) -> Self {
        Self {
            clearing: clearing(set_up),
            passes: [Blend::ZERO, Blend::ONE]
                .map(|blend| pass(set_up, blend))
                .into(),
            geometries: VERTEX_SHADERS.map(|code| geometry(set_up, code)).into(),
            materials: (0..)
                .zip(PIXEL_SHADERS)
                .map(|(index, code)| material(set_up, index, code))
                .collect(),
            meshes: (0..MESHES).map(|index| mesh(set_up, index)).collect(),
            pictures: (0..TEXTURES)
                .map(|texture| set_up.picture(texel(texture)))
                .collect(),
            constants: (0..16)
                .map(|_| set_up.buffer(BindFlags::CONSTANT_BUFFER, usage, &[0; 64]))
                .collect(),
        }
    }

    fn begin(&self, frame: &mut Stream) {
        frame.bytes.extend(&self.clearing.bytes);
    }

    fn draw(&self, frame: &mut Stream, draw: u16) {
        let now = Choices::of(draw);
        let before = draw.checked_sub(1).map(Choices::of);
        let changes =
            |choice: fn(Choices) -> u16| before.is_none_or(|before| choice(before) != choice(now));
        let mut bind = |kinds: &[Stream], choice: fn(Choices) -> u16| {
            frame.bytes.extend(
                kinds[usize::from(choice(now))]
                    .bytes
                    .iter()
                    .filter(|_| changes(choice)),
            );
        };
        bind(&self.passes, |chosen| chosen.pass);
        bind(&self.geometries, |chosen| chosen.geometry);
        bind(&self.materials, |chosen| chosen.material);
        bind(&self.meshes, |chosen| chosen.mesh);
        if changes(|chosen| chosen.textures[0]) {
            let shader_resource_views = &now
                .textures
                .map(|texture| self.pictures[usize::from(texture)]);
            frame.run(context::PSSetShaderResources {
                start_slot: 0,
                num_views: 2,
                shader_resource_views,
            });
        }
        let buffer = self.constants[usize::from(now.constants)];
        if changes(|chosen| chosen.constants) {
            frame.run(context::VSSetConstantBuffers {
                start_slot: 1,
                num_buffers: 1,
                constant_buffers: &[buffer],
            });
        }

        frame.update(buffer.erase(), 0, constants(draw).as_bytes());

        if draw % 10 == 9 {
            let index_count_per_instance = 6;
            let instance_count = 1;
            frame.run(context::DrawIndexedInstanced {
                index_count_per_instance,
                instance_count,
                ..Default::default()
            });
        } else {
            frame.run(context::DrawIndexed {
                index_count: 6,
                ..Default::default()
            });
        }
    }
}

fn clearing(set_up: &mut Stream) -> Stream {
    let desc = Some(texture_desc(
        SIZE[0],
        SIZE[1],
        Format::D32_FLOAT,
        BindFlags::DEPTH_STENCIL,
    ));
    let resource = set_up
        .create(|texture| device::CreateTexture2D {
            desc,
            texture,
            ..Default::default()
        })
        .upcast();
    let depth_stencil_view = set_up.create(|view| device::CreateDepthStencilView {
        resource,
        desc: None,
        view,
    });
    let view = set_up.create(|view| device::CreateRenderTargetView {
        resource: TARGET.upcast(),
        desc: None,
        view,
    });
    let viewport = Viewport {
        width: SIZE[0] as f32,
        height: SIZE[1] as f32,
        max_depth: 1.0,
        ..Viewport::default()
    };

    let mut calls = Stream::default();
    calls.run(context::ClearRenderTargetView {
        render_target_view: view,
        color_rgba: BACKGROUND,
    });
    calls.run(context::ClearDepthStencilView {
        depth_stencil_view,
        clear_flags: 1,
        depth: 1.0,
        stencil: 0,
    });
    calls.run(context::OMSetRenderTargets {
        num_views: 1,
        render_target_views: &[view],
        depth_stencil_view,
    });
    calls.run(context::RSSetViewports {
        num_viewports: 1,
        viewports: &[viewport],
    });
    calls.run(context::IASetPrimitiveTopology {
        topology: PrimitiveTopology::TRIANGLELIST,
    });
    calls
}

/// An opaque pass, or one that adds to the background.
fn pass(set_up: &mut Stream, dest_blend: Blend) -> Stream {
    let adds = dest_blend == Blend::ONE;
    let target = RenderTargetBlendDesc {
        blend_enable: Bool(adds.into()),
        src_blend: Blend::ONE,
        dest_blend,
        blend_op: BlendOp::ADD,
        src_blend_alpha: Blend::ONE,
        dest_blend_alpha: Blend::ZERO,
        blend_op_alpha: BlendOp::ADD,
        render_target_write_mask: 0xf,
    };
    let blend_state_desc = Some(BlendDesc {
        render_target: [target; 8],
        ..BlendDesc::default()
    });
    let depth_stencil_desc = Some(DepthStencilDesc {
        depth_enable: Bool::TRUE,
        depth_write_mask: if adds {
            DepthWriteMask::ZERO
        } else {
            DepthWriteMask::ALL
        },
        depth_func: ComparisonFunc::LESS,
        ..DepthStencilDesc::default()
    });
    let cull_mode = if adds { CullMode::NONE } else { CullMode::BACK };
    let rasterizer_desc = Some(RasterizerDesc {
        fill_mode: FillMode::SOLID,
        cull_mode,
        ..RasterizerDesc::default()
    });

    let mut calls = Stream::default();
    let blend_state = set_up.create(|blend_state| device::CreateBlendState {
        blend_state_desc,
        blend_state,
    });
    calls.run(context::OMSetBlendState {
        blend_state,
        blend_factor: Omissible(Some([1.0; 4])),
        sample_mask: !0,
    });
    let depth_stencil_state =
        set_up.create(|depth_stencil_state| device::CreateDepthStencilState {
            depth_stencil_desc,
            depth_stencil_state,
        });
    calls.run(context::OMSetDepthStencilState {
        depth_stencil_state,
        stencil_ref: 0,
    });
    let rasterizer_state = set_up.create(|rasterizer_state| device::CreateRasterizerState {
        rasterizer_desc,
        rasterizer_state,
    });
    calls.run(context::RSSetState { rasterizer_state });
    calls
}

fn geometry(set_up: &mut Stream, code: &'static [u8]) -> Stream {
    let shader_bytecode = Blob(code);
    let bytecode_length = code.len() as u64;
    let class_linkage = Id::NULL;
    let vertex_shader = set_up.create(|vertex_shader| device::CreateVertexShader {
        shader_bytecode,
        bytecode_length,
        class_linkage,
        vertex_shader,
    });
    let input_layout = set_up.create(|input_layout| device::CreateInputLayout {
        input_element_descs: input_elements(),
        num_elements: 2,
        shader_bytecode_with_input_signature: shader_bytecode,
        bytecode_length,
        input_layout,
    });
    let mut calls = Stream::default();
    calls.run(context::IASetInputLayout { input_layout });
    calls.run(context::VSSetShader {
        vertex_shader,
        ..Default::default()
    });
    calls
}

fn material(set_up: &mut Stream, index: u32, code: &'static [u8]) -> Stream {
    let shader_bytecode = Blob(code);
    let bytecode_length = code.len() as u64;
    let class_linkage = Id::NULL;
    let pixel_shader = set_up.create(|pixel_shader| device::CreatePixelShader {
        shader_bytecode,
        bytecode_length,
        class_linkage,
        pixel_shader,
    });
    let sampler_desc = Some(SamplerDesc {
        filter: if index < 2 {
            Filter::MIN_MAG_MIP_POINT
        } else {
            Filter::MIN_MAG_MIP_LINEAR
        },
        address_u: if index.is_multiple_of(2) {
            TextureAddressMode::WRAP
        } else {
            TextureAddressMode::CLAMP
        },
        address_v: TextureAddressMode::WRAP,
        address_w: TextureAddressMode::WRAP,
        comparison_func: ComparisonFunc::NEVER,
        ..SamplerDesc::default()
    });
    let sampler = set_up.create(|sampler_state| device::CreateSamplerState {
        sampler_desc,
        sampler_state,
    });
    let mut calls = Stream::default();
    calls.run(context::PSSetShader {
        pixel_shader,
        ..Default::default()
    });
    calls.run(context::PSSetSamplers {
        start_slot: 0,
        num_samplers: 1,
        samplers: &[sampler],
    });
    calls
}

fn mesh(set_up: &mut Stream, index: u16) -> Stream {
    let corners = corners(index);
    let vertex_buffers =
        &[set_up.buffer(BindFlags::VERTEX_BUFFER, Usage::DEFAULT, corners.as_bytes())];
    let index_buffer = set_up.buffer(
        BindFlags::INDEX_BUFFER,
        Usage::DEFAULT,
        [0_u16, 1, 2, 0, 2, 3].as_bytes(),
    );
    let mut calls = Stream::default();
    let strides = &[16];
    let offsets = &[0];
    calls.run(context::IASetVertexBuffers {
        start_slot: 0,
        num_buffers: 1,
        vertex_buffers,
        strides,
        offsets,
    });
    calls.run(context::IASetIndexBuffer {
        index_buffer,
        format: Format::R16_UINT,
        offset: 0,
    });
    calls
}
