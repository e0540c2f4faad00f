//! A ring of commands in shared memory, and the thread that drains it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering, fence};
use std::time::{Duration, Instant};
use std::{hint, mem, thread};

use despina_renderer::{ResourceId, SharedMemory, SharedRange};
use despina_wire::neptune::ring::{HEARTBEAT, MAX_BUFFER_SIZE, RingStatus, Seqno, Workarounds};
use despina_wire::neptune::transport::{CreateRing, RingId};
use parking_lot::{Condvar, Mutex};
use zerocopy::IntoBytes;

use super::Shared;
use super::runner::{Origin, Runner};
use crate::fault::Fatal;
use crate::session::Path;

/// The longest that a guest can have us poll an empty ring.
const MAX_IDLE_TIMEOUT: Duration = Duration::from_millis(10);
/// So much is copied out at a time, which stays in the CPU's nearest cache.
const PIECE: usize = 16 << 10;
/// Each look at the tail takes its cache line from the guest, which stalls when it next writes. So
/// a thread that has caught up with a stream of calls lets some gather.
const SMALL_BATCH: usize = 4 << 10;
const BATCHING_PAUSE: Duration = Duration::from_micros(4);
/// How often the ring is looked at between offers of the CPU to other threads.
const SPINS_PER_YIELD: u32 = 64;
/// Guests skip a doorbell that soon follows another, so the first sleeps are short. Each is twice
/// the last.
const FIRST_SLEEP: Duration = Duration::from_millis(1);
/// After this one, only a doorbell or the watchdog wakes the thread.
const LONGEST_SLEEP: Duration = Duration::from_millis(256);
/// While the guest waits for a query's result.
const FEEDBACK_SLEEP: Duration = Duration::from_micros(100);
/// What a ring takes beside its copy of the buffer: its thread, and its longest reply.
const OVERHEAD: u64 = 1 << 20;

/// A word of shared memory.
struct Word(SharedRange);

impl Word {
    fn new(memory: &Arc<SharedMemory>, offset: u32) -> Option<Self> {
        memory
            .range(offset as usize, 4)
            .filter(|range| range.atomic::<AtomicU32>(0).is_some())
            .map(Self)
    }

    fn get(&self) -> &AtomicU32 {
        self.0
            .atomic(0)
            .expect("the word was checked when it was made")
    }
}

pub(super) struct Ring {
    pub(super) id: RingId,
    pub(super) blob: ResourceId,
    shared_head: Word,
    tail: Word,
    status: Word,
    buffer: SharedRange,
    extra: SharedRange,
    idle_timeout: Duration,
    heartbeat_period: Option<Duration>,
    /// Our own copy, as the guest can write to the shared one.
    head: AtomicU32,
    queue_seqno: AtomicU32,
    is_closing: AtomicBool,
    doorbell: Mutex<bool>,
    doorbell_rang: Condvar,
}

impl Ring {
    pub(super) fn start(shared: &Shared, layout: &CreateRing) -> Result<(), Fatal> {
        let link = &shared.link;
        let memory = link
            .memory(layout.blob)
            .ok_or(Fatal::Ring(layout.ring, "its blob is not shared memory"))?;
        let ring = Arc::new(
            Self::new(&memory, layout).map_err(|problem| Fatal::Ring(layout.ring, problem))?,
        );
        let charges = [
            link.common
                .budgets
                .rings
                .charge(1)
                .map_err(Fatal::NoRoomForRing)?,
            link.memory_budget
                .charge(u64::from(layout.buffer_size) + OVERHEAD)
                .map_err(Fatal::NoRoomForRing)?,
        ];
        let heartbeat_period = ring.beat();
        link.add_ring(ring.clone())?;
        heartbeat_period
            .into_iter()
            .for_each(|period| link.common.watchdog.keep_up_with(period));
        let shared = shared.clone();
        Ok(link
            .common
            .threads
            .spawn(format!("npt-{}-ring-{}", link.id, ring.id), move || {
                if let Err(fatal) = ring.serve(&shared) {
                    shared.link.fail(&fatal, None);
                }
                shared.link.remove_ring(&ring);
                // Releases may have been waiting for this ring.
                shared.session.lock().settle();
                drop(charges);
            })?)
    }

    fn new(memory: &Arc<SharedMemory>, layout: &CreateRing) -> Result<Self, &'static str> {
        const MISPLACED: &str = "a part of it is misaligned or outside its blob";
        if !layout.buffer_size.is_power_of_two()
            || !(32..=MAX_BUFFER_SIZE).contains(&layout.buffer_size)
        {
            return Err("its size is not a power of two from 32 bytes to 16 MiB");
        }
        let words = [layout.head_offset, layout.tail_offset, layout.status_offset]
            .map(|offset| (offset, 4));
        let mut parts = [
            (layout.buffer_offset, layout.buffer_size),
            (layout.extra_offset, layout.extra_size),
        ]
        .to_vec();
        parts.extend(words);
        parts.retain(|&(_, size)| size > 0);
        parts.sort_unstable();
        if parts
            .windows(2)
            .any(|pair| pair[1].0 - pair[0].0 < pair[0].1)
        {
            return Err("its parts overlap");
        }
        let word = |offset| Word::new(memory, offset).ok_or(MISPLACED);
        let range = |offset: u32, size: u32| {
            memory
                .range(offset as usize, size as usize)
                .ok_or(MISPLACED)
        };
        let ring = Self {
            id: layout.ring,
            blob: layout.blob,
            shared_head: word(layout.head_offset)?,
            tail: word(layout.tail_offset)?,
            status: word(layout.status_offset)?,
            buffer: range(layout.buffer_offset, layout.buffer_size)?,
            extra: range(layout.extra_offset, layout.extra_size)?,
            idle_timeout: Duration::from_nanos(layout.idle_timeout_ns).min(MAX_IDLE_TIMEOUT),
            heartbeat_period: Some(Duration::from_micros(layout.heartbeat_period_us.into()))
                .filter(|p| !p.is_zero()),
            head: AtomicU32::new(0),
            queue_seqno: AtomicU32::new(0),
            is_closing: AtomicBool::new(false),
            doorbell: Mutex::new(false),
            doorbell_rang: Condvar::new(),
        };
        if [&ring.shared_head, &ring.status]
            .iter()
            .any(|word| word.get().load(Ordering::Acquire) != 0)
        {
            return Err("its head or status is not zero");
        }
        if layout.workaround_offset != 0 {
            // In Vulkan, a vertex input whose type is not that of its format has no defined value.
            let workarounds = Workarounds::PRESENT | Workarounds::TYPED_VERTEX_INPUTS;
            word(layout.workaround_offset)?
                .get()
                .store(workarounds.bits(), Ordering::Release);
        }
        Ok(ring)
    }

    pub(super) fn head(&self) -> Seqno {
        Seqno(self.head.load(Ordering::Acquire))
    }

    pub(super) fn tail(&self) -> Seqno {
        Seqno(self.tail.get().load(Ordering::Acquire))
    }

    pub(super) fn queue_seqno(&self) -> Seqno {
        Seqno(self.queue_seqno.load(Ordering::Acquire))
    }

    /// Guest threads race to send these, so a lower one can come later. One thread at a time calls
    /// this.
    pub(super) fn raise_queue_seqno(&self, seqno: Seqno) {
        if seqno.has_reached(self.queue_seqno()) {
            self.queue_seqno.store(seqno.0, Ordering::Release);
        }
        self.wake();
    }

    pub(super) fn write_extra(&self, offset: u32, value: u32) -> Result<(), Fatal> {
        let word = self.extra.atomic::<AtomicU32>(offset as usize);
        word.ok_or(Fatal::Ring(self.id, "a write misses its extra region"))?
            .store(value, Ordering::Release);
        Ok(())
    }

    /// Shows the guest a sign of life, if it asked for them, and returns how often it did.
    pub(super) fn beat(&self) -> Option<Duration> {
        self.heartbeat_period.inspect(|_| {
            self.status.get().fetch_add(HEARTBEAT, Ordering::AcqRel);
            self.status
                .get()
                .fetch_or(RingStatus::ALIVE.bits(), Ordering::AcqRel);
        })
    }

    pub(super) fn wake(&self) {
        *self.doorbell.lock() = true;
        self.doorbell_rang.notify_one();
    }

    /// For commands whose doorbell never came.
    pub(super) fn wake_if_behind(&self) {
        if self.head() != self.tail() {
            self.wake();
        }
    }

    pub(super) fn is_closing(&self) -> bool {
        self.is_closing.load(Ordering::Acquire)
    }

    /// Has the thread run what the guest has published, and then end.
    pub(super) fn close(&self) {
        self.is_closing.store(true, Ordering::Release);
        self.wake();
    }

    pub(super) fn kill(&self) {
        self.status
            .get()
            .fetch_or(RingStatus::FATAL.bits(), Ordering::AcqRel);
        self.close();
    }

    fn serve(&self, shared: &Shared) -> Result<(), Fatal> {
        let mut runner = Runner::new(shared, Origin::Ring(self), Path::default());
        let (shared_head, mut words, mut piece) = (self.shared_head.get(), Vec::new(), PIECE);
        loop {
            let (is_last, start) = (self.is_closing(), self.head());
            let size = self.tail().since(start) as usize;
            if size > self.buffer.size() || !size.is_multiple_of(4) {
                return Err(Fatal::Ring(
                    self.id,
                    "its tail is not at the end of a command",
                ));
            }
            let commands = self.copy_out(start, size.min(piece), &mut words);
            // The guest reads a moving head as: the reply is written, and the command's memory is
            // free again.
            let framing = runner.run(commands, |words_left| {
                let head = start.after((4 * (commands.len() - words_left)).try_into().unwrap_or(0));
                if head != self.head() {
                    self.head.store(head.0, Ordering::Release);
                    shared_head.store(head.0, Ordering::Release);
                }
            })?;
            if size > piece {
                // A command that is longer than a piece is at most the rest.
                piece = if self.head() == start {
                    usize::MAX
                } else {
                    PIECE
                };
                continue;
            }
            framing?;
            piece = PIECE;
            if is_last {
                return Ok(());
            } else if size < SMALL_BATCH && !runner.is_in_an_exchange() {
                pause(BATCHING_PAUSE);
            }
            self.await_commands(&mut runner);
        }
    }

    /// Copies commands to private memory.
    fn copy_out<'a>(&self, head: Seqno, size: usize, words: &'a mut Vec<u32>) -> &'a [u32] {
        if words.len() < size / 4 {
            words.resize(size / 4, 0);
        }
        let start = head.0 as usize % self.buffer.size();
        let bytes = &mut words.as_mut_bytes()[..size];
        let (before_wrap, after_wrap) = bytes.split_at_mut(size.min(self.buffer.size() - start));
        self.buffer.read(start, before_wrap);
        self.buffer.read(0, after_wrap);
        &words[..size / 4]
    }

    /// Polls for a while, then sleeps.
    fn await_commands(&self, runner: &mut Runner<'_>) {
        let (head, tail) = (self.head(), self.tail.get());
        let has_work = || tail.load(Ordering::Acquire) != head.0 || self.is_closing();
        let start = Instant::now();
        while start.elapsed() < self.idle_timeout {
            for _ in 0..SPINS_PER_YIELD {
                if has_work() {
                    return;
                }
                hint::spin_loop();
            }
            runner.poll_feedback();
            thread::yield_now();
        }

        // The guest stores the tail and then loads the status; we do the reverse. With a full fence
        // on each side, at least one sees the other's store.
        self.status
            .get()
            .fetch_or(RingStatus::IDLE.bits(), Ordering::SeqCst);
        fence(Ordering::SeqCst);
        let mut sleep = FIRST_SLEEP;
        while !has_work() {
            // A query that the GPU never finishes must not keep us busy.
            let timeout = match runner.poll_feedback() {
                true => (start.elapsed() / 16).clamp(FEEDBACK_SLEEP, sleep.min(LONGEST_SLEEP)),
                false if sleep > LONGEST_SLEEP => Duration::MAX,
                false => sleep,
            };
            let mut doorbell = self.doorbell.lock();
            self.doorbell_rang
                .wait_while_for(&mut doorbell, |rang| !*rang, timeout);
            sleep = if mem::take(&mut *doorbell) {
                FIRST_SLEEP
            } else {
                sleep.saturating_mul(2)
            };
        }
        self.status
            .get()
            .fetch_and(!RingStatus::IDLE.bits(), Ordering::SeqCst);
    }
}

fn pause(duration: Duration) {
    let start = Instant::now();
    while start.elapsed() < duration {
        hint::spin_loop();
    }
}
