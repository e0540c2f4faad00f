//! An NVMe disk, with one write and one read at a time. The numbers are those of NVMe 1.4.

use alloc::rc::Rc;
use core::sync::atomic::{Ordering, fence};

use zerocopy::{Immutable, IntoBytes};

use crate::kernel::Function;
use crate::size::PAGE_SIZE;
use crate::{Error, Memory, PciLayout, Platform, Result};

const PCI_CLASS: u32 = 0x01_08_02;

// Registers (section 3.1).
const CONFIGURATION: u64 = 0x14;
const STATUS: u64 = 0x1c;
const ADMIN_QUEUE_SIZES: u64 = 0x24;
const ADMIN_SUBMISSION_QUEUE: u64 = 0x28;
const ADMIN_COMPLETION_QUEUE: u64 = 0x30;
/// Each queue has one for its submissions, and then one for its completions.
const DOORBELLS: u64 = 0x1000;
const DOORBELL_SIZE: u64 = 4;

const CONFIGURATION_ENABLE: u32 = 1;
/// Submissions of 2^6 bytes, and completions of 2^4.
const CONFIGURATION_ENTRY_SIZES: u32 = 6 << 16 | 4 << 20;
const STATUS_READY: u32 = 1;

// Admin commands (section 5), and I/O commands (section 6).
const CREATE_SUBMISSION_QUEUE: u16 = 0x01;
const CREATE_COMPLETION_QUEUE: u16 = 0x05;
const WRITE: u16 = 0x01;
const READ: u16 = 0x02;

const QUEUE_IS_CONTIGUOUS: u32 = 1;
const FORCE_UNIT_ACCESS: u32 = 1 << 30;

const COMPLETION_SIZE: usize = 16;
/// Where a completion has its phase bit, with its status above that (section 4.6).
const PHASE_AND_STATUS: usize = 14;

const ADMIN_QUEUE: u32 = 0;
const IO_QUEUE: u32 = 1;
const QUEUE_ENTRIES: u32 = 8;
const NAMESPACE: u32 = 1;

pub type Block = [u8; 512];

/// An entry of a submission queue (section 4.2).
#[derive(Default, IntoBytes, Immutable)]
#[repr(C)]
struct Command {
    opcode: u16,
    id: u16,
    namespace: u32,
    unused: [u64; 2],
    prp: [u64; 2],
    /// Command dwords 10 to 15.
    arguments: [u32; 6],
}

/// A page that the controller reads or writes.
struct Page {
    address: u64,
    memory: Memory,
}

impl Page {
    fn new(platform: &Rc<dyn Platform>) -> Result<Self> {
        let (address, memory) = platform.allocate_memory(PAGE_SIZE, "the disk's pages")?;
        Ok(Self { address, memory })
    }
}

/// A submission queue and its completion queue.
struct QueuePair {
    platform: Rc<dyn Platform>,
    doorbells: u64,
    submissions: Page,
    completions: Page,
    submitted: u32,
    completed: u32,
}

impl QueuePair {
    fn new(platform: &Rc<dyn Platform>, bar: u64, id: u32) -> Result<Self> {
        Ok(Self {
            platform: platform.clone(),
            doorbells: bar + DOORBELLS + 2 * DOORBELL_SIZE * u64::from(id),
            submissions: Page::new(platform)?,
            completions: Page::new(platform)?,
            submitted: 0,
            completed: 0,
        })
    }

    fn submit(&mut self, mut command: Command) {
        let slot = (self.submitted % QUEUE_ENTRIES) as u16;
        command.id = slot;
        let offset = size_of::<Command>() * usize::from(slot);
        self.submissions.memory.write(offset, command.as_bytes());
        self.submitted += 1;

        fence(Ordering::SeqCst);
        let tail = self.submitted % QUEUE_ENTRIES;
        self.platform.write(self.doorbells, 4, tail);
    }

    /// Waits until every command has completed.
    fn wait(&mut self) -> Result<()> {
        while self.completed != self.submitted {
            let slot = (self.completed % QUEUE_ENTRIES) as usize;
            let memory = &self.completions.memory;
            let field = memory.u16_at(COMPLETION_SIZE * slot + PHASE_AND_STATUS);
            // The controller inverts the phase on each pass through the queue.
            let stale_phase = (self.completed / QUEUE_ENTRIES % 2) as u16;
            let is_posted = || Ok(field.load(Ordering::Acquire) & 1 != stale_phase);
            self.platform.wait_until(is_posted)?;
            if field.load(Ordering::Relaxed) >> 1 != 0 {
                return Err(Error::Device("has failed an NVMe command"));
            }

            self.completed += 1;
            let head = self.completed % QUEUE_ENTRIES;
            self.platform.write(self.doorbells + DOORBELL_SIZE, 4, head);
        }
        Ok(())
    }
}

/// The machine's first disk.
pub struct Disk {
    queue: QueuePair,
    written: Page,
    read: Page,
}

impl Disk {
    pub fn start(platform: Rc<dyn Platform>, free: &mut PciLayout) -> Result<Self> {
        let function = Function::find_class(platform.clone(), PCI_CLASS)?;
        function.assign_bars(free)?;
        let bar = function.bar_address(0);
        let mut admin = QueuePair::new(&platform, bar, ADMIN_QUEUE)?;
        enable_controller(&platform, bar, &admin)?;

        let queue = QueuePair::new(&platform, bar, IO_QUEUE)?;
        // A submission queue names its completion queue, which must exist by then.
        for (opcode, page, completion_queue) in [
            (CREATE_COMPLETION_QUEUE, &queue.completions, 0),
            (CREATE_SUBMISSION_QUEUE, &queue.submissions, IO_QUEUE),
        ] {
            let size_and_id = (QUEUE_ENTRIES - 1) << 16 | IO_QUEUE;
            let flags = completion_queue << 16 | QUEUE_IS_CONTIGUOUS;
            admin.submit(Command {
                opcode,
                prp: [page.address, 0],
                arguments: [size_and_id, flags, 0, 0, 0, 0],
                ..Command::default()
            });
            admin.wait()?;
        }
        Ok(Self {
            queue,
            written: Page::new(&platform)?,
            read: Page::new(&platform)?,
        })
    }

    /// The write ends once the block is on the medium.
    pub fn start_write(&mut self, number: u32, block: &Block) {
        self.written.memory.write(0, block);
        self.start_transfer(WRITE, number, self.written.address, FORCE_UNIT_ACCESS);
    }

    pub fn start_read(&mut self, number: u32) {
        self.start_transfer(READ, number, self.read.address, 0);
    }

    fn start_transfer(&mut self, opcode: u16, number: u32, buffer: u64, flags: u32) {
        self.queue.submit(Command {
            opcode,
            namespace: NAMESPACE,
            prp: [buffer, 0],
            arguments: [number, 0, flags, 0, 0, 0],
            ..Command::default()
        });
    }

    /// Waits for the transfers that have been started.
    pub fn wait(&mut self) -> Result<()> {
        self.queue.wait()
    }

    /// What the last read has brought.
    pub fn block_read(&self) -> Block {
        let mut block = [0; _];
        self.read.memory.read(0, &mut block);
        block
    }
}

fn enable_controller(platform: &Rc<dyn Platform>, bar: u64, admin: &QueuePair) -> Result<()> {
    let write = |register, value| platform.write(bar + register, 4, value);
    let last_entry = QUEUE_ENTRIES - 1;
    write(ADMIN_QUEUE_SIZES, last_entry << 16 | last_entry);
    for (register, page) in [
        (ADMIN_SUBMISSION_QUEUE, &admin.submissions),
        (ADMIN_COMPLETION_QUEUE, &admin.completions),
    ] {
        let [low, high] = zerocopy::transmute!(page.address);
        write(register, low);
        write(register + 4, high);
    }
    write(
        CONFIGURATION,
        CONFIGURATION_ENTRY_SIZES | CONFIGURATION_ENABLE,
    );
    platform.wait_until(|| Ok(platform.read(bar + STATUS, 4) & STATUS_READY != 0))
}
