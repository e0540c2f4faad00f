//! What one context, or all together, may hold. Past a limit the call fails, and everyone carries
//! on.

use despina_driver::Error;
use despina_driver::neptune::{Device, Ring, texture_desc};
use despina_neptune::Options;
use despina_test_image::Pipeline;
use despina_test_support::stand_ins::no_op_dxvk;
use despina_test_support::{Canvas, TestGuest, eventually, in_own_process, shaders};
use despina_wire::neptune::calls::{
    d3d11, device, device_child, device_context as context, device_context1, fence,
};
use despina_wire::neptune::interfaces::{
    CommandList, DeviceContext, DeviceContext1, Texture2D, Unknown,
};
use despina_wire::neptune::transport::{
    BlobRange, EventRegister, ExecuteStream, RegisterFence, RingId,
};
use despina_wire::neptune::types::*;
use despina_wire::neptune::{Blob, Bool, EventToken, Guid, HResult, Id, ObjectId};

use crate::fences::create_fence;
use crate::read_buffer;
use crate::shorthands::Shorthands;

pub(crate) const MIB: u64 = 1 << 20;

/// A context has 96 MiB, of which its ring and its device take 11.
fn small_guest() -> TestGuest {
    TestGuest::with_memory(128 * MIB)
}

/// Counts the successes before the first failure, which must be for want of memory.
#[track_caller]
fn successes(most: u32, attempt: impl FnMut(u32) -> HResult) -> usize {
    let failure = (0..most)
        .map(attempt)
        .enumerate()
        .find(|(_, result)| *result != HResult::OK);
    let (count, result) = failure.expect("nothing was refused");
    assert_eq!(result, HResult::OUT_OF_MEMORY);
    count
}

/// Creates one of 16 MiB.
fn try_texture(device: &mut Device, misc_flags: MiscFlags) -> Result<Id<Texture2D>, HResult> {
    let desc = texture_desc(
        2048,
        2048,
        Format::R8G8B8A8_UNORM,
        BindFlags::SHADER_RESOURCE,
    );
    let desc = Some(Texture2dDesc { misc_flags, ..desc });
    let texture = device.process().new_id();
    let call = device::CreateTexture2D {
        desc,
        texture,
        ..Default::default()
    };
    device
        .ring
        .ask(device.id, &call)
        .unwrap()
        .check()
        .map(|()| texture)
}

#[track_caller]
pub(crate) fn fill_with_textures(device: &mut Device) -> Vec<Id<Texture2D>> {
    let mut textures = Vec::new();
    successes(100, |_| {
        try_texture(device, MiscFlags::empty())
            .map(|id| textures.push(id))
            .err()
            .unwrap_or(HResult::OK)
    });
    textures
}

fn finish(device: &mut Device, deferred: Id<DeviceContext>) -> (HResult, Id<CommandList>) {
    let command_list = device.process().new_id();
    let call = context::FinishCommandList {
        restore_deferred_context_state: Bool::FALSE,
        command_list,
    };
    (
        device.ring.ask(deferred, &call).unwrap().result,
        command_list,
    )
}

#[test]
fn a_context_has_three_quarters_of_the_memory_and_the_others_have_the_rest() {
    let guest = small_guest();
    let mut greedy = guest.device();
    assert_eq!(fill_with_textures(&mut greedy).len(), 5);
    let mut other = Canvas::new(&guest);
    assert_eq!(fill_with_textures(&mut other.device).len(), 1);
    other.assert_healthy();
    greedy.process().end().unwrap();
    eventually("its memory is given back", || {
        try_texture(&mut other.device, MiscFlags::empty()).is_ok()
    });
}

#[test]
fn every_kind_of_resource_counts_with_its_levels_and_layers() {
    let mut device = small_guest().device();
    let format = Format::R8G8B8A8_UNORM;
    let bind_flags = BindFlags::SHADER_RESOURCE;
    let id = ObjectId(1000);
    let ring = &mut device.ring;
    let on = device.id;
    let initial_data = Default::default();
    let buffer = Some(BufferDesc {
        byte_width: 90 << 20,
        bind_flags,
        ..Default::default()
    });
    let line = Texture1dDesc {
        width: 16384,
        mip_levels: 1,
        array_size: 2048,
        format,
        bind_flags,
        ..Default::default()
    };
    let levels = Texture2dDesc {
        mip_levels: 0,
        array_size: 5,
        ..texture_desc(2048, 2048, format, bind_flags)
    };
    let volume = Texture3dDesc {
        width: 512,
        height: 512,
        depth: 90,
        format,
        bind_flags,
        ..Default::default()
    };
    let results = [
        ring.ask(
            on,
            &device::CreateBuffer {
                desc: buffer,
                initial_data,
                buffer: Id::new(id),
            },
        ),
        ring.ask(
            on,
            &device::CreateTexture1D {
                desc: Some(line),
                initial_data,
                texture: Id::new(id),
            },
        ),
        ring.ask(
            on,
            &device::CreateTexture2D {
                desc: Some(levels),
                initial_data,
                texture: Id::new(id),
            },
        ),
        ring.ask(
            on,
            &device::CreateTexture3D {
                desc: Some(volume),
                initial_data,
                texture: Id::new(id),
            },
        ),
    ];
    assert_eq!(results, [Ok(HResult::OUT_OF_MEMORY); 4]);
    assert_eq!(
        successes(9, |_| try_texture(&mut device, MiscFlags::SHARED)
            .err()
            .unwrap_or(HResult::OK)),
        4
    );
}

#[test]
fn released_memory_can_be_used_again_at_once_but_not_while_a_view_or_a_command_list_has_it() {
    let mut device = small_guest().device();
    for misc_flags in [MiscFlags::empty(), MiscFlags::SHARED].repeat(8) {
        let texture = try_texture(&mut device, misc_flags).unwrap();
        device.release(texture).unwrap();
    }
    let textures = fill_with_textures(&mut device);
    let view = device.shader_view(textures[0]).unwrap();
    device.release(textures[0]).unwrap();
    assert_eq!(
        (textures.len(), fill_with_textures(&mut device).len()),
        (5, 0)
    );
    device.release(view).unwrap();
    assert_eq!(fill_with_textures(&mut device).len(), 1);

    let deferred = device.deferred_context();
    let dst_resource = textures[1].upcast();
    let src_resource = textures[2].upcast();
    device
        .ring
        .send(
            deferred,
            &context::CopyResource {
                dst_resource,
                src_resource,
            },
        )
        .unwrap();
    let (_, list) = finish(&mut device, deferred);
    device.release(deferred).unwrap();
    device.release(textures[1]).unwrap();
    assert_eq!(fill_with_textures(&mut device).len(), 0);
    device.release(list).unwrap();
    assert_eq!(fill_with_textures(&mut device).len(), 1);
}

#[test]
fn a_deferred_context_that_records_too_much_fails_to_finish_and_then_starts_afresh() {
    type Recorder = fn(&mut Canvas);
    let recorders: [Recorder; 4] = [
        |canvas| {
            for _ in 0..30_000 {
                canvas.draw();
            }
        },
        |canvas| {
            let buffer = canvas
                .device
                .buffer(BindFlags::VERTEX_BUFFER, Usage::DYNAMIC, &[0; 1 << 20])
                .unwrap();
            for _ in 0..10 {
                canvas.device.write_discarding(buffer, &[1; 4]).unwrap();
            }
            canvas.device.release(buffer).unwrap();
        },
        |canvas| {
            let buffer = canvas
                .device
                .buffer(BindFlags::VERTEX_BUFFER, Usage::DEFAULT, &[0; 1 << 16])
                .unwrap();
            let on = Some(canvas.device.context.upcast());
            let device = &mut canvas.device;
            for _ in 0..160 {
                device
                    .send_update(buffer.erase(), Default::default(), on, &[1; 1 << 16])
                    .unwrap();
            }
        },
        |canvas| {
            let device = &mut canvas.device;
            let other = device.deferred_context();
            for _ in 0..1000 {
                device.ring.send(other, &context::Draw::default()).unwrap();
            }
            let call = context::ExecuteCommandList {
                command_list: finish(device, other).1,
                ..Default::default()
            };
            for _ in 0..40 {
                device.run(&call).unwrap();
            }
        },
    ];
    // About 7 MiB are left for each.
    let mut canvas = Canvas::new(&TestGuest::with_memory(24 * MIB));
    let immediate = canvas.device.context;
    let deferred = canvas.device.deferred_context();
    for record in recorders {
        canvas.device.context = Id::new(deferred.erase());
        record(&mut canvas);
        assert_eq!(
            finish(&mut canvas.device, deferred).0,
            HResult::OUT_OF_MEMORY
        );
        canvas.clear(0x12_3456);
        let (result, command_list) = finish(&mut canvas.device, deferred);
        canvas.device.context = immediate;
        canvas.clear(0);
        canvas
            .device
            .run(&context::ExecuteCommandList {
                command_list,
                restore_context_state: Bool::TRUE,
            })
            .unwrap();
        canvas.device.release(command_list).unwrap();
        assert_eq!((result, canvas.colour()), (HResult::OK, 0x12_3456));
    }
}

#[test]
fn a_deferred_context_ignores_hints_to_discard() {
    let mut device = small_guest().device();
    let buffer = device
        .buffer(BindFlags::VERTEX_BUFFER, Usage::DYNAMIC, &[7; 16])
        .unwrap();
    let deferred = Id::<DeviceContext1>::new(device.deferred_context().erase());
    device
        .ring
        .send(
            deferred,
            &device_context1::DiscardResource {
                resource: buffer.upcast(),
            },
        )
        .unwrap();
    let (_, command_list) = finish(&mut device, deferred.upcast());
    device
        .run(&context::ExecuteCommandList {
            command_list,
            ..Default::default()
        })
        .unwrap();
    assert_eq!(read_buffer(&mut device, buffer, 16), [7; 16]);
}

#[test]
fn distinct_shaders_and_states_count_after_their_release_and_repeated_ones_count_once() {
    let shader = |device: &mut Device, variant: u32| {
        // DXVK tells shaders apart by all of their bytes, even those after the container.
        let code = [shaders::COLOUR, &variant.to_le_bytes(), &[0; 1 << 16]].concat();
        let shader_bytecode = Blob(&code);
        let bytecode_length = code.len() as u64;
        let pixel_shader = Id::NULL;
        let call = device::CreatePixelShader {
            shader_bytecode,
            bytecode_length,
            class_linkage: Id::NULL,
            pixel_shader,
        };
        device.ring.ask(device.id, &call).unwrap()
    };
    let state = |device: &mut Device, variant: u32| {
        let fill_mode = FillMode::SOLID;
        let cull_mode = CullMode::NONE;
        let depth_bias = variant.cast_signed();
        let rasterizer_desc = Some(RasterizerDesc {
            fill_mode,
            cull_mode,
            depth_bias,
            ..Default::default()
        });
        let call = device::CreateRasterizerState {
            rasterizer_desc,
            rasterizer_state: Id::NULL,
        };
        device.ring.ask(device.id, &call).unwrap()
    };
    for create in [shader, state] {
        let mut device = TestGuest::with_memory(16 * MIB).device();
        let mut create = |variant| {
            create(&mut device, variant)
                .check()
                .err()
                .unwrap_or(HResult::OK)
        };
        assert!(successes(2000, &mut create) >= 3);
        assert_eq!([0, 1, 2].map(create), [HResult::OK; 3]);
    }
}

#[test]
fn objects_and_private_data_count_and_our_own_private_data_is_out_of_reach() {
    let mut canvas = Canvas::new(&TestGuest::with_memory(16 * MIB));
    let device = &mut canvas.device;
    let buffer = canvas.constants;
    let query_desc = Some(QueryDesc {
        query: QueryKind::EVENT,
        misc_flags: 0,
    });
    let id = |index: u32| Id::new(ObjectId(1000 + u64::from(index)));
    let queries = successes(2000, |index| {
        device
            .ring
            .ask(
                device.id,
                &device::CreateQuery {
                    query_desc,
                    query: id(index),
                },
            )
            .unwrap()
    });
    for index in (0..).take(queries) {
        device.release(id(index)).unwrap();
    }

    let mut set = |key: u128| {
        let guid = Some(Guid::from_u128(key));
        let data = Blob(&[7; 1 << 16]);
        device
            .ring
            .ask(
                buffer,
                &device_child::SetPrivateData {
                    guid,
                    data_size: 1 << 16,
                    data,
                },
            )
            .unwrap()
    };
    const HOLD: u128 = 0x6e1d_0c5a_93b7_4f0e << 64 | 3;
    assert_eq!(set(HOLD), HResult::INVALID_ARG);
    assert!((0..100).all(|_| set(0) == HResult::OK));
    assert!(successes(100, |key| set(key.into())) >= 8);
    let get = device_child::GetPrivateData {
        guid: Some(Guid::from_u128(HOLD)),
        data_size: Some(8),
    };
    assert_eq!(
        device.ring.ask(buffer, &get).unwrap().result,
        HResult::INVALID_ARG
    );
}

#[test]
fn a_stream_for_whose_copy_there_is_no_room_is_skipped() {
    let mut canvas = Canvas::new(&small_guest());
    let blob = canvas.device.ring.new_pool(200 << 20).unwrap().resource;
    // Zeros are no commands, so running them would end the context.
    let stream = BlobRange {
        blob,
        offset: 0,
        size: 200 << 20,
        padding: 0,
    };
    canvas
        .device
        .ring
        .post(ObjectId::NULL, &ExecuteStream { stream })
        .unwrap();
    canvas.assert_healthy();
}

#[test]
fn blobs_that_are_closed_but_kept_by_a_slot_still_count() {
    // Six of these exceed twice the window. They take no memory, as nothing fills them.
    const BLOB_SIZE: usize = 3 << 30;
    let mut device = TestGuest::default().device();
    let mut keep_a_blob = || {
        let fence = create_fence(&mut device, 0);
        let blob = device.ring.new_pool(BLOB_SIZE)?.resource;
        assert_eq!(
            device
                .ring
                .request(fence.erase(), &RegisterFence { blob, offset: 0 }),
            Ok(HResult::OK)
        );
        device.process().transport.close(blob).map(|()| fence)
    };
    let fences: Vec<_> = (0..9).map_while(|_| keep_a_blob().ok()).collect();
    assert_eq!(fences.len(), 6);
    device.release(fences[0]).unwrap();
    eventually("there is room again", || device.ring.new_pool(4096).is_ok());
}

#[test]
fn closed_blobs_take_none_of_the_graphics_memory() {
    let mut device = small_guest().device();
    let fence = create_fence(&mut device, 0);
    let blob = device.ring.new_pool(200 << 20).unwrap().resource;
    let register = RegisterFence { blob, offset: 0 };
    assert_eq!(
        device.ring.request(fence.erase(), &register),
        Ok(HResult::OK)
    );
    device.process().transport.close(blob).unwrap();

    assert!(device.ring.new_pool(4096).is_ok());
    assert_eq!(fill_with_textures(&mut device).len(), 5);
}

#[test]
fn waiting_events_are_limited_for_each_context() {
    let guest = TestGuest::default();
    let mut device = guest.device();
    let mut bystander = Canvas::new(&guest);

    let call = fence::SetEventOnCompletion {
        value: 1,
        event: EventToken(1000),
    };
    device
        .ring
        .post(ObjectId::NULL, &EventRegister { token: call.event })
        .unwrap();
    let mut wait_on_a_new_fence = |_| {
        let fence = create_fence(&mut device, 0);
        for _ in 0..4000 {
            device.ring.send(fence, &call).unwrap();
        }
        device.ring.ask(fence, &call).unwrap()
    };
    assert_eq!(successes(20, &mut wait_on_a_new_fence), 16);
    bystander.device.finish_frame().unwrap();
}

#[test]
fn devices_and_rings_are_limited_for_all_contexts_together() {
    in_own_process(
        |_| (),
        || {
            let dxvk = no_op_dxvk().unwrap();
            let mut options = Options::default();
            options.memory_limit = Some(u64::MAX);
            let guest = TestGuest::with_dxvk(dxvk.path(), options.clone());
            let mut rings: Vec<_> = (0..9)
                .map(|_| Ring::new(&guest.process(), 4096).unwrap())
                .collect();
            let devices = rings.iter_mut().map(|ring| {
                successes(100, |_| {
                    let call = d3d11::D3D11CreateDevice {
                        device: ring.process.new_id(),
                        ..Default::default()
                    };
                    ring.ask(Id::<Unknown>::NULL, &call).unwrap().result
                })
            });
            assert_eq!(
                devices.collect::<Vec<_>>(),
                [64, 64, 64, 64, 64, 64, 64, 64, 0]
            );

            let guest = TestGuest::with_dxvk(dxvk.path(), options);
            let two_hundred_rings = || -> Result<(), Error> {
                let process = guest.process();
                let layout = Ring::layout(RingId(0), &process.transport.shmem(200 * 512)?, 64);
                (0..200).try_for_each(|index| {
                    let mut ring = layout;
                    ring.ring = RingId(index.into());
                    ring.idle_timeout_ns = 0;
                    for offset in [
                        &mut ring.head_offset,
                        &mut ring.tail_offset,
                        &mut ring.status_offset,
                    ] {
                        *offset += 512 * index;
                    }
                    process.submit(&ring)
                })
            };
            assert_eq!(
                (0..12).take_while(|_| two_hundred_rings().is_ok()).count(),
                10
            );
        },
    );
}
