//! Creates a shader of any stage, and runs it between sound ones.

use despina_driver::neptune::{Device, texture_desc};
use despina_test_image::Pipeline;
use despina_test_support::{Canvas, TestGuest, shaders};
use despina_wire::neptune::calls::{device, device_context as context};
use despina_wire::neptune::interfaces::{Device5, Unknown};
use despina_wire::neptune::types::{
    BindFlags, Format, PrimitiveTopology, SoDeclarationEntry, Usage,
};
use despina_wire::neptune::{Blob, Call, HResult, Id, Is, ObjectId};

use super::mutant::Stage;

const TABLE: &[u8] = include_bytes!("../../shaders/varied.table_vs.dxbc");

pub(super) struct ShaderRunner {
    pub(super) canvas: Canvas,
    /// In the order of [`Stage`]: what stands in each while another is tried.
    neighbours: [ObjectId; 6],
}

fn ask<'a, C: Call<'a, Reply = HResult>>(device: &mut Device, call: C) -> HResult
where
    Device5: Is<C::Target>,
{
    device.ring.ask(device.id, &call).unwrap()
}

/// With entries, a geometry shader has stream output.
pub(crate) fn create(
    device: &mut Device,
    stage: Stage,
    code: &[u8],
    entries: &[SoDeclarationEntry<'_>],
) -> Result<ObjectId, HResult> {
    let id = device.process().new_id::<Unknown>().erase();
    let shader_bytecode = Blob(code);
    let bytecode_length = code.len() as u64;
    let class_linkage = Id::NULL;
    macro_rules! create {
            ($call:ident, $field:ident $(, $more:ident: $value:expr)*) => {
                ask(device, device::$call {
                    shader_bytecode, bytecode_length, class_linkage, $field: Id::new(id), $($more: $value),*
                })
            };
        }
    let result = match stage {
        Stage::Pixel => create!(CreatePixelShader, pixel_shader),
        Stage::Vertex => create!(CreateVertexShader, vertex_shader),
        Stage::Geometry if entries.is_empty() => create!(CreateGeometryShader, geometry_shader),
        Stage::Geometry => create!(
            CreateGeometryShaderWithStreamOutput, geometry_shader, so_declaration: entries.to_vec(),
            num_entries: entries.len().try_into().unwrap(), buffer_strides: &[], num_strides: 0,
            rasterized_stream: u32::MAX
        ),
        Stage::Hull => create!(CreateHullShader, hull_shader),
        Stage::Domain => create!(CreateDomainShader, domain_shader),
        Stage::Compute => create!(CreateComputeShader, compute_shader),
    };
    result.check().map(|()| id)
}

/// They are in the order of [`Stage`].
pub(crate) fn bind(
    device: &mut Device,
    [pixel, vertex, geometry, hull, domain, compute]: [ObjectId; 6],
) {
    device
        .run(&context::VSSetShader {
            vertex_shader: Id::new(vertex),
            ..Default::default()
        })
        .unwrap();
    device
        .run(&context::HSSetShader {
            hull_shader: Id::new(hull),
            ..Default::default()
        })
        .unwrap();
    device
        .run(&context::DSSetShader {
            domain_shader: Id::new(domain),
            ..Default::default()
        })
        .unwrap();
    device
        .run(&context::GSSetShader {
            shader: Id::new(geometry),
            ..Default::default()
        })
        .unwrap();
    device
        .run(&context::PSSetShader {
            pixel_shader: Id::new(pixel),
            ..Default::default()
        })
        .unwrap();
    device
        .run(&context::CSSetShader {
            compute_shader: Id::new(compute),
            ..Default::default()
        })
        .unwrap();
}

impl ShaderRunner {
    pub(super) fn new(guest: &TestGuest) -> Self {
        let mut runner = Self {
            canvas: Canvas::new(guest),
            neighbours: [ObjectId::NULL; 6],
        };
        for (stage, code) in [
            (Stage::Vertex, TABLE),
            (Stage::Hull, shaders::GRID_HULL),
            (Stage::Domain, shaders::GRID_DOMAIN),
            (Stage::Pixel, shaders::COLOUR),
        ] {
            runner.neighbours[stage as usize] =
                create(&mut runner.canvas.device, stage, code, &[]).unwrap();
        }
        let device = &mut runner.canvas.device;
        let picture = device
            .texture(&texture_desc(
                4,
                4,
                Format::R8G8B8A8_UNORM,
                BindFlags::SHADER_RESOURCE,
            ))
            .unwrap();
        let view = device.shader_view(picture).unwrap();
        device.bind_picture(view).unwrap();
        let buffer = device
            .buffer(BindFlags::STREAM_OUTPUT, Usage::DEFAULT, &[0; 1024])
            .unwrap();
        device
            .run(&context::SOSetTargets {
                num_buffers: 1,
                so_targets: &[buffer],
                offsets: &[0],
            })
            .unwrap();
        runner
    }

    /// Returns once the GPU has run it over `count` primitives or groups. With none, it is still
    /// compiled.
    pub(super) fn run(&mut self, stage: Stage, shader: ObjectId, count: u32) {
        let tessellates = matches!(stage, Stage::Hull | Stage::Domain);
        let mut shaders = self.neighbours;
        shaders[stage as usize] = shader;
        let [pixel, vertex, geometry, hull, domain, compute] = shaders;
        let [hull, domain] = if tessellates {
            [hull, domain]
        } else {
            [ObjectId::NULL; 2]
        };
        let topology = if tessellates {
            PrimitiveTopology::PATCHLIST_1
        } else {
            PrimitiveTopology::TRIANGLELIST
        };

        let device = &mut self.canvas.device;
        bind(device, [pixel, vertex, geometry, hull, domain, compute]);
        device
            .run(&context::IASetPrimitiveTopology { topology })
            .unwrap();
        if stage == Stage::Compute {
            device
                .run(&context::Dispatch {
                    thread_group_count_x: count,
                    thread_group_count_y: 1,
                    thread_group_count_z: 1,
                })
                .unwrap();
        } else {
            device
                .run(&context::Draw {
                    vertex_count: 3 * count,
                    start_vertex_location: 0,
                })
                .unwrap();
        }
        self.canvas.pixels();
    }
}
