//! One virtqueue: the requests that have been taken from it, and the replies that are yet to go on
//! it.

use std::collections::VecDeque;
use std::iter;
use std::sync::atomic::{Ordering, fence};

use virtio_queue::desc::split::Descriptor;
use virtio_queue::{Queue, QueueOwnedT, QueueT};
use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};

use super::ledger::Page;

/// In the available ring's flags.
const NO_INTERRUPT: u16 = 1;

#[derive(Debug, thiserror::Error)]
pub(super) enum Broken {
    #[error("it lies outside guest memory")]
    OutsideMemory,
    /// Only by offering a descriptor twice can a driver do this.
    #[error("more requests are pending than the queue has entries")]
    Overfull,
    #[error(transparent)]
    Ring(#[from] virtio_queue::Error),
}

pub(super) struct Chain {
    pub(super) head: u16,
    pub(super) descriptors: Vec<Descriptor>,
}

pub(super) struct Reply {
    pub(super) head: u16,
    pub(super) buffers: Vec<(GuestAddress, usize)>,
    pub(super) bytes: Vec<u8>,
}

/// A place among the replies that may not overtake each other.
#[derive(Clone, Copy)]
pub(super) struct Turn(usize);

pub(super) struct Served {
    queue: Queue,
    unanswered: u16,
    ledger: Option<Page>,
    /// What an earlier device took and never answered, oldest first.
    inherited: VecDeque<u16>,
    /// One for each turn, from the one that is due.
    in_turn: VecDeque<Option<Reply>>,
    turns_passed: usize,
    ready: VecDeque<Reply>,
}

impl Served {
    pub(super) fn new(queue: Queue) -> Self {
        let (unanswered, ledger, inherited, in_turn, turns_passed, ready) = Default::default();
        Self {
            queue,
            unanswered,
            ledger,
            inherited,
            in_turn,
            turns_passed,
            ready,
        }
    }

    pub(super) fn start(
        &mut self,
        memory: &GuestMemoryMmap,
        ledger: Option<Page>,
    ) -> Result<(), Broken> {
        if !self.queue.ready() {
            return Ok(());
        } else if !self.queue.is_valid(memory) {
            return Err(Broken::OutsideMemory);
        }
        if let Some(ledger) = &ledger {
            let used = self.queue.used_idx(memory, Ordering::Acquire)?;
            self.inherited = ledger.unanswered(self.queue.size(), used.0).into();
            self.queue.set_next_used(used.0);
            self.queue.set_next_avail(
                self.inherited
                    .iter()
                    .fold(used.0, |index, _| index.wrapping_add(1)),
            );
        }
        self.ledger = ledger;
        Ok(())
    }

    pub(super) fn stop(&mut self) {
        self.queue.set_ready(false);
    }

    pub(super) fn next_available(&self) -> u16 {
        self.queue.next_avail()
    }

    pub(super) fn has_work_under_way(&self) -> bool {
        usize::from(self.unanswered) > self.ready.len()
    }

    /// If there is none, the driver will notify us of the next.
    pub(super) fn has_request(&mut self, memory: &GuestMemoryMmap) -> Result<bool, Broken> {
        let queue = &mut self.queue;
        if !queue.ready() {
            return Ok(false);
        } else if queue.event_idx_enabled() {
            queue.enable_notification(memory)?;
        }
        Ok(!self.inherited.is_empty()
            || queue.avail_idx(memory, Ordering::Acquire)?.0 != queue.next_avail())
    }

    pub(super) fn take(&mut self, memory: &GuestMemoryMmap) -> Result<Option<Chain>, Broken> {
        if !self.has_request(memory)? {
            return Ok(None);
        } else if self.unanswered == self.queue.size() {
            return Err(Broken::Overfull);
        }
        let chain = match self.inherited.pop_front() {
            Some(head) => Chain {
                head,
                descriptors: self.chain_at(head, memory),
            },
            None => match self.queue.iter(memory)?.next() {
                Some(chain) => Chain {
                    head: chain.head_index(),
                    descriptors: chain.collect(),
                },
                None => return Ok(None),
            },
        };
        self.unanswered += 1;
        self.ledger
            .iter_mut()
            .for_each(|ledger| ledger.note_taken(chain.head));
        Ok(Some(chain))
    }

    /// The queue's own walker only starts from the available ring, where this head may have been
    /// overwritten.
    fn chain_at(&self, head: u16, memory: &GuestMemoryMmap) -> Vec<Descriptor> {
        let (table, size) = (self.queue.desc_table(), self.queue.size());
        let read = |index: u16| {
            let address =
                || GuestAddress(table + u64::from(index) * size_of::<Descriptor>() as u64);
            (index < size).then(|| memory.read_obj::<Descriptor>(address()).ok())?
        };
        iter::successors(read(head), |last| {
            last.has_next().then(|| read(last.next()))?
        })
        .take(size.into())
        .collect()
    }

    pub(super) fn next_turn(&mut self) -> Turn {
        self.in_turn.push_back(None);
        Turn(self.turns_passed + self.in_turn.len() - 1)
    }

    pub(super) fn add_reply(&mut self, reply: Reply, turn: Option<Turn>) {
        let Some(Turn(turn)) = turn else {
            return self.ready.push_back(reply);
        };
        self.in_turn[turn - self.turns_passed] = Some(reply);
        while let Some(due) = self.in_turn.pop_front_if(|next| next.is_some()) {
            self.turns_passed += 1;
            self.ready.extend(due);
        }
    }

    /// Returns whether to interrupt the guest.
    pub(super) fn send_replies(&mut self, memory: &GuestMemoryMmap) -> Result<bool, Broken> {
        if self.ready.is_empty() {
            return Ok(false);
        }
        while let Some(reply) = self.ready.pop_front() {
            let written = reply.write(memory);
            self.unanswered -= 1;
            self.ledger
                .iter()
                .for_each(|ledger| ledger.note_answering(reply.head, self.queue.next_used()));
            self.queue.add_used(memory, reply.head, written)?;
            self.ledger
                .iter()
                .for_each(|ledger| ledger.note_answered(reply.head));
        }
        if self.queue.event_idx_enabled() {
            return Ok(self.queue.needs_notification(memory)?);
        }
        fence(Ordering::SeqCst);
        let flags = memory.load::<u16>(GuestAddress(self.queue.avail_ring()), Ordering::Acquire);
        Ok(flags.is_ok_and(|flags| flags & NO_INTERRUPT == 0))
    }
}

impl Reply {
    /// Returns how many bytes there was room for.
    fn write(&self, memory: &GuestMemoryMmap) -> u32 {
        let mut rest = &self.bytes[..];
        for &(address, size) in &self.buffers {
            let (part, after) = rest.split_at(size.min(rest.len()));
            if memory.write_slice(part, address).is_err() {
                break;
            }
            rest = after;
        }
        u32::try_from(self.bytes.len() - rest.len()).unwrap_or(0)
    }
}
