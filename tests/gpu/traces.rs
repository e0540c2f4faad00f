//! A Windows session from boot to reset, in the requests that Triton's sources produce.
//!
//! Windows chooses the order of independent steps. Seed 0 takes them as written, and the others
//! shuffle them.

use std::rc::Rc;

use despina_driver::kernel::{
    Adapter, Allocation, Backing, Delivery, DisplayOnly, Driver, GuestDevice, Surface,
};
use despina_driver::neptune::{SharedTexture, texture_desc};
use despina_gpu::DisplaySize;
use despina_neptune::Options;
use despina_simulator::Simulator;
use despina_test_image::Pipeline;
use despina_test_support::{
    Canvas, TestGuest, bgra, colours, eventually, let_other_threads_run, machine,
};
use despina_wire::gpu::{
    CapsetId, DetachBacking, PixelFormat, Rect, ResourceCreate2d, ResourceFlush, ResourceId,
    ResourceUnref, SetScanout,
};
use despina_wire::neptune::Id;
use despina_wire::neptune::types::{BindFlags, Format};
use fastrand::Rng;

use crate::{NO_CONTEXT, assert_plain_screen, assert_screen, show};

const SEEDS: u64 = 4;
const FRAME_SEGMENT_SIZE: usize = 16 << 20;

struct Windows {
    guest: TestGuest,
    random: Option<Rng>,
    /// Windows's own guest device, whose main context is never created.
    gdi: GuestDevice,
    frame_segment: Backing,
    frame_object: Option<ResourceId>,
    /// The standard primary and the shadow surface.
    surfaces: Vec<Surface>,
    compositor: Option<Canvas>,
    primaries: Vec<SharedTexture>,
    size: [u32; 2],
}

impl Windows {
    fn in_any_order(&mut self, steps: &[&dyn Fn(&mut Self)]) {
        let mut steps = steps.to_vec();
        for random in self.random.iter_mut() {
            random.shuffle(&mut steps);
        }
        for step in steps {
            step(self);
        }
    }

    fn whole(&self) -> Rect {
        Rect::of_size(self.size[0], self.size[1])
    }

    fn add_surface(&mut self) {
        self.surfaces.push(
            Surface::new(
                &self.guest.adapter,
                PixelFormat::B8G8R8A8,
                self.size[0],
                self.size[1],
            )
            .unwrap(),
        );
        self.gdi.own(self.surfaces.last().unwrap().resource);
    }

    fn free_frame_object(&mut self) {
        if let Some(resource) = self.frame_object.take() {
            self.guest
                .adapter
                .post(
                    NO_CONTEXT,
                    &DetachBacking {
                        resource,
                        padding: 0,
                    },
                )
                .unwrap();
            self.guest
                .adapter
                .post(
                    NO_CONTEXT,
                    &ResourceUnref {
                        resource,
                        padding: 0,
                    },
                )
                .unwrap();
        }
    }

    fn new_frame_object(&mut self) {
        self.free_frame_object();
        let adapter = &self.guest.adapter;
        let [width, height] = self.size;
        let resource = *self.frame_object.insert(adapter.new_resource());
        adapter
            .post(
                NO_CONTEXT,
                &ResourceCreate2d {
                    resource,
                    format: PixelFormat::B8G8R8X8,
                    width,
                    height,
                },
            )
            .unwrap();
        self.frame_segment.attach(adapter, resource).unwrap();
        self.hide_display();
    }

    fn hide_display(&mut self) {
        self.guest
            .adapter
            .post(
                NO_CONTEXT,
                &ResourceFlush {
                    rect: self.whole(),
                    resource: self.frame_object.unwrap(),
                    padding: 0,
                },
            )
            .unwrap();
    }

    fn compositor(&mut self) -> &mut Canvas {
        self.compositor.as_mut().unwrap()
    }

    fn new_primaries(&mut self) {
        let desc = texture_desc(
            self.size[0],
            self.size[1],
            Format::B8G8R8A8_UNORM,
            BindFlags::RENDER_TARGET,
        );
        self.primaries = [(); 2]
            .map(|()| self.compositor().device.shared_texture(&desc).unwrap())
            .into();
    }

    /// Draws into the next primary, and flips to it once its fence has retired.
    fn compose(&mut self, draw: impl FnOnce(&mut Canvas)) {
        self.primaries.rotate_left(1);
        let primary = self.primaries[0];
        let size = self.size;
        let compositor = self.compositor();
        compositor.view = compositor
            .device
            .target(primary.id, size, Id::NULL)
            .unwrap();
        draw(compositor);
        compositor.device.release(compositor.view).unwrap();
        compositor.device.finish_frame().unwrap();
        show(&self.guest, &primary.as_allocation());
    }

    fn boot_to_desktop(machine: &Rc<Simulator>, delivery: Delivery, seed: u64) -> Self {
        let adapter = Adapter::boot(machine.clone(), Driver::Triton, delivery).unwrap();
        let capsets: Vec<_> = adapter
            .capsets
            .iter()
            .map(|capset| (capset.id, capset.max_version))
            .collect();
        assert_eq!(
            (capsets, adapter.capsets[1].max_size),
            (vec![(CapsetId::VIRGL2, 2), (CapsetId::NEPTUNE, 0)], 60)
        );
        assert!(adapter.edid.len() >= 128 && !machine.hardware.screen.shown().is_claimed);
        let mut windows = Self {
            random: (seed > 0).then(|| Rng::with_seed(seed)),
            gdi: GuestDevice::new(&adapter),
            frame_segment: Backing::new(&adapter, FRAME_SEGMENT_SIZE).unwrap(),
            guest: TestGuest {
                adapter,
                machine: machine.clone(),
            },
            frame_object: None,
            surfaces: Vec::new(),
            compositor: None,
            primaries: Vec::new(),
            size: [1024, 768],
        };
        windows.in_any_order(&[
            &Self::add_surface,
            &Self::new_frame_object,
            &Self::add_surface,
        ]);
        windows.guest.assert_no_errors();
        assert!(
            !machine.hardware.screen.shown().is_claimed,
            "the frame object's flush took the screen"
        );

        let [primary, shadow] = [windows.surfaces[0], windows.surfaces[1]];
        let dirty = Rect {
            x: 100,
            y: 50,
            width: 200,
            height: 20,
        };
        show(&windows.guest, &Allocation::Primary(primary));
        shadow.backing.write(&bgra(0x33_66cc, 1024 * 768));
        windows.in_any_order(&[
            &|windows| {
                windows
                    .gdi
                    .blit(
                        &Allocation::Paged(shadow),
                        &Allocation::Primary(primary),
                        &[dirty],
                    )
                    .unwrap()
            },
            &|windows| {
                windows.guest.adapter.forget(
                    windows
                        .guest
                        .adapter
                        .flip(&Allocation::Primary(primary))
                        .unwrap(),
                )
            },
        ]);
        windows.guest.assert_no_errors();
        assert_screen(&windows.guest, windows.size, 0, (dirty, 0x33_66cc));

        windows.compositor = Some(Canvas::new(&windows.guest));
        windows.new_primaries();
        for colour in [0x10_2030, 0x40_5060, 0x70_8090] {
            windows.compose(|canvas| canvas.fill(colour));
            assert_plain_screen(&windows.guest, windows.size, colour);
        }
        windows
    }

    fn resize(&mut self, size: [u32; 2]) {
        self.guest
            .machine
            .hardware
            .gpu
            .set_display_size(DisplaySize::nearest(size[0], size[1]));
        assert_eq!(
            self.guest.adapter.await_display_event(),
            Ok(Rect::of_size(size[0], size[1]))
        );
        self.hide_display();
        if self.random.as_mut().is_none_or(Rng::bool) {
            self.guest
                .adapter
                .post(NO_CONTEXT, &SetScanout::default())
                .unwrap();
        }
        self.size = size;
        self.in_any_order(&[
            &|windows| {
                for old in std::mem::take(&mut windows.primaries) {
                    windows
                        .compositor()
                        .device
                        .process()
                        .runtime()
                        .unwrap()
                        .close(old.resource)
                        .unwrap();
                    windows.compositor().device.release(old.id).unwrap();
                }
                windows.new_primaries();
            },
            &|windows| {
                for old in std::mem::take(&mut windows.surfaces) {
                    windows
                        .guest
                        .adapter
                        .post(
                            NO_CONTEXT,
                            &DetachBacking {
                                resource: old.resource,
                                padding: 0,
                            },
                        )
                        .unwrap();
                    windows.gdi.close(old.resource).unwrap();
                }
                for _ in 0..2 {
                    windows.add_surface();
                }
            },
            &Self::new_frame_object,
        ]);
        self.compose(|canvas| canvas.clear(0x0a_0b0c));
        assert_plain_screen(&self.guest, size, 0x0a_0b0c);
    }

    /// An application starts, presents in both ways, sees a resize, and exits or is killed.
    fn application(&mut self, is_killed: bool) {
        let window = Rect::of_size(800, 600);
        self.guest.assert_no_errors();
        let before = self.guest.machine.hardware.gpu.usage();
        let mut application =
            Canvas::on_device(self.guest.device(), [800, 600], Format::R8G8B8A8_UNORM);
        let back_buffer = application.texture;
        let process = application.device.process().clone();
        let opened = self.compositor().device.open(&back_buffer).unwrap();
        self.compositor().sample(opened);
        let staging = Surface::new(&self.guest.adapter, PixelFormat::B8G8R8X8, 800, 600).unwrap();
        process.runtime().unwrap().own(staging.resource);
        process.runtime().unwrap().attach(staging.resource).unwrap();

        for colour in [0xff_8000, 0x12_34ab] {
            application.fill(colour);
            application.device.finish_frame().unwrap();
            self.in_any_order(&[
                &|windows| {
                    windows.compose(Canvas::draw);
                    assert_screen(&windows.guest, windows.size, 0, (window, colour));
                },
                &|_| {
                    process
                        .runtime()
                        .unwrap()
                        .blit(
                            &back_buffer.as_allocation(),
                            &Allocation::Paged(staging),
                            &[window],
                        )
                        .unwrap();
                    assert!(colours(&staging.pixels()) == vec![colour; 800 * 600]);
                },
            ]);
        }
        self.resize(if is_killed { [1280, 720] } else { [2560, 1440] });

        let ring_offset = application.device.ring.shmem.offset;
        let pending = is_killed.then(|| {
            process
                .transport
                .submit(process.next_event_timeline(), &[])
                .unwrap()
        });
        if !is_killed {
            application.device.ring.destroy().unwrap();
        }
        process.end().unwrap();
        // Another process's first blob is queued right behind.
        let newcomer = GuestDevice::for_neptune(&self.guest.adapter, "neptune-win32").unwrap();
        let blob = newcomer.shmem(2 << 20).unwrap();
        assert!(blob.offset == ring_offset && blob.memory.to_vec().iter().all(|&byte| byte == 0));
        if let Some(request_id) = pending {
            drop(self.guest.adapter.wait(request_id).unwrap());
        }

        self.compose(Canvas::draw);
        assert_screen(&self.guest, self.size, 0, (window, 0x12_34ab));
        self.in_any_order(&[
            &|windows| {
                windows
                    .compositor()
                    .device
                    .process()
                    .runtime()
                    .unwrap()
                    .close(back_buffer.resource)
                    .unwrap()
            },
            &|windows| {
                windows
                    .compositor()
                    .device
                    .process()
                    .transport
                    .close(back_buffer.resource)
                    .unwrap()
            },
            &|windows| windows.compositor().device.release(opened).unwrap(),
            &|_| newcomer.destroy().unwrap(),
        ]);
        self.guest.assert_no_errors();
        assert_eq!(self.guest.machine.hardware.gpu.usage(), before);
    }

    /// With a fence pending and blobs mapped. Without a farewell, it is the machine's reset.
    fn reset(mut self, has_farewell: bool) {
        let process = self.compositor().device.process().clone();
        self.guest
            .adapter
            .forget(process.transport.submit(63, &[]).unwrap());
        let ring = self.compositor().device.ring.shmem.memory;
        if has_farewell {
            self.free_frame_object();
            self.guest
                .adapter
                .post(NO_CONTEXT, &SetScanout::default())
                .unwrap();
        }
        let freed = self.guest.adapter.stop().unwrap();
        for memory in freed.iter() {
            memory.write(0, &vec![0xa5; memory.size()]);
        }
        // Messages that were sent before the reset are the interrupt controller's by now.
        let platform = self.guest.adapter.platform();
        for _ in 0..3 {
            platform.take_interrupt();
        }

        eventually("the boot framebuffer has the screen", || {
            !self.guest.machine.hardware.screen.shown().is_claimed
        });
        let_other_threads_run();
        assert!(
            freed
                .iter()
                .all(|memory| memory.to_vec().iter().all(|&byte| byte == 0xa5))
        );
        assert_eq!(
            (
                platform.take_interrupt(),
                self.guest.machine.hardware.gpu.usage()
            ),
            (None, Default::default())
        );
        assert!(
            ring.to_vec().iter().all(|&byte| byte == 0),
            "the window is not empty"
        );
    }
}

fn run_display_only(machine: &Rc<Simulator>, delivery: Delivery) {
    let mut driver = DisplayOnly::boot(machine.clone(), delivery).unwrap();
    let guest = TestGuest {
        adapter: driver.adapter.clone(),
        machine: machine.clone(),
    };
    driver.frame_segment.write(&bgra(0x00_78d7, 800 * 600));
    driver.set_mode(800, 600).unwrap();
    guest.assert_no_errors();
    assert_plain_screen(&guest, [800, 600], 0x00_78d7);
    driver.adapter.stop().unwrap();
    for _ in 0..3 {
        guest.adapter.platform().take_interrupt();
    }
    eventually("the boot framebuffer has the screen", || {
        !machine.hardware.screen.shown().is_claimed
    });
}

pub(crate) fn run_sessions(machine: Rc<Simulator>, delivery: Delivery) {
    for seed in 0..SEEDS {
        let mut windows = Windows::boot_to_desktop(&machine, delivery, seed);
        if seed == 0 {
            assert_eq!(
                windows.guest.adapter.display_mode(),
                Ok(Rect::of_size(1920, 1080))
            );
        }
        windows.application(false);
        windows.application(true);
        windows.reset(seed % 2 == 0);
        if seed == 1 {
            run_display_only(&machine, delivery);
        }
    }
}

#[test]
fn sessions_on_intx() {
    run_sessions(machine(Options::default()), Delivery::Intx);
}

#[test]
fn sessions_on_msix() {
    run_sessions(machine(Options::default()), Delivery::MsiX);
}

#[test]
fn triton_replaces_the_display_only_driver_and_draws_a_desktop() {
    run_desktop(machine(Options::default()));
}

pub(crate) fn run_desktop(machine: Rc<Simulator>) {
    use despina_test_image::{Message, Sabotage, Scene};
    run_display_only(&machine, Delivery::MsiX);
    let mut passed = false;
    let mut hear = |message: Message<'_>| match message {
        Message::Resize { width, height } => machine
            .hardware
            .gpu
            .set_display_size(DisplaySize::nearest(width, height)),
        other => passed = matches!(other, Message::Passed { .. }),
    };
    despina_test_image::run(
        Scene::Desktop,
        Sabotage::None,
        machine.clone(),
        Delivery::Intx,
        &mut hear,
    )
    .unwrap();
    assert!(passed);
}
