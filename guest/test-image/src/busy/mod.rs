//! Keeps the disk, the TPM and the network card busy, and checks all that they answer.
//!
//! Requests are under way while a frame is drawn, so a host that suspends the guest interrupts them.

mod report;
mod secret;

use alloc::rc::Rc;

use despina_driver::Platform;
use despina_driver::devices::{Block, Disk, NetworkCard, Tpm};
use despina_driver::kernel::Function;

pub use self::report::{PORT, Report};
use self::secret::Secret;
use crate::Failure;

/// A frame takes far longer than a step, and a suspend should interrupt either.
const STEPS_PER_FRAME: u32 = 32;

/// What the guest writes to the block of this number. It fills its disk from the start.
pub fn block(number: u32) -> Block {
    zerocopy::transmute!([!number; size_of::<Block>() / size_of::<u32>()])
}

pub(crate) struct Workload {
    disk: Disk,
    secret: Secret,
    card: NetworkCard,
    /// How many blocks have been written. The write of the next one is under way.
    blocks: u32,
    unseals: u32,
}

impl Workload {
    /// `tpm` is the address of the TPM's registers.
    pub(crate) fn start(platform: &Rc<dyn Platform>, tpm: u64) -> Result<Self, Failure> {
        // The GPU's driver takes the start of the windows.
        let mut free = platform.pci();
        Function::find_gpu(platform.clone())?.assign_bars(&mut free)?;

        let mut workload = Self {
            disk: Disk::start(platform.clone(), &mut free)?,
            secret: Secret::seal(Tpm::new(platform.clone(), tpm))?,
            card: NetworkCard::start(platform.clone(), &mut free)?,
            blocks: 1,
            unseals: 0,
        };
        // The first read needs a block to find.
        workload.disk.start_write(0, &block(0));
        workload.disk.wait()?;
        workload.start_requests();
        Ok(workload)
    }

    /// Works for a while, and leaves requests under way.
    pub(crate) fn run(&mut self, read_clock: &dyn Fn() -> u64) -> Result<(), Failure> {
        (0..STEPS_PER_FRAME).try_for_each(|_| self.step(read_clock()))
    }

    /// Checks the last requests, tells the host how far they are, and starts the next.
    fn step(&mut self, clock: u64) -> Result<(), Failure> {
        self.disk.wait()?;
        if self.disk.block_read() != block(self.block_to_read()) {
            return Err(Failure::Check("a block is not what was written"));
        }
        self.blocks += 1;

        self.secret.finish_unsealing()?;
        self.unseals += 1;

        let report = Report {
            blocks: self.blocks.into(),
            unseals: self.unseals.into(),
            clock: clock.into(),
        };
        while let Some(frame) = self.card.receive()? {
            if let Some(answer) = report.answer(&frame, self.card.mac) {
                self.card.send(&answer)?;
            }
        }
        self.start_requests();
        Ok(())
    }

    fn start_requests(&mut self) {
        self.disk.start_write(self.blocks, &block(self.blocks));
        self.disk.start_read(self.block_to_read());
        self.secret.start_unsealing();
    }

    /// Reads lag ever further behind, so they find what was written before a suspend.
    fn block_to_read(&self) -> u32 {
        self.blocks / 2
    }
}
