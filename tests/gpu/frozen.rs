//! One context's ring thread stops in the middle of a call, as it would in a hung driver.

use std::sync::atomic::{AtomicBool, Ordering};

use despina_driver::kernel::{Allocation, Surface};
use despina_driver::neptune::Ring;
use despina_test_support::{Canvas, TestGuest, colours, eventually};
use despina_wire::gpu::{PixelFormat, Rect};
use despina_wire::neptune::EventToken;
use despina_wire::neptune::calls::device_context::Draw;
use despina_wire::neptune::transport::{DestroyRing, EventRegister, NotifyRing};
use parking_lot::Mutex;

use crate::{assert_plain_screen, show};

const MARKED_VERTEX: u32 = 987_654_321;

static THAW: Mutex<()> = Mutex::new(());
static IS_FROZEN: AtomicBool = AtomicBool::new(false);

/// A call is logged with its session locked, so a logger that blocks holds all that a stuck call
/// would.
struct Freezer;

impl log::Log for Freezer {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target() == "despina::calls"
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata())
            && record
                .args()
                .to_string()
                .contains(&MARKED_VERTEX.to_string())
        {
            IS_FROZEN.store(true, Ordering::Release);
            drop(THAW.lock());
        }
    }

    fn flush(&self) {}
}

#[test]
fn every_request_is_still_answered_and_other_contexts_keep_presenting() {
    let guest = TestGuest::default();
    let mut victim = Canvas::new(&guest);
    let mut other = Canvas::new(&guest);
    victim.fill(0xaa_0000);
    victim.device.finish_frame().unwrap();
    log::set_logger(&Freezer).unwrap();
    log::set_max_level(log::LevelFilter::Trace);
    let frozen = THAW.lock();
    victim
        .device
        .run(&Draw {
            vertex_count: 0,
            start_vertex_location: MARKED_VERTEX,
        })
        .unwrap();
    eventually("the ring is frozen", || IS_FROZEN.load(Ordering::Acquire));
    log::set_max_level(log::LevelFilter::Off);
    let mut others_present = |colour| {
        other.fill(colour);
        other.device.finish_frame().unwrap();
        show(&guest, &other.texture.as_allocation());
        assert_plain_screen(&guest, [Canvas::SIDE; 2], colour);
    };
    others_present(1);

    // What the frozen process itself asks of the control queue.
    let process = victim.device.process();
    let ring = victim.device.ring.id;
    process.submit(&NotifyRing { ring }).unwrap();
    process
        .submit(&EventRegister {
            token: EventToken(4),
        })
        .unwrap();
    Ring::new(process, 4096).unwrap();
    let pending = process.transport.submit(40, &[]).unwrap();
    show(&guest, &victim.texture.as_allocation());
    assert_plain_screen(&guest, [Canvas::SIDE; 2], 0xaa_0000);
    let staging = Surface::new(&guest.adapter, PixelFormat::B8G8R8X8, 16, 16).unwrap();
    process
        .runtime()
        .unwrap()
        .blit(
            &victim.texture.as_allocation(),
            &Allocation::Paged(staging),
            &[Rect::of_size(16, 16)],
        )
        .unwrap();
    assert_eq!(colours(&staging.pixels()), [0xaa_0000; 256]);

    // This has to wait for the ring. It fails at its deadline, and takes the context's fences with
    // it.
    let destroy = despina_driver::neptune::command(Default::default(), &DestroyRing { ring });
    let destroy = process.transport.submit(0, &destroy).unwrap();
    others_present(2);
    assert!(guest.adapter.wait(destroy).unwrap().header.kind.is_error());
    guest.adapter.wait(pending).unwrap();
    process.end().unwrap();
    others_present(3);
    guest.assert_no_errors();
    guest.adapter.stop().unwrap();
    drop(frozen);
}
