//! A ring of commands in shared memory, and its doorbell.
//!
//! The guest writes commands into the buffer and then moves the *tail*. The host runs them and then
//! moves the *head*. Both count bytes, and wrap. In the *status* word the host says whether it is
//! asleep, alive or dead.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering, fence};
use std::time::Duration;

use despina_renderer::{ResourceId, SharedMemory, SharedRange};
use despina_wire::neptune::ring::{HEARTBEAT, MAX_BUFFER_SIZE, RingStatus, Seqno, Workarounds};
use despina_wire::neptune::transport::{CreateRing, RingId};
use parking_lot::{Condvar, Mutex};

use crate::error::FatalError;

/// The longest that a guest can have the host poll an empty ring.
const MAX_IDLE_TIMEOUT: Duration = Duration::from_millis(10);
const MIN_BUFFER_SIZE: u32 = 32;
const WORD_SIZE: u32 = 4;
const MISPLACED: &str = "a part of it is misaligned or outside its blob";

/// An aligned word of shared memory.
struct SharedWord(SharedRange);

impl SharedWord {
    fn new(memory: &Arc<SharedMemory>, offset: u32) -> Result<Self, &'static str> {
        let range = shared_range(memory, offset, WORD_SIZE)?;
        range.atomic::<AtomicU32>(0).ok_or(MISPLACED)?;
        Ok(Self(range))
    }

    #[inline]
    fn get(&self) -> &AtomicU32 {
        self.0
            .atomic(0)
            .expect("the word was checked when it was made")
    }
}

/// A ring whose layout has been checked. Any thread may look at it, and its own thread drains it.
pub(crate) struct Ring {
    pub(crate) id: RingId,
    /// The resource that holds the ring.
    pub(crate) blob: ResourceId,
    /// Where in that the status is.
    pub(crate) status_offset: usize,
    /// How long the thread polls the empty ring before it sleeps.
    pub(crate) idle_timeout: Duration,
    /// How often the guest wants a sign of life, if at all.
    pub(crate) heartbeat_period: Option<Duration>,

    shared_head: SharedWord,
    tail: SharedWord,
    status: SharedWord,
    buffer: SharedRange,
    /// The region that `WRITE_RING_EXTRA` writes to.
    extra: SharedRange,

    /// The host's own copy of the head, as the guest can write to the shared one.
    head: AtomicU32,
    /// How far the control queue has come, by the guest's count.
    queue_seqno: AtomicU32,
    is_closing: AtomicBool,
    is_waiting_for_peer: AtomicBool,
    /// Whether the doorbell has rung since the thread last slept.
    doorbell: Mutex<bool>,
    doorbell_rang: Condvar,
}

impl Ring {
    /// Checks a layout, and tells the guest which workarounds to apply. The error says what is
    /// wrong with the layout.
    pub(crate) fn new(
        memory: &Arc<SharedMemory>,
        layout: &CreateRing,
        workarounds: Workarounds,
    ) -> Result<Self, &'static str> {
        let valid_sizes = MIN_BUFFER_SIZE..=MAX_BUFFER_SIZE;
        if !layout.buffer_size.is_power_of_two() || !valid_sizes.contains(&layout.buffer_size) {
            return Err("its size is not a power of two from 32 bytes to 16 MiB");
        }
        if parts_overlap(layout) {
            return Err("its parts overlap");
        }

        let heartbeat_period = match layout.heartbeat_period_us {
            0 => None,
            microseconds => Some(Duration::from_micros(microseconds.into())),
        };
        let ring = Self {
            id: layout.ring,
            blob: layout.blob,
            idle_timeout: Duration::from_nanos(layout.idle_timeout_ns).min(MAX_IDLE_TIMEOUT),
            heartbeat_period,
            status_offset: layout.status_offset as usize,
            shared_head: SharedWord::new(memory, layout.head_offset)?,
            tail: SharedWord::new(memory, layout.tail_offset)?,
            status: SharedWord::new(memory, layout.status_offset)?,
            buffer: shared_range(memory, layout.buffer_offset, layout.buffer_size)?,
            extra: shared_range(memory, layout.extra_offset, layout.extra_size)?,
            head: AtomicU32::new(0),
            queue_seqno: AtomicU32::new(0),
            is_closing: AtomicBool::new(false),
            is_waiting_for_peer: AtomicBool::new(false),
            doorbell: Mutex::new(false),
            doorbell_rang: Condvar::new(),
        };

        let is_zero = |word: &SharedWord| word.get().load(Ordering::Acquire) == 0;
        if !is_zero(&ring.shared_head) || !is_zero(&ring.status) {
            return Err("its head or status is not zero");
        }

        if layout.workaround_offset != 0 {
            let word = SharedWord::new(memory, layout.workaround_offset)?;
            let workarounds = workarounds | Workarounds::PRESENT;
            word.get().store(workarounds.bits(), Ordering::Release);
        }
        Ok(ring)
    }

    /// Runs a wait of this ring's for another ring.
    pub(crate) fn wait_for_peer<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.is_waiting_for_peer.store(true, Ordering::Relaxed);
        let result = wait();
        self.is_waiting_for_peer.store(false, Ordering::Relaxed);
        result
    }

    pub(crate) fn is_waiting_for_peer(&self) -> bool {
        self.is_waiting_for_peer.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn head(&self) -> Seqno {
        Seqno(self.head.load(Ordering::Acquire))
    }

    #[inline]
    pub(crate) fn tail(&self) -> Seqno {
        Seqno(self.tail.get().load(Ordering::Acquire))
    }

    pub(crate) fn has_commands(&self) -> bool {
        self.head() != self.tail()
    }

    /// How many bytes the guest has published beyond `head`.
    #[inline]
    pub(crate) fn bytes_after(&self, head: Seqno) -> Result<usize, FatalError> {
        let size = self.tail().since(head);
        if size as usize > self.buffer.size() || !size.is_multiple_of(WORD_SIZE) {
            return Err(FatalError::Ring(
                self.id,
                "its tail is not at the end of a command",
            ));
        }
        Ok(size as usize)
    }

    /// Fills `bytes`, which are no more than the buffer holds, with what lies from `start` on.
    #[inline]
    pub(crate) fn read(&self, start: Seqno, bytes: &mut [u8]) {
        let offset = start.0 as usize % self.buffer.size();
        let size_before_wrap = bytes.len().min(self.buffer.size() - offset);
        let (before_wrap, after_wrap) = bytes.split_at_mut(size_before_wrap);
        self.buffer.read(offset, before_wrap);
        self.buffer.read(0, after_wrap);
    }

    /// Tells the guest that the commands before `head` have run: their replies are written, and
    /// their memory is free again.
    #[inline]
    pub(crate) fn publish_head(&self, head: Seqno) {
        // Each store takes a cache line from the guest.
        if head != self.head() {
            self.head.store(head.0, Ordering::Release);
            self.shared_head.get().store(head.0, Ordering::Release);
        }
    }

    /// Returns a test of whether the idle thread has anything to do, cheap enough to spin on.
    #[inline]
    pub(crate) fn work_probe(&self) -> impl Fn() -> bool {
        let head = self.head();
        let tail = self.tail.get();
        move || tail.load(Ordering::Acquire) != head.0 || self.is_closing()
    }

    /// Asks the guest for a doorbell with its next command. The caller must look at the tail once
    /// more before it sleeps.
    pub(crate) fn set_idle(&self) {
        // The guest stores the tail and then loads the status, and the host does the reverse. With
        // a full fence on each side, at least one of them sees the other's store.
        let status = self.status.get();
        status.fetch_or(RingStatus::IDLE.bits(), Ordering::SeqCst);
        fence(Ordering::SeqCst);
    }

    pub(crate) fn clear_idle(&self) {
        let status = self.status.get();
        status.fetch_and(!RingStatus::IDLE.bits(), Ordering::SeqCst);
    }

    /// Returns whether the doorbell rang in time.
    pub(crate) fn wait_for_doorbell(&self, timeout: Duration) -> bool {
        let mut has_rung = self.doorbell.lock();
        self.doorbell_rang
            .wait_while_for(&mut has_rung, |has_rung| !*has_rung, timeout);
        mem::take(&mut *has_rung)
    }

    /// Rings the doorbell.
    pub(crate) fn wake(&self) {
        *self.doorbell.lock() = true;
        self.doorbell_rang.notify_one();
    }

    pub(crate) fn queue_seqno(&self) -> Seqno {
        Seqno(self.queue_seqno.load(Ordering::Acquire))
    }

    /// Runs `SUBMIT_VQ_SEQNO`. Guest threads race to send those, so a lower number can come later.
    /// Only one host thread at a time calls this.
    pub(crate) fn raise_queue_seqno(&self, seqno: Seqno) {
        if seqno.has_reached(self.queue_seqno()) {
            self.queue_seqno.store(seqno.0, Ordering::Release);
        }
        self.wake();
    }

    /// Runs `WRITE_RING_EXTRA`.
    pub(crate) fn write_extra(&self, offset: u32, value: u32) -> Result<(), FatalError> {
        let Some(word) = self.extra.atomic::<AtomicU32>(offset as usize) else {
            return Err(FatalError::Ring(self.id, "a write misses its extra region"));
        };
        word.store(value, Ordering::Release);
        Ok(())
    }

    /// Shows the guest a sign of life, if it has asked for them.
    pub(crate) fn send_heartbeat(&self) {
        if self.heartbeat_period.is_some() {
            let status = self.status.get();
            status.fetch_add(HEARTBEAT, Ordering::AcqRel);
            status.fetch_or(RingStatus::ALIVE.bits(), Ordering::AcqRel);
        }
    }

    #[inline]
    pub(crate) fn is_closing(&self) -> bool {
        self.is_closing.load(Ordering::Acquire)
    }

    /// Has the thread run what the guest has published, and then end.
    pub(crate) fn close(&self) {
        self.is_closing.store(true, Ordering::Release);
        self.wake();
    }

    /// Tells the guest that the context is dead, and closes the ring.
    pub(crate) fn mark_fatal(&self) {
        let status = self.status.get();
        status.fetch_or(RingStatus::FATAL.bits(), Ordering::AcqRel);
        self.close();
    }
}

fn shared_range(
    memory: &Arc<SharedMemory>,
    offset: u32,
    size: u32,
) -> Result<SharedRange, &'static str> {
    memory
        .range(offset as usize, size as usize)
        .ok_or(MISPLACED)
}

fn parts_overlap(layout: &CreateRing) -> bool {
    let part = |offset: u32, size: u32| u64::from(offset)..u64::from(offset) + u64::from(size);
    let mut parts = vec![
        part(layout.head_offset, WORD_SIZE),
        part(layout.tail_offset, WORD_SIZE),
        part(layout.status_offset, WORD_SIZE),
        part(layout.buffer_offset, layout.buffer_size),
        part(layout.extra_offset, layout.extra_size),
    ];
    parts.retain(|part| !part.is_empty());
    parts.sort_unstable_by_key(|part| part.start);
    parts.windows(2).any(|pair| pair[1].start < pair[0].end)
}
