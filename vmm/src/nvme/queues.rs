//! Submission and completion queues (section 4.1).

use std::sync::atomic::Ordering;

use vm_memory::{Bytes, GuestAddress, GuestMemoryBackend, GuestMemoryMmap};
use zerocopy::{FromZeros, IntoBytes};

use super::spec::{Command, Outcome, PAGE_SIZE, Status, require};

pub(super) const IO_QUEUES: u16 = 64;
pub(super) const MAX_ENTRIES: u16 = 2048;
pub(super) const COMPLETION_SIZE: u8 = 16;
pub(super) const SUBMISSION_SIZE: u8 = 64;

/// Zero is the admin queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct QueueId(pub(super) u16);

impl QueueId {
    pub(super) const ADMIN: Self = Self(0);
}

/// One that lies wholly in RAM, so using it cannot fail.
pub(super) struct Ring {
    base: u64,
    entry_size: u8,
    entries: u16,
    pub(super) head: u16,
    tail: u16,
}

impl Ring {
    fn new(
        memory: &GuestMemoryMmap,
        base: u64,
        last_index: u16,
        entry_size: u8,
    ) -> Result<Self, Status> {
        require((1..4096).contains(&last_index), Status::INVALID_QUEUE_SIZE)?;
        require(base.is_multiple_of(PAGE_SIZE), Status::PRP_OFFSET_INVALID)?;
        let size = (usize::from(last_index) + 1) * usize::from(entry_size);
        require(
            memory.check_range(GuestAddress(base), size),
            Status::INVALID_FIELD,
        )?;
        Ok(Self {
            base,
            entry_size,
            entries: last_index + 1,
            head: 0,
            tail: 0,
        })
    }

    fn address(&self, index: u16) -> u64 {
        self.base + u64::from(index) * u64::from(self.entry_size)
    }

    fn distance(&self, from: u16, to: u16) -> u16 {
        (to + self.entries - from) % self.entries
    }

    pub(super) fn len(&self) -> u16 {
        self.distance(self.head, self.tail)
    }

    fn has_index(&self, index: u16) -> bool {
        index < self.entries
    }
}

pub(super) struct SubmissionQueue {
    pub(super) ring: Ring,
    pub(super) completions: QueueId,
}

impl SubmissionQueue {
    pub(super) fn new(
        memory: &GuestMemoryMmap,
        base: u64,
        last_index: u16,
        completions: QueueId,
    ) -> Result<Self, Status> {
        Ok(Self {
            ring: Ring::new(memory, base, last_index, SUBMISSION_SIZE)?,
            completions,
        })
    }

    /// Returns whether the queue has such an entry.
    pub(super) fn fill_to(&mut self, tail: u16) -> bool {
        let is_valid = self.ring.has_index(tail);
        if is_valid {
            self.ring.tail = tail;
        }
        is_valid
    }

    pub(super) fn pop(&mut self, memory: &GuestMemoryMmap) -> Command {
        let (ring, mut command) = (&mut self.ring, Command::new_zeroed());
        memory
            .read_slice(
                command.as_mut_bytes(),
                GuestAddress(ring.address(ring.head)),
            )
            .expect("the ring is in RAM");
        ring.head = (ring.head + 1) % ring.entries;
        command
    }
}

pub(super) struct CompletionQueue {
    pub(super) ring: Ring,
    /// None if it does not interrupt.
    pub(super) vector: Option<u16>,
    /// Entries that are kept for commands under way. A command only starts once it has one.
    pub(super) promised: u16,
    phase: bool,
}

impl CompletionQueue {
    pub(super) fn new(
        memory: &GuestMemoryMmap,
        base: u64,
        last_index: u16,
        vector: Option<u16>,
    ) -> Result<Self, Status> {
        Ok(Self {
            ring: Ring::new(memory, base, last_index, COMPLETION_SIZE)?,
            vector,
            promised: 0,
            phase: true,
        })
    }

    pub(super) fn has_room(&self) -> bool {
        self.ring.len() + self.promised + 1 < self.ring.entries
    }

    /// Returns whether the driver could have read that far.
    pub(super) fn consume_to(&mut self, head: u16) -> bool {
        let is_valid = self.ring.has_index(head)
            && self.ring.distance(self.ring.head, head) <= self.ring.len();
        if is_valid {
            self.ring.head = head;
        }
        is_valid
    }

    pub(super) fn push(
        &mut self,
        memory: &GuestMemoryMmap,
        from: (QueueId, u16),
        command: u16,
        outcome: Outcome,
    ) {
        let (ring, (queue, head)) = (&mut self.ring, from);
        let address = ring.address(ring.tail);
        let body = [
            outcome.unwrap_or(0),
            0,
            u32::from(queue.0) << 16 | u32::from(head),
        ];
        let status = outcome.err().map_or(0, Status::field) << 1 | u16::from(self.phase);
        // The phase says that the entry is whole, so it is written last.
        let last = u32::from(status) << 16 | u32::from(command);
        (memory.write_slice(body.as_bytes(), GuestAddress(address)))
            .and_then(|()| memory.store(last, GuestAddress(address + 12), Ordering::Release))
            .expect("the ring is in RAM");
        ring.tail = (ring.tail + 1) % ring.entries;
        self.phase ^= ring.tail == 0;
    }
}
