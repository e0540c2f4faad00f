//! Runs hardware under KVM. Each boot gets a new KVM guest and a new board, so a restart leaves
//! nothing behind.

use std::sync::Arc;
use std::time::Duration;

use despina_firmware::{Architecture, Entry};
use despina_gpu::Shown;

use crate::arch::host;
use crate::events::{BootEnd, Exit, Stopper};
use crate::kvm::{self, Guest};
use crate::supervisor::Supervisor;
use crate::vcpu::Vcpus;
use crate::{Board, Error, Hardware, Remote, arch};

pub struct Ending {
    pub exit: Exit,
    pub screen: Shown,
}

pub struct Machine {
    hardware: Hardware,
    remote: Remote,
}

impl Machine {
    /// Says why KVM cannot be used, before any time goes into what else a machine needs.
    pub fn check_host() -> Result<(), Error> {
        kvm::open().map(drop)
    }

    /// The same, for a guest other than the test image.
    pub fn check_host_for_stock_guests() -> Result<(), Error> {
        Self::check_host().and_then(|()| host::check_stock_guests())
    }

    /// What a host has that has no shortcomings.
    pub const HOST_FEATURES: &str = host::FEATURES;

    /// What this host lacks that Windows needs.
    pub fn host_shortcomings() -> Result<Vec<&'static str>, Error> {
        Ok(host::shortcomings(&kvm::open()?))
    }

    pub fn new(hardware: Hardware, remote: Remote) -> Result<Self, Error> {
        if hardware.architecture != Architecture::HOST {
            return Err(Error::Unsupported(
                "KVM only runs guests of the host's own architecture",
            ));
        }
        Ok(Self { hardware, remote })
    }

    /// Runs the guest until it powers off, its time is up, or it is stopped. `load` prepares each
    /// boot's memory. This takes over SIGINT, SIGTERM and SIGHUP, which request a shutdown.
    pub fn run(
        self,
        load: impl Fn(&Board) -> Result<Entry, despina_firmware::Error>,
        timeout: Option<Duration>,
    ) -> Result<Ending, Error> {
        let mut supervisor = Supervisor::new(&self.hardware, &self.remote, timeout)?;
        loop {
            let (end, screen) = self.boot(&load, &mut supervisor)?;
            match supervisor.exit_after(end) {
                Some(exit) => return Ok(Ending { exit, screen }),
                None => log::info!("the guest restarts"),
            }
        }
    }

    /// When this returns, all that the guest has written is on the host's disks.
    fn boot(
        &self,
        load: impl Fn(&Board) -> Result<Entry, despina_firmware::Error>,
        supervisor: &mut Supervisor<'_>,
    ) -> Result<(BootEnd, Shown), Error> {
        let layout = arch::layout(&self.hardware);
        let (vm, cpus) = host::create_vm(&kvm::open()?, &self.hardware, &layout)?;
        let guest = Arc::new(Guest::new(
            vm,
            Stopper::new(&self.remote),
            arch::bar_addresses(&self.hardware),
        ));
        let board = Board::new(&self.hardware, cpus.processors, guest.clone())?;
        guest.add_ram(&board.memory)?;
        host::enter(&cpus.fds[0], &board, &load(&board)?)?;

        let board = Arc::new(board);
        let mut vcpus = Vcpus::new(cpus.fds, cpus.host_cores, board.clone(), guest.clone())?;
        self.remote.report(|progress| progress.boots += 1);
        let end = supervisor.supervise(&board, &mut vcpus, &guest.stopper);
        drop(vcpus);
        // Dropping the board clears the screen.
        let screen = self.hardware.screen.shown();

        let flushed = supervisor.attend(|| {
            // This waits for the writes that are under way.
            drop(board);
            self.hardware.flush()
        })?;
        let unsaved = self.hardware.room.unsaved();
        if !unsaved.is_empty() {
            return Err(Error::Unsaved(unsaved));
        }
        flushed.map_err(Error::Flush)?;
        Ok((end?, screen))
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        // The TPM's thread may still be waiting to run a command, whose response nobody will read.
        self.hardware.room.give_up();
        self.remote.report(|progress| progress.has_ended = true);
    }
}
