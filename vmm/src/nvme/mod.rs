//! An NVM Express 1.4 controller with one namespace. A few threads run its commands, so no CPU
//! waits for the disk.

mod admin;
mod controller;
mod events;
mod features;
mod identify;
mod io;
mod prp;
mod queues;
mod spec;

use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};
use vm_memory::GuestMemoryMmap;

use self::controller::{Controller, Work};
use self::io::Medium;
use crate::DiskSpace;
use crate::disk::Disk;
use crate::lifecycle::{Lifecycle, StillBusy};
use crate::pci::{Bar, BusMaster, Identity, MsixLayout, PciFunction, RED_HAT, SingleBar, Wiring};
use crate::registers::{BusDevice, read_dwords, written_dwords};
use crate::worker::{Gate, Worker};

const NAMESPACE: u32 = 1;
/// How many commands can wait for the host's disk at once.
const THREADS: usize = 8;

#[derive(Clone)]
pub struct NvmeDrive {
    pub disk: Arc<Disk>,
    /// Up to 20 ASCII characters. Windows tells disks apart by it.
    pub serial: String,
}

impl NvmeDrive {
    pub const MAX_COUNT: usize = 8;
}

pub(crate) fn function(
    wiring: Wiring,
    drive: &NvmeDrive,
    disk_space: &DiskSpace,
    memory: GuestMemoryMmap,
) -> std::io::Result<impl PciFunction + use<>> {
    let identity = Identity {
        vendor: RED_HAT,
        device: 0x0010,
        revision: 2,
        class: [0x01, 0x08, 0x02],
    };
    // The admin queue has a vector, and so has each other.
    let vectors = (1 + queues::IO_QUEUES).to_le_bytes()[0];
    SingleBar::new(
        wiring,
        identity,
        MsixLayout {
            bar: Bar(0),
            table: 0x2000,
            pending_bits: 0x3000,
            vectors,
        },
        |interrupts| {
            let controller = Controller::new(drive.clone(), memory.clone(), interrupts);
            let state = Mutex::new(State {
                controller,
                is_dropped: false,
            });
            let medium = Medium {
                disk: drive.disk.clone(),
                disk_space: disk_space.clone(),
            };
            let shared = Arc::new(Shared {
                state,
                has_work: Condvar::new(),
                gate: Gate::default(),
                medium,
                memory,
            });
            let mut nvme = Nvme {
                shared,
                workers: Vec::new(),
            };
            for _ in 0..THREADS {
                let shared = nvme.shared.clone();
                nvme.workers
                    .push(Worker::start("nvme", move || shared.serve())?);
            }
            Ok(nvme)
        },
    )
}

struct State {
    controller: Controller,
    is_dropped: bool,
}

struct Shared {
    state: Mutex<State>,
    has_work: Condvar,
    /// A thread holds a pass from fetching a command until it has posted the completion.
    gate: Gate,
    medium: Medium,
    memory: GuestMemoryMmap,
}

impl Shared {
    fn serve(&self) {
        let mut state = self.state.lock();
        while !state.is_dropped {
            if state.controller.has_work()
                && let Some(_pass) = self.gate.try_enter()
            {
                self.run_next(&mut state);
            } else {
                self.has_work.wait(&mut state);
            }
        }
    }

    fn run_next(&self, state: &mut MutexGuard<'_, State>) {
        if let Some(work) = state.controller.take_work() {
            if state.controller.has_work() {
                self.has_work.notify_one();
            }
            let has_write_cache = state.controller.session.features.has_write_cache();
            let outcome = MutexGuard::unlocked(state, || match &work {
                Work::Io(_, command) => {
                    io::run(command, &self.medium, &self.memory, has_write_cache)
                }
                Work::FinalFlush => self.medium.flush(),
            });
            state.controller.finish(work, outcome);
        }
    }
}

struct Nvme {
    shared: Arc<Shared>,
    workers: Vec<Worker>,
}

impl BusDevice for Nvme {
    fn read(&mut self, offset: u64, data: &mut [u8]) {
        let state = self.shared.state.lock();
        read_dwords(offset, data, |register| state.controller.read(register));
    }

    fn write(&mut self, offset: u64, data: &[u8]) {
        let controller = &mut self.shared.state.lock().controller;
        written_dwords(offset, data)
            .for_each(|(register, value)| controller.write(register, value));
        if controller.has_work() {
            self.shared.has_work.notify_one();
        }
    }
}

impl BusMaster for Nvme {
    fn set_bus_master(&mut self, is_master: bool) {
        self.shared.state.lock().controller.is_bus_master = is_master;
        self.shared.has_work.notify_one();
    }
}

impl Lifecycle for Nvme {
    fn start(&mut self) {
        self.resume();
    }

    /// A command that waits for the host's disk, or for space on it, stays in flight.
    fn pause(&mut self) -> Result<(), StillBusy> {
        self.shared.gate.close()
    }

    fn resume(&mut self) {
        // A thread that has found the gate closed keeps this lock until it waits.
        let _state = self.shared.state.lock();
        self.shared.gate.open();
        self.shared.has_work.notify_one();
    }

    /// Only the disk outlasts the board, and that is meant to keep what the guest wrote.
    fn reset(&mut self) {}

    fn stop(&mut self) {
        self.shared.state.lock().is_dropped = true;
        self.shared.has_work.notify_all();
        for worker in &mut self.workers {
            worker.join();
        }
    }
}

impl Drop for Nvme {
    fn drop(&mut self) {
        self.stop();
    }
}
