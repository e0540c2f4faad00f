//! The blob through which mapped bytes travel. Its slots are given out in a circle.

use alloc::collections::VecDeque;

use despina_wire::neptune::ring::Seqno;

use super::Ring;
use crate::Result;
use crate::kernel::Shmem;

const SLOT_ALIGNMENT: usize = 64;
/// How finely the host's progress through the pool is followed.
const STRETCH: usize = 256 << 10;

pub(super) struct MapPool {
    pub(super) shmem: Shmem,
    /// Places count on from lap to lap.
    next: usize,
    /// The host has finished with all before this.
    freed: usize,
    /// Oldest first: a place, and where the ring's head is once all before it is free.
    marks: VecDeque<(usize, Seqno)>,
}

impl MapPool {
    pub(super) fn new(shmem: Shmem) -> Self {
        Self {
            shmem,
            next: 0,
            freed: 0,
            marks: VecDeque::new(),
        }
    }

    /// Returns a slot's offset. The commands that use earlier slots must be in the ring.
    pub(super) fn take(&mut self, size: usize, ring: &Ring) -> Result<usize> {
        let lap = self.shmem.memory.size();
        if self.next >= self.marks.back().map_or(self.freed, |&(place, _)| place) + STRETCH {
            self.marks.push_back((self.next, ring.mark().seqno));
        }
        let start = if self.next % lap + size > lap {
            self.next.next_multiple_of(lap)
        } else {
            self.next
        };
        while start + size > self.freed + lap {
            let (place, seqno) = self.marks.pop_front().unwrap_or((start, ring.mark().seqno));
            ring.wait_for(seqno)?;
            self.freed = place;
        }
        self.next = (start + size).next_multiple_of(SLOT_ALIGNMENT);
        Ok(start % lap)
    }
}
