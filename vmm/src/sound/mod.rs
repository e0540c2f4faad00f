//! An Intel High Definition Audio controller with one output. A thread takes its samples at the
//! pace of the clock.

mod codec;
mod controller;
mod registers;
mod speaker;

use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use parking_lot::Mutex;
use vm_memory::GuestMemoryMmap;

use self::controller::Controller;
pub use self::speaker::AudioOutput;
use crate::pci::{BusMaster, Identity, PciFunction, SingleBar, Wiring};
use crate::worker::Ticking;

const TICK: Duration = Duration::from_millis(3);

pub(crate) fn function(
    wiring: Wiring,
    speaker: Arc<AudioOutput>,
    memory: GuestMemoryMmap,
) -> io::Result<impl PciFunction + use<>> {
    const SIGNALLING_MODE: usize = 0x40;
    let identity = Identity {
        vendor: 0x8086,
        device: 0x2668,
        revision: 1,
        class: [0x04, 0x03, 0x00],
    };
    let mut function = SingleBar::with_pin(wiring, identity, |interrupts| {
        Ticking::new(
            "sound",
            Controller::new(memory, interrupts),
            move |controller| play(controller, &speaker),
        )
    })?;
    // Rather than AC '97.
    function.config.define(SIGNALLING_MODE, &[1], &[]);
    Ok(function)
}

impl BusMaster for Ticking<Controller> {
    fn set_bus_master(&mut self, is_master: bool) {
        self.device.lock().set_bus_master(is_master);
        self.tick_now();
    }
}

fn play(controller: &Mutex<Controller>, speaker: &AudioOutput) -> Option<Duration> {
    let samples = controller.lock().advance()?;
    speaker.play(samples);
    // A guest that polls its position must not make this run any more often.
    thread::sleep(TICK);
    Some(Duration::ZERO)
}
