//! Long runs. They count this process's threads, descriptors and memory, so they have it to
//! themselves, in turn.

use std::collections::HashSet;
use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use despina_driver::kernel::Delivery;
use despina_driver::neptune::{SharedTexture, texture_desc};
use despina_gpu::DisplaySize;
use despina_test_image::{Message, Pipeline, Sabotage, Scene};
use despina_test_support::{Canvas, TestGuest, eventually, let_other_threads_run, shaders};
use despina_wire::neptune::Id;
use despina_wire::neptune::interfaces::Texture2D;
use despina_wire::neptune::types::{BindFlags, Format};
use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

/// Waits for the test's turn, and sets the allocator up as `despina` does.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    despina_vmm::heap::limit_arenas();
    TURN.lock()
}

#[derive(Clone, Copy, Debug)]
struct Footprint {
    threads: usize,
    descriptors: usize,
    mappings: usize,
    resident_mib: usize,
}

impl Footprint {
    fn now() -> Self {
        let resident_pages: usize = fs::read_to_string("/proc/self/statm")
            .unwrap()
            .split(' ')
            .nth(1)
            .unwrap()
            .parse()
            .unwrap();
        // The harness's threads come and go as tests do.
        let is_ours = |task: &fs::DirEntry| {
            fs::read_to_string(task.path().join("comm")).is_ok_and(|name| !name.starts_with("a_"))
        };
        Self {
            threads: fs::read_dir("/proc/self/task")
                .unwrap()
                .flatten()
                .filter(is_ours)
                .count(),
            descriptors: fs::read_dir("/proc/self/fd").unwrap().count(),
            mappings: fs::read_to_string("/proc/self/maps")
                .unwrap()
                .lines()
                .count(),
            resident_mib: resident_pages >> 8,
        }
    }
}

fn report(what: &str, before: Footprint, after: Footprint) {
    println!("{what}: from {before:?} to {after:?}");
}

#[test]
fn a_crowd_of_threads_shares_a_few_arenas() {
    const THREADS: usize = 32;
    /// Each of glibc's arenas starts on a multiple of this.
    const ARENA_SIZE: usize = 64 << 20;
    let _alone = alone();
    let all_alive = Barrier::new(THREADS);
    let arena = || {
        let block = std::hint::black_box(vec![0_u8; 4096]);
        all_alive.wait();
        block.as_ptr().addr() / ARENA_SIZE
    };
    let arenas: HashSet<usize> = thread::scope(|scope| {
        [(); THREADS]
            .map(|()| scope.spawn(arena))
            .map(|thread| thread.join().unwrap())
            .into()
    });
    // The harness's threads may have made a few before the limit was set.
    assert!(arenas.len() <= 8, "{} arenas", arenas.len());
}

#[test]
fn a_million_draws_with_changing_constants_run_in_flat_memory() {
    let _alone = alone();
    let mut canvas = Canvas::on_device(
        TestGuest::default().device(),
        [1, 1],
        Format::B8G8R8A8_UNORM,
    );
    // The guest never flushes, and never waits for the GPU.
    let mut draw = |draws: std::ops::Range<u32>| {
        for colour in draws {
            canvas.fill(colour);
        }
        canvas.device.ring.drain().unwrap();
        Footprint::now()
    };
    // By then the driver has been all the way round its 16 MiB of slots.
    let warm = draw(0..300_000);
    let end = draw(300_000..1_300_000);
    report("a million draws", warm, end);
    assert!(end.resident_mib <= warm.resident_mib + 32 && end.mappings <= warm.mappings + 8192);
    assert_eq!(canvas.colour(), 1_299_999);
}

#[test]
fn a_desktop_is_as_it_was_after_five_hundred_processes_are_killed_in_mid_frame() {
    let _alone = alone();
    let guest = TestGuest::default();
    let mut survivor = Canvas::new(&guest);
    survivor.assert_healthy();
    let usage = guest.machine.hardware.gpu.usage();
    let idle = Footprint::now();
    let kill_ten = || {
        for colour in 0..10 {
            let mut victim = Canvas::on_device(guest.device(), [512; 2], Format::B8G8R8A8_UNORM);
            victim.fill(colour);
            guest.adapter.forget(victim.device.submit_frame().unwrap());
            for _ in 0..50 {
                victim.fill(colour);
            }
            victim.device.process().end().unwrap();
        }
        guest.adapter.wait_until_idle().unwrap();
        eventually("the threads and descriptors are given back", || {
            let now = Footprint::now();
            now.threads <= idle.threads && now.descriptors <= idle.descriptors
        });
    };
    // A dead context waits for the GPU. On a busy host hundreds could be waiting at once, and the
    // allocator would keep that peak, which is no leak.
    let kill = |count: u32| {
        for _ in 0..count / 10 {
            kill_ten();
        }
        Footprint::now()
    };
    // The allocator's arenas fill at first, so the first few are not counted.
    let before = kill(50);
    let after = kill(500);
    report("500 killed processes", before, after);
    assert!(
        after.resident_mib <= before.resident_mib + 48 && after.mappings <= before.mappings + 100
    );
    assert_eq!(guest.machine.hardware.gpu.usage(), usage);
    survivor.assert_healthy();
}

/// Gives a canvas a new texture to draw into, as a swap chain does when its window changes.
fn resize(canvas: &mut Canvas, [width, height]: [u32; 2]) {
    let device = &mut canvas.device;
    let SharedTexture { id, resource, .. } = canvas.texture;
    device.release(canvas.view).unwrap();
    device.release(id).unwrap();
    device.process().runtime().unwrap().close(resource).unwrap();
    let desc = texture_desc(
        width,
        height,
        Format::B8G8R8A8_UNORM,
        BindFlags::RENDER_TARGET,
    );
    canvas.texture = device.shared_texture(&desc).unwrap();
    canvas.view = device
        .target(canvas.texture.id, [width, height], Id::NULL)
        .unwrap();
}

struct Application {
    canvas: Canvas,
    /// Its texture, as the compositor has opened it.
    window: Id<Texture2D>,
}

struct Desktop<'a> {
    guest: &'a TestGuest,
    compositor: Canvas,
    applications: Vec<Application>,
}

impl<'a> Desktop<'a> {
    const MOST_APPLICATIONS: usize = 6;

    fn start(guest: &'a TestGuest) -> Self {
        let mut compositor = Canvas::on_device(guest.device(), [640, 480], Format::B8G8R8A8_UNORM);
        compositor.use_shaders(shaders::COVER, shaders::COPY);
        Self {
            guest,
            compositor,
            applications: Vec::new(),
        }
    }

    fn step(&mut self, rng: &mut Rng) {
        let size = [rng.u32(1..640), rng.u32(1..480)];
        match (rng.u8(..16), rng.choice(0..self.applications.len())) {
            (0..3, _) | (_, None) if self.applications.len() < Self::MOST_APPLICATIONS => {
                self.show(
                    Canvas::on_device(self.guest.device(), size, Format::B8G8R8A8_UNORM),
                    rng,
                );
            }
            (3, _) => {
                let gpu = &self.guest.machine.hardware.gpu;
                let width = if self.guest.adapter.display_mode().unwrap().width < 900 {
                    1024
                } else {
                    800
                };
                gpu.set_display_size(DisplaySize::nearest(width, 480 + size[1]));
                let mode = self.guest.adapter.await_display_event().unwrap();
                resize(&mut self.compositor, [mode.width, mode.height]);
            }
            (4..7, Some(index)) => {
                let mut canvas = self.hide(index);
                self.guest
                    .adapter
                    .forget(canvas.device.submit_frame().unwrap());
                if rng.bool() {
                    // It is killed in mid-frame.
                    for colour in 0..50 {
                        canvas.fill(colour);
                    }
                    return canvas.device.process().end().unwrap();
                }
                let process = canvas.device.process().clone();
                canvas.device.ring.destroy().unwrap();
                process.end().unwrap();
            }
            (7..10, Some(index)) => {
                let mut canvas = self.hide(index);
                resize(&mut canvas, size);
                self.show(canvas, rng);
            }
            (_, index) => self.present(index.unwrap_or(0), rng.u32(..1 << 24)),
        }
    }

    fn show(&mut self, canvas: Canvas, rng: &mut Rng) {
        let window = self.compositor.device.open(&canvas.texture).unwrap();
        self.applications.push(Application { canvas, window });
        self.present(self.applications.len() - 1, rng.u32(..1 << 24));
    }

    fn hide(&mut self, index: usize) -> Canvas {
        let Application { canvas, window } = self.applications.swap_remove(index);
        let device = &mut self.compositor.device;
        device.bind_picture(Id::NULL).unwrap();
        device.release(window).unwrap();
        let process = device.process();
        process
            .runtime()
            .unwrap()
            .close(canvas.texture.resource)
            .unwrap();
        process.transport.close(canvas.texture.resource).unwrap();
        canvas
    }

    /// An application's frame goes through the compositor to the screen.
    fn present(&mut self, index: usize, colour: u32) {
        let Application { canvas, window } = &mut self.applications[index];
        let adapter = &self.guest.adapter;
        canvas.fill(colour);
        canvas.device.finish_frame().unwrap();
        let view = self.compositor.device.shader_view(*window).unwrap();
        self.compositor.device.bind_picture(view).unwrap();
        self.compositor.device.release(view).unwrap();
        self.compositor.draw();
        self.compositor.device.finish_frame().unwrap();
        adapter
            .wait(
                adapter
                    .flip(&self.compositor.texture.as_allocation())
                    .unwrap(),
            )
            .unwrap()
            .check()
            .unwrap();
        assert_eq!(self.guest.screen().1[0], colour);
    }

    fn close_all(&mut self) {
        while !self.applications.is_empty() {
            self.hide(0).device.process().end().unwrap();
        }
        resize(&mut self.compositor, [640, 480]);
        self.compositor.device.finish_frame().unwrap();
        self.guest.adapter.wait_until_idle().unwrap();
    }
}

/// Repeats a round that should leave things as they were, for half of the soak's time.
fn assert_flat(what: &str, warm_up_rounds: u32, mut round: impl FnMut()) {
    let seconds = env::var("DESPINA_SOAK_SECONDS").map_or(6, |seconds| seconds.parse().unwrap());
    // Contexts are freed by threads of their own, so the counts take a moment to come to rest.
    let at_rest = |footprint: Footprint| {
        let_other_threads_run();
        let now = Footprint::now();
        ((now.threads, now.descriptors) == (footprint.threads, footprint.descriptors))
            .then_some(now)
    };
    for _ in 0..warm_up_rounds {
        round();
    }
    let before = std::iter::repeat_with(|| at_rest(Footprint::now()))
        .flatten()
        .next()
        .unwrap();
    let start = Instant::now();
    let mut rounds = 0;
    while rounds == 0 || start.elapsed() < Duration::from_secs(seconds) / 2 {
        round();
        rounds += 1;
    }
    eventually("the threads and descriptors are given back", || {
        let now = Footprint::now();
        now.threads <= before.threads && now.descriptors <= before.descriptors
    });
    let after = Footprint::now();
    report(&format!("{rounds} {what}"), before, after);
    assert!(
        after.resident_mib <= before.resident_mib + 96 && after.mappings <= before.mappings + 300
    );
}

/// `DESPINA_SOAK_SECONDS` says for how long. A reset frees everything, so the first half has none.
#[test]
fn a_desktop_soak_holds_memory_threads_and_descriptors_flat() {
    let _alone = alone();
    let guest = TestGuest::default();
    let mut rng = Rng::with_seed(0);
    let mut desktop = Desktop::start(&guest);
    assert_flat("rounds of 40 steps under one compositor", 6, || {
        for _ in 0..40 {
            desktop.step(&mut rng);
        }
        desktop.close_all();
    });

    let machine = guest.machine.clone();
    let reset = |guest: &TestGuest| {
        guest.adapter.stop().unwrap();
        machine.free_all_pages();
        assert_eq!(machine.hardware.gpu.usage(), Default::default());
    };
    reset(&guest);
    assert_flat("rounds of two sessions that end in a reset", 3, || {
        machine
            .hardware
            .gpu
            .set_display_size(DisplaySize::nearest(800, 600));
        let mut hear = |message: Message<'_>| {
            if let Message::Resize { width, height } = message {
                machine
                    .hardware
                    .gpu
                    .set_display_size(DisplaySize::nearest(width, height));
            }
        };
        despina_test_image::run(
            Scene::Desktop,
            Sabotage::None,
            machine.clone(),
            Delivery::MsiX,
            &mut hear,
        )
        .unwrap();

        let guest = TestGuest::boot(machine.clone(), Delivery::MsiX);
        let mut desktop = Desktop::start(&guest);
        for _ in 0..20 {
            desktop.step(&mut rng);
        }
        for Application { canvas, .. } in &mut desktop.applications {
            for colour in 0..50 {
                canvas.fill(colour);
            }
            guest.adapter.forget(canvas.device.submit_frame().unwrap());
        }
        reset(&guest);
    });
}
