//! Draws and their state, where DXVK would hand the GPU something that Vulkan does not define.

use despina_driver::neptune::Device;
use despina_test_support::{Canvas, TestGuest, eventually};
use despina_wire::neptune::HResult;
use despina_wire::neptune::calls::{device, device_context as context, sampler_state};
use despina_wire::neptune::types::{
    BindFlags, Format, QueryKind, SamplerDesc, TextureAddressMode, Usage, Viewport,
};
use zerocopy::IntoBytes;

use crate::query;

/// How many vertices reach the GPU.
fn vertices_of(
    device: &mut Device,
    draw: impl FnOnce(&mut Device) -> despina_driver::Result<()>,
) -> u64 {
    let query = query(device, QueryKind::PIPELINE_STATISTICS).upcast();
    device.run(&context::Begin { query }).unwrap();
    draw(device).unwrap();
    device.run(&context::End { query }).unwrap();
    let get_data = context::GetData {
        query,
        data_size: 88,
        get_data_flags: 0,
    };
    let mut ask = || device.ring.ask(device.context, &get_data).unwrap();
    eventually("the query has a result", || ask().result == HResult::OK);
    u64::from_le_bytes(*ask().data.0.first_chunk().unwrap())
}

fn canvas_with_indices() -> Canvas {
    let mut canvas = Canvas::new(&TestGuest::default());
    let index_buffer = canvas
        .device
        .buffer(
            BindFlags::INDEX_BUFFER,
            Usage::DEFAULT,
            [0_u32, 1, 2].as_bytes(),
        )
        .unwrap();
    canvas
        .device
        .run(&context::IASetIndexBuffer {
            index_buffer,
            format: Format::R32_UINT,
            offset: 0,
        })
        .unwrap();
    canvas
}

#[test]
fn a_draw_whose_vertices_indices_or_instances_wrap_around_is_drawn_unless_its_count_is_absurd() {
    // If the check were broken, such a draw might hang a real GPU.
    crate::fuzz::alone_on_lavapipe(draw_wrapping_ranges);
}

fn draw_wrapping_ranges() {
    let mut canvas = canvas_with_indices();
    let device = &mut canvas.device;
    let absurd = context::Draw {
        vertex_count: u32::MAX,
        start_vertex_location: 3,
    };
    assert_eq!(vertices_of(device, |device| device.run(&absurd)), 0);
    for start in [0, u32::MAX - 1] {
        let draw = context::Draw {
            vertex_count: 3,
            start_vertex_location: start,
        };
        assert_eq!(vertices_of(device, |device| device.run(&draw)), 3);
        let draw = context::DrawIndexed {
            index_count: 3,
            start_index_location: start,
            base_vertex_location: 0,
        };
        assert_eq!(vertices_of(device, |device| device.run(&draw)), 3);
        for (start, start_instance_location) in [(start, 0), (0, start)] {
            let draw = context::DrawInstanced {
                vertex_count_per_instance: 3,
                instance_count: 3,
                start_vertex_location: start,
                start_instance_location,
            };
            assert_eq!(vertices_of(device, |device| device.run(&draw)), 9);
            let draw = context::DrawIndexedInstanced {
                index_count_per_instance: 3,
                instance_count: 3,
                start_index_location: start,
                base_vertex_location: 0,
                start_instance_location,
            };
            assert_eq!(vertices_of(device, |device| device.run(&draw)), 9);
        }
    }
    canvas.assert_healthy();
}

#[test]
fn an_offset_that_splits_an_index_is_rounded_down() {
    let device = &mut canvas_with_indices().device;
    let index_buffer = device
        .buffer(BindFlags::INDEX_BUFFER, Usage::DEFAULT, &[0; 64])
        .unwrap();
    let mut offset_after = |format, offset| {
        device
            .run(&context::IASetIndexBuffer {
                index_buffer,
                format,
                offset,
            })
            .unwrap();
        device
            .ring
            .ask(device.context, &context::IAGetIndexBuffer::default())
            .unwrap()
            .offset
            .0
    };
    let tries = [
        (Format::R16_UINT, 2),
        (Format::R16_UINT, 3),
        (Format::R32_UINT, 6),
        (Format::UNKNOWN, 8),
    ];
    assert_eq!(
        tries.map(|(format, offset)| offset_after(format, offset)),
        [2, 2, 4, 8]
    );
}

#[test]
fn a_viewport_may_pass_direct3ds_bounds_but_not_a_rasterizers() {
    let mut device = TestGuest::default().device();
    let mut is_set = |viewport| {
        device.run(&context::RSSetViewports::default()).unwrap();
        device
            .run(&context::RSSetViewports {
                num_viewports: 1,
                viewports: &[viewport],
            })
            .unwrap();
        let reply = device
            .ring
            .ask(
                device.context,
                &context::RSGetViewports {
                    num_viewports: Some(1),
                },
            )
            .unwrap();
        reply.num_viewports == Some(1)
    };
    let widest = Viewport {
        top_left_x: -1e6,
        width: 2e6,
        height: 1.0,
        ..Viewport::default()
    };
    assert!(is_set(widest));
    assert!(is_set(Viewport {
        top_left_x: f32::NAN,
        ..Viewport::default()
    }));
    assert!(!is_set(Viewport {
        top_left_x: -2e6,
        ..widest
    }));
    assert!(!is_set(Viewport {
        width: 3e6,
        ..widest
    }));
    assert!(!is_set(Viewport {
        top_left_y: f32::NAN,
        ..widest
    }));
    assert!(!is_set(Viewport {
        height: f32::INFINITY,
        ..widest
    }));
}

#[test]
fn a_samplers_bias_is_clamped_to_direct3ds_bounds() {
    let mut device = TestGuest::default().device();
    let [address_u, address_v, address_w] = [TextureAddressMode::CLAMP; 3];
    let kept = |mip_lod_bias| {
        let sampler_desc = Some(SamplerDesc {
            address_u,
            address_v,
            address_w,
            mip_lod_bias,
            ..Default::default()
        });
        let state = device
            .create(|sampler_state| device::CreateSamplerState {
                sampler_desc,
                sampler_state,
            })
            .unwrap();
        let desc = device
            .ring
            .ask(state, &sampler_state::GetDesc {})
            .unwrap()
            .desc
            .0;
        assert_eq!(desc.address_u, address_u);
        desc.mip_lod_bias
    };
    assert_eq!(
        [-100.0, 15.99, 17.0, f32::NAN].map(kept),
        [-16.0, 15.99, 16.0, 0.0]
    );
}
