//! Records which requests are unanswered, in memory that outlives the device's process. vhost-user
//! calls this inflight I/O tracking, though the layout here is our own.
//!
//! The rings cannot tell: responses come out of order, so a request can outlast its entry in the
//! available ring.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use despina_renderer::{SharedMemory, SharedRange};

use super::sizes::QUEUE_SIZES;

/// Each queue has an [`Entry`] for every descriptor of the larger queue.
const BYTES_PER_QUEUE: usize = QUEUE_SIZES[0] as usize * size_of::<AtomicU64>();

/// The state of one descriptor, which is zero unless it heads an unanswered request.
///
/// An entry is a single word, so that a process cannot die halfway through changing it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry(u64);

impl Entry {
    /// The used index that the response is about to take. Only valid with `ANSWERING`.
    const USED_INDEX: u64 = 0xffff;
    /// The response is being put on the used ring.
    const ANSWERING: u64 = 1 << 16;
    /// The bits from here on number the requests as they are taken, so entries sort by age.
    const SEQUENCE_SHIFT: u32 = 17;

    /// Whether the request is unanswered, given the index that the used ring has reached.
    fn is_in_flight(self, used_index: u16) -> bool {
        if self.0 & Self::ANSWERING != 0 {
            // The response only counts if the used index has moved past it.
            return self.0 & Self::USED_INDEX == u64::from(used_index);
        }
        self.0 != 0
    }
}

/// The record for both queues. A device that is activated with one carries on where the last device
/// that had it left off, however that device ended.
#[derive(Clone)]
pub struct InflightRegion([SharedRange; 2]);

impl InflightRegion {
    /// How many bytes of memory a region needs.
    pub const SIZE: u64 = 2 * BYTES_PER_QUEUE as u64;

    /// Keeps the record in `memory`. Returns `None` if that is too small.
    pub fn new(memory: &Arc<SharedMemory>) -> Option<Self> {
        let control = memory.range(0, BYTES_PER_QUEUE)?;
        let cursor = memory.range(BYTES_PER_QUEUE, BYTES_PER_QUEUE)?;
        Some(Self([control, cursor]))
    }

    /// Empties the record, for queues that start afresh.
    pub fn clear(&self) {
        for entries in &self.0 {
            entries.write(0, &[0; BYTES_PER_QUEUE]);
        }
    }

    pub(super) fn queue(&self, index: u16) -> InflightQueue {
        InflightQueue {
            entries: self.0[usize::from(index)].clone(),
            requests_taken: 0,
        }
    }
}

/// One queue's part of an [`InflightRegion`].
pub(super) struct InflightQueue {
    entries: SharedRange,
    requests_taken: u64,
}

impl InflightQueue {
    fn entry(&self, head: u16) -> Option<&AtomicU64> {
        self.entries
            .atomic(usize::from(head) * size_of::<AtomicU64>())
    }

    pub(super) fn mark_taken(&mut self, head: u16) {
        self.requests_taken += 1;
        if let Some(entry) = self.entry(head) {
            entry.store(
                self.requests_taken << Entry::SEQUENCE_SHIFT,
                Ordering::SeqCst,
            );
        }
    }

    /// Call this just before the response goes on the used ring, at `used_index`.
    pub(super) fn mark_answering(&self, head: u16, used_index: u16) {
        if let Some(entry) = self.entry(head) {
            entry.fetch_or(Entry::ANSWERING | u64::from(used_index), Ordering::SeqCst);
        }
    }

    pub(super) fn mark_answered(&self, head: u16) {
        if let Some(entry) = self.entry(head) {
            entry.store(0, Ordering::SeqCst);
        }
    }

    /// The heads of the unanswered requests, oldest first, given the index that the used ring has
    /// reached.
    pub(super) fn unanswered(&self, queue_size: u16, used_index: u16) -> Vec<u16> {
        let mut in_flight = Vec::new();
        for head in 0..queue_size {
            let Some(entry) = self.entry(head) else {
                break;
            };
            let entry = Entry(entry.load(Ordering::SeqCst));
            if entry.is_in_flight(used_index) {
                in_flight.push((entry, head));
            }
        }

        in_flight.sort_unstable();
        in_flight.into_iter().map(|(_, head)| head).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_response_that_was_cut_short_counts_only_if_the_used_index_moved() {
        let memory = Arc::new(SharedMemory::new(InflightRegion::SIZE).unwrap());
        let mut queue = InflightRegion::new(&memory).unwrap().queue(1);
        for head in [9, 3, 5, 4] {
            queue.mark_taken(head);
        }
        queue.mark_answered(5);
        queue.mark_answering(3, u16::MAX);

        assert_eq!(queue.unanswered(64, u16::MAX), [9, 3, 4]);
        assert_eq!(queue.unanswered(64, 0), [9, 4]);
    }
}
