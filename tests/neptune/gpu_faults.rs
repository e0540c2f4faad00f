//! A GPU that is lost, full or busy. A Vulkan layer plays each, under the real DXVK.

use std::sync::atomic::Ordering;

use despina_driver::Error;
use despina_driver::kernel::{Allocation, GuestDevice, Surface};
use despina_driver::neptune::{Device, SharedTexture, texture_desc};
use despina_test_support::stand_ins::{Stall, lose_gpu, refuse_submissions, use_faulty_gpu};
use despina_test_support::{Canvas, TestGuest, bgra, eventually, in_own_process};
use despina_wire::gpu::{PixelFormat, Rect};
use despina_wire::neptune::calls::{device, device_context as context, device_context4, fence};
use despina_wire::neptune::transport::RegisterFence;
use despina_wire::neptune::types::{BindFlags, Format, QueryKind};
use despina_wire::neptune::{EventToken, HResult, Id};

use crate::feedback::{registered_query, result};
use crate::fences::{await_value, create_fence};
use crate::limits::{MIB, fill_with_textures};

const GPU_MEMORY: u64 = 1024 * MIB;
/// The crates that make up the renderer.
const LOG_TARGETS: [&str; 4] = [
    "despina_d3d11",
    "despina_neptune",
    "despina_ring",
    "despina_vulkan",
];

/// Checks that the user is told of the loss once, and of nothing else but `also`.
fn losing_the_gpu(also: &str, test: impl FnOnce()) {
    let test = || {
        env_logger::Builder::new()
            .filter_level(log::LevelFilter::Warn)
            .init();
        test();
    };
    if let Some(log) = in_own_process(|command| use_faulty_gpu(command, u64::MAX), test) {
        let ours: Vec<_> = log
            .lines()
            .filter(|line| LOG_TARGETS.iter().any(|target| line.contains(target)))
            .filter(|line| !line.contains(also))
            .collect();
        assert!(
            matches!(ours[..], [only] if only.contains("the GPU has been lost")),
            "{log}"
        );
    }
}

fn removal(device: &mut Device) -> HResult {
    device
        .ring
        .ask(device.id, &device::GetDeviceRemovedReason {})
        .unwrap()
}

#[test]
fn a_lost_gpu_removes_every_device_and_leaves_nobody_waiting() {
    losing_the_gpu("nothing else", || {
        let guest = TestGuest::default();
        let mut busy = Canvas::new(&guest);
        let mut idle = Canvas::new(&guest);
        busy.assert_healthy();
        let (query, results) = registered_query(&mut idle, QueryKind::EVENT, 4);
        let fence = create_fence(&mut idle.device, 0);
        let value = idle.device.ring.new_pool(4096).unwrap();
        idle.device
            .ring
            .post(
                fence.erase(),
                &RegisterFence {
                    blob: value.resource,
                    offset: 0,
                },
            )
            .unwrap();
        let never_signalled = await_value(&mut idle.device, fence, 9, EventToken(4), 32);
        assert_eq!(removal(&mut idle.device), HResult::OK);

        lose_gpu();
        busy.fill(1);
        guest
            .adapter
            .wait(busy.device.submit_frame().unwrap())
            .unwrap();
        guest.adapter.wait(never_signalled).unwrap();
        assert_eq!(
            [removal(&mut busy.device), removal(&mut idle.device)],
            [HResult::DEVICE_REMOVED; 2]
        );
        assert_eq!(
            idle.device
                .ring
                .ask(fence, &fence::GetCompletedValue {})
                .unwrap()
                .0,
            u64::MAX
        );
        assert_eq!(value.memory.u64_at(0).load(Ordering::Acquire), u64::MAX);
        idle.device
            .run(&context::End {
                query: query.upcast(),
            })
            .unwrap();
        eventually("the query has a result", || result(&results, 1) == Some(1));

        for colour in 0..10_000 {
            busy.fill(colour);
        }
        guest
            .adapter
            .wait(busy.device.submit_frame().unwrap())
            .unwrap();
        assert_eq!(
            busy.device.read_staging(busy.constants, 4).err(),
            Some(Error::Call("Map", HResult::DEVICE_REMOVED))
        );
        let newcomer = guest.process();
        assert_eq!(
            Device::new(&newcomer).err(),
            Some(Error::Call("D3D11CreateDevice", HResult::DEVICE_REMOVED))
        );
        guest
            .adapter
            .wait(guest.adapter.flip(&busy.texture.as_allocation()).unwrap())
            .unwrap();
        for process in [busy.device.process(), idle.device.process(), &newcomer].iter() {
            process.end().unwrap();
        }
        guest.adapter.wait_until_idle().unwrap();
        assert_eq!(guest.machine.hardware.gpu.usage().resources, 0);
    });
}

#[test]
fn work_is_not_reported_as_finished_if_its_submission_fails() {
    losing_the_gpu("is waiting for the GPU", || {
        let guest = TestGuest::default();
        let mut canvas = Canvas::new(&guest);
        canvas.assert_healthy();
        let fence = create_fence(&mut canvas.device, 0);
        let slot = canvas.device.ring.new_pool(4096).unwrap();
        canvas
            .device
            .ring
            .post(
                fence.erase(),
                &RegisterFence {
                    blob: slot.resource,
                    offset: 0,
                },
            )
            .unwrap();
        let signalled = await_value(&mut canvas.device, fence, 1, EventToken(4), 32);

        refuse_submissions();
        canvas.fill(1);
        canvas
            .device
            .run(&device_context4::Signal { fence, value: 1 })
            .unwrap();
        guest.adapter.wait(signalled).unwrap();
        assert_ne!(slot.memory.u64_at(0).load(Ordering::Acquire), 1);

        // If DXVK never returns, the whole context is ended.
        let device = &mut canvas.device;
        let reason = device
            .ring
            .ask(device.id, &device::GetDeviceRemovedReason {});
        assert!(
            matches!(
                reason,
                Ok(HResult::DEVICE_REMOVED) | Err(Error::ContextLost)
            ),
            "{reason:?}"
        );
        // DXVK's threads may be stuck, and would be waited for.
        std::mem::forget((canvas, guest));
    });
}

#[test]
fn a_map_that_is_the_first_to_meet_the_loss_does_not_hang_its_guest() {
    losing_the_gpu("is waiting for the GPU", || {
        let guest = TestGuest::default();
        let mut reader = Canvas::new(&guest);
        let mut other = guest.device();
        reader.assert_healthy();
        reader.fill(1);
        lose_gpu();
        // Whether DXVK's wait ends is a race between its threads.
        let read = reader.device.read_texture(reader.texture.id).map(drop);
        assert!(
            matches!(read, Ok(()) | Err(Error::ContextLost | Error::Call(..))),
            "{read:?}"
        );
        eventually("the other device is removed", || {
            removal(&mut other) == HResult::DEVICE_REMOVED
        });
        // The thread that is stuck would be waited for.
        std::mem::forget(guest);
    });
}

#[test]
fn a_full_gpu_refuses_resources_and_goes_on_drawing() {
    in_own_process(
        |command| use_faulty_gpu(command, GPU_MEMORY),
        || {
            let guest = TestGuest::with_memory(100 * GPU_MEMORY);
            let mut greedy = Canvas::new(&guest);
            let mut bystander = Canvas::new(&guest);
            let textures = fill_with_textures(&mut greedy.device);
            assert!(
                textures.len() >= 10,
                "only {} textures of 16 MiB fit",
                textures.len()
            );
            greedy.assert_healthy();
            bystander.assert_healthy();
            greedy.device.process().end().unwrap();
            eventually("the memory is free again", || {
                !fill_with_textures(&mut bystander.device).is_empty()
            });
        },
    );
}

#[test]
fn memory_that_dxvk_keeps_for_one_device_is_not_promised_to_another() {
    in_own_process(
        |command| use_faulty_gpu(command, GPU_MEMORY),
        || {
            let guest = TestGuest::with_memory(100 * GPU_MEMORY);
            let mut canvases = [(); 4].map(|()| Canvas::new(&guest));
            for canvas in &mut canvases {
                let textures = fill_with_textures(&mut canvas.device);
                canvas.assert_healthy();
                // Those that stay hold on to DXVK's chunks.
                let released = textures.chunks(4).flat_map(|neighbours| &neighbours[1..]);
                for &texture in released {
                    canvas.device.release(texture).unwrap();
                }
                canvas.device.finish_frame().unwrap();
            }
        },
    );
}

fn surface(guest: &TestGuest) -> Surface {
    Surface::new(&guest.adapter, PixelFormat::B8G8R8A8, 16, 16).unwrap()
}

fn paint(
    kernel: &GuestDevice,
    shadow: Surface,
    destination: &Allocation,
    colour: u32,
) -> Result<(), Error> {
    shadow.backing.write(&bgra(colour, 256));
    kernel.blit(
        &Allocation::Paged(shadow),
        destination,
        &[Rect::of_size(16, 16)],
    )
}

#[test]
fn a_busy_gpu_loses_no_surface_no_copy_and_no_frame() {
    in_own_process(
        |command| use_faulty_gpu(command, u64::MAX),
        || {
            let guest = TestGuest::default();
            let kernel = GuestDevice::new(&guest.adapter);
            let mut reader = Canvas::new(&guest);
            let shadow = surface(&guest);
            let surface = surface(&guest);
            let desc = texture_desc(16, 16, Format::B8G8R8A8_UNORM, BindFlags::SHADER_RESOURCE);
            let described = SharedTexture {
                id: Id::NULL,
                resource: surface.resource,
                desc,
                info: Default::default(),
            };
            let primary = Allocation::Primary(surface);

            let stall = Stall::start();
            let opened = reader.device.open(&described).unwrap();
            paint(&kernel, shadow, &primary, 1).unwrap();
            guest
                .adapter
                .wait(guest.adapter.flip(&primary).unwrap())
                .unwrap();
            paint(&kernel, shadow, &primary, 2).unwrap();
            drop(stall);

            reader.sample(opened);
            reader.draw();
            assert_eq!(reader.colour(), 2);
            eventually("the frame is shown", || {
                guest.machine.hardware.screen.shown().picture.is_some()
            });
            assert_eq!(guest.screen().1, [2; 256]);
        },
    );
}

#[test]
fn only_so_many_copies_wait_for_a_busy_gpu() {
    in_own_process(
        |command| use_faulty_gpu(command, u64::MAX),
        || {
            let guest = TestGuest::default();
            let kernel = GuestDevice::new(&guest.adapter);
            let shadow = surface(&guest);
            let mut canvas = Canvas::new(&guest);
            let texture = canvas.texture.as_allocation();

            let stall = Stall::start();
            assert_eq!(
                (0..2000).position(|colour| paint(&kernel, shadow, &texture, colour).is_err()),
                Some(1024)
            );
            drop(stall);

            eventually("the GPU has caught up", || {
                paint(&kernel, shadow, &texture, 7).is_ok()
            });
            assert_eq!(canvas.colour(), 7);
        },
    );
}
