//! Shaders, and the stages beyond vertices and pixels: tessellation, compute and stream output.

use despina_test_support::{Canvas, TestGuest, shaders};
use despina_wire::neptune::calls::{device, device_context as context, device3};
use despina_wire::neptune::types::*;
use despina_wire::neptune::{Blob, Id};
use zerocopy::IntoBytes;

use crate::shorthands::Shorthands;
use crate::{assert_invalid, read_buffer};

#[test]
fn shaders_must_be_whole_and_layouts_sound() {
    let mut device = TestGuest::default().device();
    let whole = shaders::COVER;
    for (code, length) in [
        (&whole[..100], 100),
        (&whole[..100], whole.len()),
        (&[0x44; 200][..], 200),
        (&[][..], 0),
    ] {
        let shader_bytecode = Blob(code);
        let bytecode_length = length as u64;
        let class_linkage = Id::NULL;
        assert_invalid(&mut device, |vertex_shader| device::CreateVertexShader {
            shader_bytecode,
            bytecode_length,
            class_linkage,
            vertex_shader,
        });
    }
    let good = InputElementDesc {
        semantic_name: "POSITION".into(),
        format: Format::R32_FLOAT,
        ..Default::default()
    };
    for (element, num_elements) in [
        (
            InputElementDesc {
                input_slot: 32,
                ..good
            },
            1,
        ),
        (
            InputElementDesc {
                semantic_name: Default::default(),
                ..good
            },
            1,
        ),
        (
            InputElementDesc {
                format: Format(9999),
                ..good
            },
            1,
        ),
        (good, 2),
    ] {
        assert_invalid(&mut device, |input_layout| device::CreateInputLayout {
            input_element_descs: vec![element],
            num_elements,
            shader_bytecode_with_input_signature: Blob(whole),
            bytecode_length: whole.len() as u64,
            input_layout,
        });
    }
}

#[test]
fn tessellation_makes_a_shape_from_one_point() {
    let mut canvas = Canvas::new(&TestGuest::default());
    canvas.clear(0);
    canvas.set_colour(0x00_00ff);
    let device = &mut canvas.device;
    device.use_tessellation();
    let rasterizer_desc = Some(RasterizerDesc2 {
        fill_mode: FillMode::SOLID,
        cull_mode: CullMode::NONE,
        ..Default::default()
    });
    let rasterizer_state = device
        .create(|rasterizer_state| device3::CreateRasterizerState2 {
            rasterizer_desc,
            rasterizer_state,
        })
        .unwrap()
        .upcast();
    device
        .run(&context::RSSetState { rasterizer_state })
        .unwrap();

    device.draw_one_vertex();
    assert_eq!(canvas.pixels(), [[0xff; 8], [0; 8]].concat().repeat(16));
}

#[test]
fn indirect_calls_take_their_arguments_from_the_gpu() {
    let mut canvas = Canvas::new(&TestGuest::default());
    canvas.set_colour(0x65_4321);
    let device = &mut canvas.device;
    let desc = BufferDesc {
        byte_width: 16,
        bind_flags: BindFlags::UNORDERED_ACCESS,
        misc_flags: MiscFlags::DRAWINDIRECT_ARGS,
        ..Default::default()
    };
    let [dispatch, draw] = [desc; 2].map(|desc| device.create_buffer(desc));
    device
        .update(dispatch, None, 0, [1_u32; 4].as_bytes())
        .unwrap();
    let desc = Some(UnorderedAccessViewDesc1 {
        format: Format::R32_UINT,
        view_dimension: UavDimension::BUFFER,
        range: [0, 4, 0, 0],
    });
    let view = device
        .create(|view| device3::CreateUnorderedAccessView1 {
            resource: draw.upcast(),
            desc,
            view,
        })
        .unwrap()
        .upcast();
    device.use_compute_shader(shaders::ARGUMENTS);
    device
        .run(&context::CSSetUnorderedAccessViews {
            num_uavs: 1,
            unordered_access_views: &[view],
            ..Default::default()
        })
        .unwrap();
    device
        .run(&context::DispatchIndirect {
            buffer_for_args: dispatch,
            aligned_byte_offset_for_args: 4,
        })
        .unwrap();
    device
        .run(&context::DrawInstancedIndirect {
            buffer_for_args: draw,
            aligned_byte_offset_for_args: 0,
        })
        .unwrap();
    assert_eq!(canvas.colour(), 0x65_4321);
}

#[test]
fn a_counter_is_set_beside_kept_render_targets_and_copied_out() {
    const KEEP: u32 = u32::MAX;
    const COUNTER: u32 = 4;
    let mut canvas = Canvas::new(&TestGuest::default());
    let device = &mut canvas.device;
    let desc = BufferDesc {
        byte_width: 256,
        bind_flags: BindFlags::UNORDERED_ACCESS,
        misc_flags: MiscFlags::BUFFER_STRUCTURED,
        structure_byte_stride: 8,
        ..Default::default()
    };
    let resource = device.create_buffer(desc).upcast();
    let desc = Some(UnorderedAccessViewDesc {
        format: Format::UNKNOWN,
        view_dimension: UavDimension::BUFFER,
        range: [0, 32, COUNTER],
    });
    let src_view = device
        .create(|view| device::CreateUnorderedAccessView {
            resource,
            desc,
            view,
        })
        .unwrap();
    device
        .run(&context::OMSetRenderTargetsAndUnorderedAccessViews {
            num_rtvs: KEEP,
            uav_start_slot: 1,
            num_uavs: 1,
            unordered_access_views: &[src_view],
            uav_initial_counts: &[21],
            ..Default::default()
        })
        .unwrap();
    let dst_buffer = device
        .buffer(BindFlags::VERTEX_BUFFER, Usage::DEFAULT, &[0; 8])
        .unwrap();
    device
        .run(&context::CopyStructureCount {
            dst_buffer,
            dst_aligned_byte_offset: 4,
            src_view,
        })
        .unwrap();
    assert_eq!(read_buffer(device, dst_buffer, 8), [0_u32, 21].as_bytes());
    canvas.assert_healthy();
}

#[test]
fn drawing_from_a_buffer_that_nothing_was_streamed_to_draws_nothing() {
    let mut canvas = Canvas::new(&TestGuest::default());
    canvas.clear(0x22_2222);
    let device = &mut canvas.device;
    let [never_bound, never_drawn_to, in_an_unused_slot] = [(); 3].map(|()| {
        device
            .buffer(
                BindFlags::VERTEX_BUFFER | BindFlags::STREAM_OUTPUT,
                Usage::DEFAULT,
                &[0; 64],
            )
            .unwrap()
    });
    let position = SoDeclarationEntry {
        semantic_name: "SV_Position".into(),
        component_count: 4,
        ..Default::default()
    };
    let create = |geometry_shader| device::CreateGeometryShaderWithStreamOutput {
        shader_bytecode: Blob(shaders::COVER),
        bytecode_length: shaders::COVER.len() as u64,
        so_declaration: vec![position],
        num_entries: 1,
        rasterized_stream: u32::MAX,
        geometry_shader,
        ..Default::default()
    };
    let shader = device.create(create).unwrap();
    device
        .run(&context::GSSetShader {
            shader,
            ..Default::default()
        })
        .unwrap();
    device.set_topology(PrimitiveTopology::POINTLIST);
    device
        .run(&context::SOSetTargets {
            num_buffers: 1,
            so_targets: &[never_drawn_to],
            offsets: &[0],
        })
        .unwrap();
    let so_targets = &[Id::NULL, in_an_unused_slot];
    device
        .run(&context::SOSetTargets {
            num_buffers: 2,
            so_targets,
            offsets: &[0, 0],
        })
        .unwrap();
    device.draw_one_vertex();
    device.run(&context::SOSetTargets::default()).unwrap();
    device.run(&context::GSSetShader::default()).unwrap();
    device.set_topology(PrimitiveTopology::TRIANGLELIST);

    for buffer in [never_bound, never_drawn_to, in_an_unused_slot] {
        let vertex_buffers = &[buffer];
        let strides = &[16];
        let offsets = &[0];
        device
            .run(&context::IASetVertexBuffers {
                start_slot: 0,
                num_buffers: 1,
                vertex_buffers,
                strides,
                offsets,
            })
            .unwrap();
        device.run(&context::DrawAuto {}).unwrap();
    }
    assert_eq!(canvas.colour(), 0x22_2222);
    canvas.assert_healthy();
}
