//! An Intel High Definition Audio controller with one output. A thread takes its samples at the pace of the clock.

mod codec;
mod controller;
mod registers;
mod speaker;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use std::{io, thread};

use parking_lot::{Mutex, MutexGuard};
use vm_memory::GuestMemoryMmap;

use self::controller::Controller;
pub use self::speaker::Speaker;
use crate::pci::{Identity, PciFunction, SingleBar, Wiring};
use crate::registers::BusDevice;
use crate::worker::Worker;

const TICK: Duration = Duration::from_millis(3);

pub(crate) fn function(
    wiring: Wiring,
    speaker: Arc<Speaker>,
    memory: GuestMemoryMmap,
) -> io::Result<impl PciFunction + use<>> {
    const SIGNALLING_MODE: usize = 0x40;
    let identity = Identity { vendor: 0x8086, device: 0x2668, revision: 1, class: [0x04, 0x03, 0x00] };
    let mut function = SingleBar::with_pin(wiring, identity, |interrupts| {
        let controller = Arc::new(Mutex::new(Controller::new(memory, interrupts)));
        let shared = controller.clone();
        io::Result::Ok(Card { controller, worker: Worker::start("sound", move || play(&shared, &speaker))? })
    })?;
    // Rather than AC '97.
    function.config.define(SIGNALLING_MODE, &[1], &[]);
    Ok(function)
}

fn play(controller: &Mutex<Controller>, speaker: &Speaker) {
    let mut controller = controller.lock();
    while !controller.is_dropped {
        let samples = if speaker.is_paused.load(Ordering::Relaxed) { Some(Vec::new()) } else { controller.advance() };
        MutexGuard::unlocked(&mut controller, || match samples {
            Some(samples) => {
                speaker.play(samples);
                thread::sleep(TICK);
            }
            None => thread::park(),
        });
    }
}

struct Card {
    controller: Arc<Mutex<Controller>>,
    worker: Worker,
}

impl BusDevice for Card {
    fn read(&mut self, offset: u64, data: &mut [u8]) {
        self.controller.lock().read(offset, data);
    }

    fn write(&mut self, offset: u64, data: &[u8]) {
        self.controller.lock().write(offset, data);
        self.worker.thread().unpark();
    }
}

impl Drop for Card {
    fn drop(&mut self) {
        self.controller.lock().is_dropped = true;
        self.worker.thread().unpark();
    }
}
