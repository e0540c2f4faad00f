//! Which requests are unanswered, in memory that outlives the device's process.
//!
//! The rings cannot tell: replies come out of order, so a request can outlast its entry in the
//! available ring.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use despina_renderer::{SharedMemory, SharedRange};

use crate::Gpu;

const PAGE_SIZE: usize = Gpu::QUEUE_SIZES[0] as usize * size_of::<u64>();

// Each descriptor has a word, which is zero unless it heads an unanswered request.
/// The low 16 bits are then the used index that its reply is about to take.
const ANSWERING: u64 = 1 << 16;
/// The bits from here on count the requests taken.
const ONE_REQUEST: u64 = 1 << 17;

/// A device that is activated with one carries on where the last that had it left off, however that
/// ended.
#[derive(Clone)]
pub struct Ledger([SharedRange; 2]);

impl Ledger {
    /// Of its memory, in bytes.
    pub const SIZE: u64 = 2 * PAGE_SIZE as u64;

    /// `None` if the memory is too small.
    pub fn new(memory: &Arc<SharedMemory>) -> Option<Self> {
        Some(Self([
            memory.range(0, PAGE_SIZE)?,
            memory.range(PAGE_SIZE, PAGE_SIZE)?,
        ]))
    }

    /// For queues that start afresh.
    pub fn clear(&self) {
        self.0
            .iter()
            .for_each(|page| page.write(0, &[0; PAGE_SIZE]));
    }

    pub(super) fn page(&self, queue: u16) -> Page {
        Page {
            words: self.0[usize::from(queue)].clone(),
            taken: 0,
        }
    }
}

/// One queue's part.
pub(super) struct Page {
    words: SharedRange,
    taken: u64,
}

impl Page {
    fn word(&self, head: u16) -> Option<&AtomicU64> {
        self.words.atomic(usize::from(head) * size_of::<u64>())
    }

    pub(super) fn note_taken(&mut self, head: u16) {
        self.taken += ONE_REQUEST;
        self.word(head)
            .iter()
            .for_each(|word| word.store(self.taken, Ordering::SeqCst));
    }

    pub(super) fn note_answering(&self, head: u16, used_index: u16) {
        self.word(head).iter().for_each(|word| {
            _ = word.fetch_or(ANSWERING | u64::from(used_index), Ordering::SeqCst)
        });
    }

    pub(super) fn note_answered(&self, head: u16) {
        self.word(head)
            .iter()
            .for_each(|word| word.store(0, Ordering::SeqCst));
    }

    /// Oldest first, given the index that the used ring has reached.
    pub(super) fn unanswered(&self, queue_size: u16, used_index: u16) -> Vec<u16> {
        let was_answered =
            |word: u64| word & ANSWERING != 0 && word % ANSWERING != u64::from(used_index);
        let words = (0..queue_size)
            .filter_map(|head| Some((self.word(head)?.load(Ordering::SeqCst), head)));
        let mut pending: Vec<_> = words
            .filter(|&(word, _)| word != 0 && !was_answered(word))
            .collect();
        pending.sort_unstable();
        pending.into_iter().map(|(_, head)| head).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_that_was_cut_short_counts_only_if_the_used_index_moved() {
        let mut page = Ledger::new(&Arc::new(SharedMemory::new(Ledger::SIZE).unwrap()))
            .unwrap()
            .page(1);
        [9, 3, 5, 4]
            .into_iter()
            .for_each(|head| page.note_taken(head));
        page.note_answered(5);
        page.note_answering(3, u16::MAX);
        assert_eq!(
            [u16::MAX, 0].map(|used| page.unanswered(64, used)),
            [vec![9, 3, 4], vec![9, 4]]
        );
    }
}
