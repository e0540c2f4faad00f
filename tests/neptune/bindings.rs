//! Bindings with dead objects, leftover numbers or wrong counts, and what still takes effect.

use despina_driver::neptune::{Device, texture_desc};
use despina_test_image::Pipeline;
use despina_test_support::{Canvas, TestGuest, bgra, let_other_threads_run};
use despina_wire::neptune::Id;
use despina_wire::neptune::calls::{device_context as context, device_context1, device_context2};
use despina_wire::neptune::interfaces::{Buffer, ShaderResourceView};
use despina_wire::neptune::types::{
    BindFlags, Format, PrimitiveTopology, RtvDimension, Usage, Viewport,
};

use crate::shorthands::{Shorthands, on_context};
use crate::{buffer_on_stalled_ring, is_resource, read_buffer};

const LEFTOVER: u32 = 0xcccc_cccc;

fn picture(device: &mut Device, format: Format, colour: u32) -> Id<ShaderResourceView> {
    let side = Canvas::SIDE;
    let texture = device
        .texture(&texture_desc(
            side,
            side,
            format,
            BindFlags::SHADER_RESOURCE,
        ))
        .unwrap();
    device
        .update(texture, None, 4 * side, &bgra(colour, side * side))
        .unwrap();
    device.shader_view(texture).unwrap()
}

/// One that the host could not create, and one that has been released.
fn dead_buffers(device: &mut Device) -> [Id<Buffer>; 2] {
    let released = device.vertex_buffer();
    device.release(released).unwrap();
    [
        device
            .buffer(BindFlags::VERTEX_BUFFER, Usage::DEFAULT, &[])
            .unwrap(),
        released,
    ]
}

/// The stride and offset in each of the first two vertex slots, if it has a buffer.
fn vertex_slots(device: &mut Device) -> [Option<(u32, u32)>; 2] {
    let ids = [(); 2].map(|()| device.process().new_id());
    let get = context::IAGetVertexBuffers {
        start_slot: 0,
        num_buffers: 2,
        vertex_buffers: &ids,
    };
    let reply = device.ring.ask(device.context, &get).unwrap();
    [0, 1].map(|slot| {
        // In wire version 2, a buffer comes back under the id that it has.
        let is_reported = reply
            .vertex_buffers
            .0
            .get(slot)
            .is_some_and(|reference| reference.id.0 != 0);
        (is_reported || is_resource(&mut device.ring, ids[slot]))
            .then(|| (reply.strides[slot], reply.offsets[slot]))
    })
}

fn set_vertex_slots(
    device: &mut Device,
    vertex_buffers: &[Id<Buffer>; 2],
    strides: &[u32],
    offsets: &[u32],
) {
    device
        .run(&context::IASetVertexBuffers {
            start_slot: 0,
            num_buffers: 2,
            vertex_buffers,
            strides,
            offsets,
        })
        .unwrap();
}

#[test]
fn a_dead_view_is_bound_as_null_and_its_neighbour_takes_effect() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let red = canvas
        .device
        .texture(&texture_desc(
            1,
            1,
            Format::B8G8R8A8_UNORM,
            BindFlags::SHADER_RESOURCE,
        ))
        .unwrap();
    canvas.sample(red);
    let [green, released] =
        [0x00_ff00, 0xff_0000].map(|it| picture(&mut canvas.device, Format::B8G8R8A8_UNORM, it));
    canvas.device.release(released).unwrap();
    let failed = picture(&mut canvas.device, Format::P010, 0xff_0000);
    for (views, expected) in [
        ([green, failed], 0x00_ff00),
        ([failed, green], 0),
        ([green, released], 0x00_ff00),
        ([released, failed], 0),
    ] {
        let bind = context::PSSetShaderResources {
            start_slot: 0,
            num_views: 2,
            shader_resource_views: &views,
        };
        canvas.device.run(&bind).unwrap();
        canvas.draw();
        assert_eq!(canvas.colour(), expected);
    }
}

#[test]
fn a_dead_buffer_is_bound_as_null_on_either_kind_of_context() {
    let mut device = TestGuest::default().device();
    let good = device.vertex_buffer();
    for dead in dead_buffers(&mut device) {
        for is_deferred in [false, true] {
            on_context(&mut device, is_deferred, |device| {
                set_vertex_slots(device, &[good, good], &[4, 4], &[0, 0]);
                set_vertex_slots(device, &[dead, good], &[LEFTOVER, 8], &[LEFTOVER, 16]);
                assert_eq!(vertex_slots(device), [None, Some((8, 16))]);
            });
        }
    }
}

#[test]
fn a_dead_shader_state_or_depth_view_is_null() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let dead = canvas.device.process().new_id::<Buffer>().erase();
    canvas
        .device
        .run(&context::OMSetRenderTargets::default())
        .unwrap();
    canvas
        .device
        .target(canvas.texture.id, [Canvas::SIDE; 2], Id::new(dead))
        .unwrap();
    canvas.fill(0x11_2233);
    assert_eq!(canvas.colour(), 0x11_2233);

    // The mask takes effect, and lets no sample through.
    let blend = context::OMSetBlendState {
        blend_state: Id::new(dead),
        sample_mask: 0,
        ..Default::default()
    };
    canvas.device.run(&blend).unwrap();
    canvas.fill(0x44_5566);
    assert_eq!(canvas.colour(), 0x11_2233);

    canvas
        .device
        .run(&context::OMSetBlendState {
            sample_mask: u32::MAX,
            ..blend
        })
        .unwrap();
    canvas
        .device
        .run(&context::PSSetShader {
            pixel_shader: Id::new(dead),
            ..Default::default()
        })
        .unwrap();
    canvas.fill(0x44_5566);
    assert_eq!(canvas.colour(), 0x11_2233);
}

#[test]
fn drawing_to_a_view_of_a_buffer_spares_the_earlier_target() {
    let mut canvas = Canvas::new(&TestGuest::default());
    canvas.clear(0x00_ff00);
    let device = &mut canvas.device;
    let resource = device
        .buffer(BindFlags::RENDER_TARGET, Usage::DEFAULT, &[0; 64])
        .unwrap()
        .upcast();
    let format = Format::R8G8B8A8_UNORM;
    let view = device.target_view(resource, format, RtvDimension::BUFFER, [0, 16, 0]);
    device
        .run(&context::OMSetRenderTargets {
            num_views: 1,
            render_target_views: &[view],
            ..Default::default()
        })
        .unwrap();
    canvas.fill(0xff_0000);
    assert_eq!(canvas.colour(), 0x00_ff00);
}

#[test]
fn a_binding_waits_for_the_creation_on_another_ring_even_beside_a_dead_object() {
    let mut device = TestGuest::default().device();
    let [_, released] = dead_buffers(&mut device);
    device.ring.drain().unwrap();
    let (buffer, _other, go_on) = buffer_on_stalled_ring(&device);
    set_vertex_slots(&mut device, &[released, buffer], &[4, 8], &[0, 0]);
    let_other_threads_run();
    device.process().submit(&go_on).unwrap();
    assert_eq!(vertex_slots(&mut device), [None, Some((8, 0))]);
}

#[test]
fn strides_and_offsets_beside_a_null_buffer_mean_nothing_and_may_be_left_out() {
    let mut device = TestGuest::default().device();
    let buffer = device.vertex_buffer();
    set_vertex_slots(
        &mut device,
        &[buffer, Id::NULL],
        &[12, LEFTOVER],
        &[4, LEFTOVER],
    );
    assert_eq!(vertex_slots(&mut device), [Some((12, 4)), None]);
    set_vertex_slots(&mut device, &[buffer, buffer], &[3000, LEFTOVER], &[0, 0]);
    assert_eq!(vertex_slots(&mut device), [Some((3000, 0)), Some((0, 0))]);
    set_vertex_slots(&mut device, &[Id::NULL; 2], &[], &[]);
    assert_eq!(vertex_slots(&mut device), [None, None]);
}

#[test]
fn leftovers_beside_null_constants_class_instances_and_unordered_access_views_mean_nothing() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let device = &mut canvas.device;
    device
        .run(&context::PSSetConstantBuffers {
            start_slot: 0,
            num_buffers: 1,
            constant_buffers: &[Id::NULL],
        })
        .unwrap();
    device.run(&context::PSSetShader::default()).unwrap();
    device.run(&context::OMSetRenderTargets::default()).unwrap();

    let constants = device_context1::PSSetConstantBuffers1 {
        start_slot: 0,
        num_buffers: 2,
        constant_buffers: &[canvas.constants, Id::NULL],
        first_constant: &[0, LEFTOVER],
        num_constants: &[16, LEFTOVER],
    };
    device.run(&constants).unwrap();
    let pixel_shader = device
        .pixel_shader(despina_test_support::shaders::COLOUR)
        .unwrap();
    device
        .run(&context::PSSetShader {
            pixel_shader,
            class_instances: &[],
            num_class_instances: LEFTOVER,
        })
        .unwrap();
    let targets = context::OMSetRenderTargetsAndUnorderedAccessViews {
        num_rtvs: 1,
        render_target_views: &[canvas.view],
        uav_start_slot: LEFTOVER,
        ..Default::default()
    };
    device.run(&targets).unwrap();
    canvas.assert_healthy();
}

#[test]
fn leftovers_beside_views_that_are_kept_mean_nothing() {
    let mut canvas = Canvas::new(&TestGuest::default());
    canvas
        .device
        .run(&context::OMSetRenderTargets::default())
        .unwrap();
    let targets = context::OMSetRenderTargetsAndUnorderedAccessViews {
        num_rtvs: 1,
        render_target_views: &[canvas.view],
        uav_start_slot: LEFTOVER,
        num_uavs: u32::MAX,
        uav_initial_counts: &[LEFTOVER],
        ..Default::default()
    };
    canvas.device.run(&targets).unwrap();
    canvas.assert_healthy();
}

#[test]
fn a_copy_between_buffers_ignores_the_other_two_coordinates() {
    let mut device = TestGuest::default().device();
    let to = device.vertex_buffer();
    let from = device
        .buffer(BindFlags::empty(), Usage::DEFAULT, &[7; 64])
        .unwrap();
    let dst_resource = to.upcast();
    let src_resource = from.upcast();
    let dst_y = LEFTOVER;
    let dst_z = LEFTOVER;
    device
        .run(&context::CopySubresourceRegion {
            dst_resource,
            src_resource,
            dst_y,
            dst_z,
            ..Default::default()
        })
        .unwrap();
    assert_eq!(read_buffer(&mut device, to, 64), [7; 64]);
}

#[test]
fn constants_that_start_past_their_buffer_are_zero() {
    let mut canvas = Canvas::new(&TestGuest::default());
    canvas.fill(0xff_ffff);
    // In bytes, this wraps around to the start.
    let constants = device_context1::PSSetConstantBuffers1 {
        start_slot: 0,
        num_buffers: 1,
        constant_buffers: &[canvas.constants],
        first_constant: &[1 << 28],
        num_constants: &[16],
    };
    canvas.device.run(&constants).unwrap();
    canvas.draw();
    assert_eq!(canvas.colour(), 0);
}

#[test]
fn bindings_outside_their_slots_or_short_of_their_counts_are_skipped() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let device = &mut canvas.device;
    let other = device
        .buffer(BindFlags::CONSTANT_BUFFER, Usage::DEFAULT, &[0; 16])
        .unwrap();
    for (start_slot, num_buffers, sent) in [
        (14, 1, 1),
        (0, 15, 15),
        (u32::MAX, 2, 2),
        (0, 2, 1),
        (0, u32::MAX, 0),
    ] {
        device
            .run(&context::PSSetConstantBuffers {
                start_slot,
                num_buffers,
                constant_buffers: &vec![other; sent],
            })
            .unwrap();
    }
    device
        .run(&context::OMSetRenderTargets {
            num_views: 9,
            ..Default::default()
        })
        .unwrap();
    device
        .run(&context::RSSetViewports {
            num_viewports: 2,
            viewports: &[Viewport::default()],
        })
        .unwrap();
    device.set_topology(PrimitiveTopology(31));
    device
        .run(&context::PSSetShaderResources {
            start_slot: 127,
            num_views: 2,
            shader_resource_views: &[],
        })
        .unwrap();
    device
        .run(&context::DrawInstancedIndirect {
            buffer_for_args: other,
            aligned_byte_offset_for_args: 4,
        })
        .unwrap();
    device
        .run(&context::Dispatch {
            thread_group_count_x: u32::MAX,
            thread_group_count_y: 1,
            thread_group_count_z: 1,
        })
        .unwrap();
    device
        .run(&device_context2::ResizeTilePool {
            tile_pool: other,
            new_size_in_bytes: 1 << 16,
        })
        .unwrap();
    canvas.assert_healthy();
}
