//! The blob through which mapped bytes travel. Its slots are given out in a circle.

use alloc::collections::VecDeque;

use despina_wire::neptune::ring::Seqno;

use super::ring::Ring;
use crate::Result;
use crate::kernel::Shmem;

const SLOT_ALIGNMENT: usize = 64;
/// How finely the host's progress through the pool is followed.
const CHECKPOINT_INTERVAL: usize = 256 << 10;

/// The pool is free up to `position` once the ring's head has reached `seqno`.
struct Checkpoint {
    position: usize,
    seqno: Seqno,
}

/// Positions in the pool count on when it wraps, so they only grow.
pub(super) struct MapPool {
    pub(super) shmem: Shmem,
    /// The position after the last slot that was given out.
    next: usize,
    /// The host has finished with everything before this position.
    freed: usize,
    /// The oldest comes first.
    checkpoints: VecDeque<Checkpoint>,
}

impl MapPool {
    pub(super) fn new(shmem: Shmem) -> Self {
        Self {
            shmem,
            next: 0,
            freed: 0,
            checkpoints: VecDeque::new(),
        }
    }

    /// Returns a slot's offset. The commands that use earlier slots must be in the ring.
    pub(super) fn take(&mut self, size: usize, ring: &Ring) -> Result<usize> {
        let at_tail = |position| Checkpoint {
            position,
            seqno: ring.mark().seqno,
        };
        let last_checkpoint = self
            .checkpoints
            .back()
            .map_or(self.freed, |last| last.position);
        if self.next >= last_checkpoint + CHECKPOINT_INTERVAL {
            self.checkpoints.push_back(at_tail(self.next));
        }

        // A slot never wraps. If it does not fit at the end of the pool, it goes to the start.
        let capacity = self.shmem.memory.size();
        let mut start = self.next;
        if start % capacity + size > capacity {
            start = start.next_multiple_of(capacity);
        }

        while start + size > self.freed + capacity {
            let checkpoint = self.checkpoints.pop_front().unwrap_or(at_tail(start));
            ring.wait_for(checkpoint.seqno)?;
            self.freed = checkpoint.position;
        }
        self.next = (start + size).next_multiple_of(SLOT_ALIGNMENT);
        Ok(start % capacity)
    }
}
