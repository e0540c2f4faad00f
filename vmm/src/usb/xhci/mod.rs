//! An xHCI 1.0 controller. Its registers answer at once; a thread runs its commands and transfers.

mod commands;
mod controller;
mod endpoint;
mod interrupter;
mod port;
mod registers;
mod ring;
mod transfer;

use std::sync::Arc;
use std::time::Instant;
use std::{io, thread};

use parking_lot::{Mutex, MutexGuard};
use vm_memory::GuestMemoryMmap;

use self::controller::Controller;
use super::Waker;
use super::device::Device;
use crate::lifecycle::{Lifecycle, StillBusy};
use crate::pci::{Bar, BusMaster, Identity, MsixLayout, PciFunction, RED_HAT, SingleBar, Wiring};
use crate::registers::{BusDevice, read_dwords, written_dwords};
use crate::worker::{Gate, Worker};

const SLOTS: u8 = 64;
const INTERRUPTERS: u8 = 16;
/// The first half are USB 3, and the rest USB 2.
const PORTS: u8 = 8;

pub(super) fn function(
    wiring: Wiring,
    mut devices: Vec<Device>,
    waker: &Waker,
    memory: GuestMemoryMmap,
) -> io::Result<impl PciFunction + use<>> {
    const USB_RELEASE: usize = 0x60;
    let identity = Identity {
        vendor: RED_HAT,
        device: 0x000d,
        revision: 1,
        class: [0x0c, 0x03, 0x30],
    };
    let msix = MsixLayout {
        bar: Bar(0),
        table: 0x3000,
        pending_bits: 0x3800,
        vectors: INTERRUPTERS,
    };
    let mut function = SingleBar::new(wiring, identity, msix, |interrupts| {
        let mut controller = Controller::new(memory, interrupts);
        controller.follow_devices(&mut devices);
        let controller = Arc::new(Mutex::new(controller));
        let shared = controller.clone();
        let gate = Arc::new(Gate::default());
        let shared_gate = gate.clone();
        let worker = Worker::start("xhci", move || serve(&shared, &shared_gate, &mut devices))?;
        *waker.0.lock() = Some(worker.thread().clone());
        io::Result::Ok(Xhci {
            controller,
            gate,
            worker,
        })
    })?;
    function.config.define(USB_RELEASE, &[0x30], &[0]);
    Ok(function)
}

/// Each round runs one command, and one transfer of each endpoint, so that none can starve the
/// others.
fn serve(controller: &Mutex<Controller>, gate: &Gate, devices: &mut [Device]) {
    let mut controller = controller.lock();
    while !controller.is_dropped {
        let Some(pass) = gate.try_enter() else {
            MutexGuard::unlocked_fair(&mut controller, thread::park);
            continue;
        };
        let start = Instant::now();
        controller.follow_devices(devices);
        let mut has_progressed = controller.run_command();
        for id in controller.slots.ringing() {
            let Some(job) = controller.begin_transfer(id) else {
                continue;
            };
            let device = devices.iter_mut().find(|device| device.port == job.port);
            // A drive may wait for the host's disk.
            let answer = MutexGuard::unlocked(&mut controller, || job.run(device));
            has_progressed |= controller.finish_transfer(id, &job, answer);
        }
        // A device that was ready before this round, and was not asked, waits for a transfer and
        // not for a time.
        let ready = devices
            .iter()
            .filter_map(Device::next_due)
            .filter(|time| *time > start);
        let due = ready.chain(controller.next_due()).min();
        drop(pass);
        MutexGuard::unlocked_fair(&mut controller, || match due {
            _ if has_progressed => {}
            Some(time) => thread::park_timeout(time.saturating_duration_since(Instant::now())),
            None => thread::park(),
        });
    }
}

struct Xhci {
    controller: Arc<Mutex<Controller>>,
    /// The thread holds a pass during each round.
    gate: Arc<Gate>,
    worker: Worker,
}

impl BusDevice for Xhci {
    fn read(&mut self, offset: u64, data: &mut [u8]) {
        let controller = self.controller.lock();
        read_dwords(offset, data, |register| controller.read(register));
    }

    fn write(&mut self, offset: u64, data: &[u8]) {
        let mut controller = self.controller.lock();
        written_dwords(offset, data)
            .for_each(|(register, value)| controller.write(register, value));
        self.worker.thread().unpark();
    }
}

impl BusMaster for Xhci {
    fn set_bus_master(&mut self, is_master: bool) {
        self.controller.lock().is_bus_master = is_master;
        self.worker.thread().unpark();
    }
}

impl Lifecycle for Xhci {
    fn start(&mut self) {
        self.resume();
    }

    /// A transfer that waits for a disc's image stays in flight.
    fn pause(&mut self) -> Result<(), StillBusy> {
        self.gate.close()
    }

    fn resume(&mut self) {
        self.gate.open();
        self.worker.thread().unpark();
    }

    /// The USB devices go with the board. The keys that are held and the discs are the user's.
    fn reset(&mut self) {}

    fn stop(&mut self) {
        self.controller.lock().is_dropped = true;
        self.worker.thread().unpark();
        self.worker.join();
    }
}

impl Drop for Xhci {
    fn drop(&mut self) {
        self.stop();
    }
}
