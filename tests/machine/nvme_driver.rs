//! An NVMe driver that behaves as Windows's stornvme does, with the numbers of NVMe 1.4.

use std::sync::atomic::{Ordering, fence};

use despina_test_support::eventually;
use zerocopy::{Immutable, IntoBytes};

use crate::{DISK, TestMachine, wait_for};

/// The controller's registers, as offsets in its BAR (section 3.1).
pub(crate) mod register {
    pub(crate) const VERSION: u64 = 0x08;
    pub(crate) const INTERRUPT_MASK_SET: u64 = 0x0c;
    pub(crate) const INTERRUPT_MASK_CLEAR: u64 = 0x10;
    pub(crate) const CONFIGURATION: u64 = 0x14;
    pub(crate) const STATUS: u64 = 0x1c;
    pub(crate) const ADMIN_QUEUE_SIZES: u64 = 0x24;
    pub(crate) const ADMIN_SUBMISSION_QUEUE: u64 = 0x28;
    pub(crate) const ADMIN_COMPLETION_QUEUE: u64 = 0x30;
    pub(crate) const MEMORY_BUFFER_LOCATION: u64 = 0x38;
    pub(crate) const MEMORY_BUFFER_SIZE: u64 = 0x3c;

    /// A queue's submission doorbell. Its completion doorbell follows.
    pub(crate) const fn doorbell(queue: u64) -> u64 {
        0x1000 + 8 * queue
    }
}

/// Fields of the configuration register.
pub(crate) mod configuration {
    pub(crate) const ENABLE: u32 = 1;
    pub(crate) const NORMAL_SHUTDOWN: u32 = 1 << 14;
    /// Submissions of 2^6 bytes, and completions of 2^4.
    pub(crate) const ENTRY_SIZES: u32 = 6 << 16 | 4 << 20;
}

// Fields of the status register.
pub(crate) const READY: u32 = 1;
const FATAL: u32 = 1 << 1;
const SHUTDOWN_STATUS: u32 = 3 << 2;
pub(crate) const SHUTDOWN_COMPLETE: u32 = 2 << 2;

/// The opcodes of admin commands (section 5).
pub(crate) mod admin {
    pub(crate) const DELETE_SUBMISSION_QUEUE: u32 = 0x00;
    pub(crate) const CREATE_SUBMISSION_QUEUE: u32 = 0x01;
    pub(crate) const GET_LOG_PAGE: u32 = 0x02;
    pub(crate) const DELETE_COMPLETION_QUEUE: u32 = 0x04;
    pub(crate) const CREATE_COMPLETION_QUEUE: u32 = 0x05;
    pub(crate) const IDENTIFY: u32 = 0x06;
    pub(crate) const ABORT: u32 = 0x08;
    pub(crate) const SET_FEATURES: u32 = 0x09;
    pub(crate) const GET_FEATURES: u32 = 0x0a;
    pub(crate) const ASYNCHRONOUS_EVENT_REQUEST: u32 = 0x0c;
    pub(crate) const DOORBELL_BUFFER_CONFIG: u32 = 0x7c;
    pub(crate) const SECURITY_RECEIVE: u32 = 0x82;
}

// The opcodes of I/O commands (section 6).
pub(crate) const FLUSH: u32 = 0x00;
pub(crate) const WRITE: u32 = 0x01;
pub(crate) const READ: u32 = 0x02;
const WRITE_ZEROES: u32 = 0x08;
const DATASET_MANAGEMENT: u32 = 0x09;

/// A flag of a write, which must then be on the medium before it completes.
pub(crate) const FORCE_UNIT_ACCESS: u32 = 1 << 30;

/// What Identify can be asked for (section 5.15.1).
pub(crate) mod identify {
    pub(crate) const NAMESPACE: u32 = 0;
    pub(crate) const CONTROLLER: u32 = 1;
    pub(crate) const ACTIVE_NAMESPACES: u32 = 2;
    pub(crate) const NAMESPACE_DESCRIPTORS: u32 = 3;
    /// From NVMe 2.0. Windows asks for it whatever the version.
    pub(crate) const COMMAND_SET_CONTROLLER: u32 = 6;
}

/// The ids of log pages (section 5.14.1).
pub(crate) mod log_page {
    pub(crate) const ERRORS: u32 = 1;
    pub(crate) const HEALTH: u32 = 2;
    pub(crate) const FIRMWARE_SLOTS: u32 = 3;
    pub(crate) const COMMAND_EFFECTS: u32 = 5;
}

/// The ids of features (section 5.21.1).
pub(crate) mod feature {
    pub(crate) const TEMPERATURE_THRESHOLD: u32 = 0x04;
    pub(crate) const ERROR_RECOVERY: u32 = 0x05;
    pub(crate) const WRITE_CACHE: u32 = 0x06;
    pub(crate) const NUMBER_OF_QUEUES: u32 = 0x07;
    pub(crate) const INTERRUPT_VECTOR: u32 = 0x09;
    pub(crate) const ASYNCHRONOUS_EVENTS: u32 = 0x0b;
}

/// The status fields of failed commands (section 4.6.1), each with or without "do not retry".
pub(crate) mod status {
    const DO_NOT_RETRY: u32 = 1 << 14;

    pub(crate) const INVALID_OPCODE: u32 = DO_NOT_RETRY | 0x001;
    pub(crate) const INVALID_FIELD: u32 = DO_NOT_RETRY | 0x002;
    pub(crate) const DATA_TRANSFER_ERROR: u32 = DO_NOT_RETRY | 0x004;
    pub(crate) const WRITE_PROTECTED: u32 = DO_NOT_RETRY | 0x020;
    pub(crate) const LBA_OUT_OF_RANGE: u32 = DO_NOT_RETRY | 0x080;
    pub(crate) const INVALID_COMPLETION_QUEUE: u32 = DO_NOT_RETRY | 0x100;
    pub(crate) const INVALID_QUEUE_ID: u32 = DO_NOT_RETRY | 0x101;
    pub(crate) const INVALID_QUEUE_SIZE: u32 = DO_NOT_RETRY | 0x102;
    pub(crate) const INVALID_QUEUE_DELETION: u32 = DO_NOT_RETRY | 0x10c;
    pub(crate) const WRITE_FAULT: u32 = 0x280;
}

pub(crate) const ALL_NAMESPACES: u32 = u32::MAX;
/// The length of each of this driver's queues.
pub(crate) const QUEUE_ENTRIES: u32 = 8;

// Flags of a new queue.
pub(crate) const CONTIGUOUS: u32 = 1;
const INTERRUPTS_ENABLED: u32 = 1 << 1;

const COMPLETION_SIZE: u64 = 16;

/// How a command ended: with the first word of its completion, or with a `status`.
pub(crate) type Completion = Result<u32, u32>;

/// An entry of a submission queue (section 4.2).
#[derive(Clone, Copy, Default, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Command {
    opcode: u32,
    namespace: u32,
    unused: [u64; 2],
    prp: [u64; 2],
    /// Command dwords 10 to 15.
    arguments: [u32; 6],
}

impl Command {
    /// The arguments after those `given` are zero.
    pub(crate) fn new(opcode: u32, namespace: u32, prp: [u64; 2], given: &[u32]) -> Self {
        let mut arguments = [0; 6];
        arguments[..given.len()].copy_from_slice(given);
        Self {
            opcode,
            namespace,
            prp,
            arguments,
            ..Self::default()
        }
    }

    /// An admin command that moves no data.
    pub(crate) fn admin(opcode: u32, arguments: &[u32]) -> Self {
        Self::new(opcode, 0, [0; 2], arguments)
    }

    pub(crate) fn get_feature(id: u32) -> Self {
        Self::admin(admin::GET_FEATURES, &[id])
    }

    pub(crate) fn set_feature(id: u32, value: u32) -> Self {
        Self::admin(admin::SET_FEATURES, &[id, value])
    }

    pub(crate) fn event_request() -> Self {
        Self::admin(admin::ASYNCHRONOUS_EVENT_REQUEST, &[])
    }

    /// The queue's interrupt vector is its `id`.
    pub(crate) fn create_completion_queue(id: u32, address: u64, entries: u32) -> Self {
        let size_and_id = (entries - 1) << 16 | id;
        let flags = id << 16 | INTERRUPTS_ENABLED | CONTIGUOUS;
        Self::new(
            admin::CREATE_COMPLETION_QUEUE,
            0,
            [address, 0],
            &[size_and_id, flags],
        )
    }

    /// The queue's commands complete on the completion queue of the same `id`.
    pub(crate) fn create_submission_queue(id: u32, address: u64, entries: u32) -> Self {
        let size_and_id = (entries - 1) << 16 | id;
        let flags = id << 16 | CONTIGUOUS;
        Self::new(
            admin::CREATE_SUBMISSION_QUEUE,
            0,
            [address, 0],
            &[size_and_id, flags],
        )
    }

    pub(crate) fn flush() -> Self {
        Self::new(FLUSH, 1, [0; 2], &[])
    }

    pub(crate) fn write_zeroes(first_block: u32, blocks: u32) -> Self {
        Self::new(WRITE_ZEROES, 1, [0; 2], &[first_block, 0, blocks - 1])
    }

    /// Discards the ranges in a list at `address`. Each is four words: attributes, a count of
    /// blocks, and the halves of the first block's number.
    pub(crate) fn deallocate(address: u64, ranges: u32) -> Self {
        const DEALLOCATE: u32 = 1 << 2;
        Self::new(
            DATASET_MANAGEMENT,
            1,
            [address, 0],
            &[ranges - 1, DEALLOCATE],
        )
    }
}

/// A submission queue and its completion queue.
pub(crate) struct QueuePair<'a> {
    machine: &'a TestMachine,
    pub(crate) doorbells: u64,
    pub(crate) submissions: u64,
    pub(crate) completions: u64,
    submitted: u32,
    completed: u32,
    /// The addresses of the first doorbell's shadow and of its event index, if it has them.
    shadows: Option<[u64; 2]>,
    /// How often a real doorbell has been written.
    pub(crate) doorbell_writes: u32,
}

impl<'a> QueuePair<'a> {
    fn new(machine: &'a TestMachine, doorbells: u64) -> Self {
        Self {
            machine,
            doorbells,
            submissions: machine.allocate(4096),
            completions: machine.allocate(4096),
            submitted: 0,
            completed: 0,
            shadows: None,
            doorbell_writes: 0,
        }
    }

    /// Moves the doorbell at this offset in the pair to `count`, from the entry before.
    fn ring(&mut self, offset: u64, count: u32) {
        let value = count % QUEUE_ENTRIES;
        if let Some([values, event_indices]) = self.shadows {
            self.machine.put(values + offset, &value);
            fence(Ordering::SeqCst);
            if self.machine.get::<u32>(event_indices + offset) != (count - 1) % QUEUE_ENTRIES {
                return;
            }
        }
        self.machine.put(self.doorbells + offset, &value);
        self.doorbell_writes += 1;
    }

    pub(crate) fn submit(&mut self, command: Command) {
        let offset = size_of::<Command>() as u64 * u64::from(self.submitted % QUEUE_ENTRIES);
        self.machine.put(self.submissions + offset, &command);
        self.submitted += 1;
        self.ring(0, self.submitted);
        // Windows reads each register back after writing it.
        self.machine.get::<u32>(self.doorbells);
    }

    /// The completion of that number since the queue was made, if the controller has posted it.
    pub(crate) fn entry(&self, index: u32) -> Option<Completion> {
        let address = self.completions + COMPLETION_SIZE * u64::from(index % QUEUE_ENTRIES);
        let last_word: u32 = self.machine.get(address + 12);
        let phase = last_word >> 16 & 1;
        let status = last_word >> 17;

        // The controller inverts the phase on each pass through the queue.
        let stale_phase = index / QUEUE_ENTRIES % 2;
        if phase == stale_phase {
            None
        } else if status == 0 {
            Some(Ok(self.machine.get(address)))
        } else {
            Some(Err(status))
        }
    }

    /// The next completion, which stays in the queue.
    pub(crate) fn peek(&self) -> Option<Completion> {
        self.entry(self.completed)
    }

    /// Waits for the next completion, and takes it.
    pub(crate) fn complete(&mut self) -> Completion {
        let completion = wait_for("a completion", || self.peek());
        self.completed += 1;
        self.ring(4, self.completed);
        completion
    }

    pub(crate) fn run(&mut self, command: Command) -> Completion {
        self.submit(command);
        self.complete()
    }
}

/// A controller that has been enabled, with one pair of I/O queues.
pub(crate) struct Driver<'a> {
    machine: &'a TestMachine,
    pub(crate) bar: u64,
    pub(crate) admin: QueuePair<'a>,
    pub(crate) io: QueuePair<'a>,
}

impl<'a> Driver<'a> {
    /// Starts the controller of the first disk.
    pub(crate) fn start(machine: &'a TestMachine) -> Self {
        Self::start_at(machine, DISK)
    }

    pub(crate) fn start_at(machine: &'a TestMachine, slot: u8) -> Self {
        use configuration::{ENABLE, ENTRY_SIZES};

        let bar = machine.enable(slot);
        let state = || machine.get::<u32>(bar + register::STATUS) & (READY | FATAL);
        machine.put(bar + register::CONFIGURATION, &0_u32);
        eventually("the controller is disabled", || state() == 0);

        let mut admin = QueuePair::new(machine, bar + register::doorbell(0));
        let io = QueuePair::new(machine, bar + register::doorbell(1));
        let last_entry = QUEUE_ENTRIES - 1;
        machine.put(bar + register::INTERRUPT_MASK_CLEAR, &u32::MAX);
        machine.put(
            bar + register::ADMIN_QUEUE_SIZES,
            &(last_entry << 16 | last_entry),
        );
        // One address is written whole and the other in halves, as both must work.
        machine.put(bar + register::ADMIN_SUBMISSION_QUEUE, &admin.submissions);
        let low_half = u32::try_from(admin.completions).unwrap();
        machine.put(bar + register::ADMIN_COMPLETION_QUEUE, &low_half);
        machine.put(bar + register::ADMIN_COMPLETION_QUEUE + 4, &0_u32);
        machine.put(bar + register::CONFIGURATION, &ENTRY_SIZES);
        machine.put(bar + register::CONFIGURATION, &(ENTRY_SIZES | ENABLE));
        eventually("the controller is ready", || state() == READY);

        for create in [
            Command::create_completion_queue(1, io.completions, QUEUE_ENTRIES),
            Command::create_submission_queue(1, io.submissions, QUEUE_ENTRIES),
        ] {
            admin.run(create).unwrap();
        }
        Self {
            machine,
            bar,
            admin,
            io,
        }
    }

    /// Gives the I/O queues shadow doorbells, as Linux's driver does.
    pub(crate) fn use_shadow_doorbells(&mut self) {
        let pages = [(); 2].map(|()| self.machine.allocate(4096));
        let configure = Command::new(admin::DOORBELL_BUFFER_CONFIG, 0, pages, &[]);
        self.admin.run(configure).unwrap();
        let offset = register::doorbell(1) - register::doorbell(0);
        self.io.shadows = Some(pages.map(|page| page + offset));
    }

    pub(crate) fn identify(&mut self, kind: u32, namespace: u32) -> Result<Vec<u8>, u32> {
        self.fetch_page(admin::IDENTIFY, namespace, kind)
    }

    /// Asks for `size` bytes of a log. Flags may be set in `id`.
    pub(crate) fn read_log(&mut self, id: u32, size: u32) -> Result<Vec<u8>, u32> {
        let last_word = size / 4 - 1;
        self.fetch_page(admin::GET_LOG_PAGE, ALL_NAMESPACES, last_word << 16 | id)
    }

    /// The page starts out with a pattern in it, so that zeros are the controller's doing.
    fn fetch_page(&mut self, opcode: u32, namespace: u32, argument: u32) -> Result<Vec<u8>, u32> {
        let page = self.machine.place(&[0xaa_u8; 4096]);
        self.admin
            .run(Command::new(opcode, namespace, [page, 0], &[argument]))?;
        Ok(self.machine.bytes(page, 4096))
    }

    /// A read or a write of `size` bytes, at a `buffer` that starts a page.
    pub(crate) fn transfer_command(
        &self,
        opcode: u32,
        block: u32,
        buffer: u64,
        size: usize,
        flags: u32,
    ) -> Command {
        let later_pages: Vec<u64> = (buffer + 4096..)
            .step_by(4096)
            .take(size.div_ceil(4096))
            .collect();
        // With more than two pages, the second entry points to a list of them.
        let second_entry = if size > 2 * 4096 {
            self.machine.place(&later_pages[..])
        } else {
            later_pages[0]
        };
        let last_block = u32::try_from(size / 512 - 1).unwrap();
        Command::new(
            opcode,
            1,
            [buffer, second_entry],
            &[block, 0, flags | last_block],
        )
    }

    pub(crate) fn transfer(
        &mut self,
        opcode: u32,
        block: u32,
        buffer: u64,
        size: usize,
        flags: u32,
    ) -> Completion {
        let command = self.transfer_command(opcode, block, buffer, size, flags);
        self.io.run(command)
    }

    pub(crate) fn write(&mut self, block: u32, bytes: &[u8]) -> Completion {
        self.transfer(WRITE, block, self.machine.place(bytes), bytes.len(), 0)
    }

    pub(crate) fn read(&mut self, block: u32, size: usize) -> Vec<u8> {
        let buffer = self.machine.allocate(size as u64);
        self.transfer(READ, block, buffer, size, 0).unwrap();
        self.machine.bytes(buffer, size)
    }

    /// Asks for a shutdown and waits for it. Returns the status register.
    pub(crate) fn shut_down(&self) -> u32 {
        use configuration::{ENABLE, ENTRY_SIZES, NORMAL_SHUTDOWN};

        let request = ENTRY_SIZES | NORMAL_SHUTDOWN | ENABLE;
        self.machine
            .put(self.bar + register::CONFIGURATION, &request);
        wait_for("the shutdown", || {
            let status: u32 = self.machine.get(self.bar + register::STATUS);
            (status & SHUTDOWN_STATUS == SHUTDOWN_COMPLETE).then_some(status)
        })
    }
}
