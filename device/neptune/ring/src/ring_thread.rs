//! The thread that drains a ring. Nearly every command starts its way through the host here.
//!
//! The thread copies commands out of shared memory, so that the guest cannot change them after they
//! are checked, and gives them to a [`Runner`]. When the ring is empty it polls for as long as the
//! guest has asked, and then sleeps until the doorbell rings.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{hint, thread};

use despina_wire::neptune::ring::Seqno;
use despina_wire::neptune::transport::{CreateRing, WaitPeer, WaitVqSeqno};
use despina_wire::neptune::{Command, CommandType, FramingError};
use zerocopy::IntoBytes;

use crate::api::{Api, CommandExecutor};
use crate::context::Context;
use crate::error::{FatalError, decode_body};
use crate::execution::{ExecutionGuard, wait_unlocked};
use crate::replies::ReplyStream;
use crate::ring::Ring;
use crate::runner::{Route, Runner};
use crate::shared::ActiveContext;

const WORD_SIZE: usize = size_of::<u32>();
/// This many bytes are copied out at a time, which stay in the CPU's nearest cache.
const CHUNK_SIZE: usize = 16 << 10;
/// Each look at the tail takes its cache line from the guest, which stalls when it next writes. So
/// after a batch of fewer bytes than this, the thread pauses to let more commands gather.
const SMALL_BATCH_SIZE: usize = 4 << 10;
const BATCHING_PAUSE: Duration = Duration::from_micros(4);
/// How often the ring is looked at between offers of the CPU to other threads.
const SPINS_PER_YIELD: u32 = 64;
/// Guests skip a doorbell that soon follows another, so the first sleeps are short. Each is twice
/// as long as the last.
const FIRST_SLEEP: Duration = Duration::from_millis(1);
/// After a sleep of this length, only a doorbell or the watchdog wakes the thread.
const LONGEST_SLEEP: Duration = Duration::from_millis(256);
/// The shortest sleep while the guest awaits feedback.
const SHORTEST_FEEDBACK_SLEEP: Duration = Duration::from_micros(100);
/// Such a sleep grows to this fraction of the time for which the ring has been idle, so that a
/// query that the GPU never finishes does not keep the thread busy.
const FEEDBACK_SLEEP_DIVISOR: u32 = 16;
/// The memory that a ring takes beside its copy of the buffer: its thread, and its longest reply.
const RING_OVERHEAD: u64 = 1 << 20;

/// Runs `CREATE_RING`: checks the ring's layout, charges for it, and starts its thread.
pub(crate) fn start<A: Api>(
    active: &ActiveContext<A>,
    layout: &CreateRing,
) -> Result<(), FatalError> {
    let ActiveContext {
        transport, context, ..
    } = active;
    let invalid = |problem| FatalError::Ring(layout.ring, problem);

    let memory = context
        .resources
        .memory(layout.blob)
        .ok_or(invalid("its blob is not shared memory"))?;
    let ring = Ring::new(&memory, layout, A::WORKAROUNDS).map_err(invalid)?;
    let ring = Arc::new(ring);

    let thread_charge = transport
        .budgets
        .rings
        .charge(1)
        .map_err(FatalError::NoRoomForRing)?;
    let memory_charge = context
        .memory_budget
        .charge(u64::from(layout.buffer_size) + RING_OVERHEAD)
        .map_err(FatalError::NoRoomForRing)?;

    ring.send_heartbeat();
    context.rings.add(ring.clone())?;
    if let Some(period) = ring.heartbeat_period {
        transport.watchdog.keep_up_with(period);
    }

    let name = format!("npt-{}-ring-{}", context.id, ring.id);
    let active = active.clone();
    transport.threads.spawn(name, move || {
        if let Err(error) = serve(&active, &ring) {
            active.context.fail(&error);
        }
        active.context.remove_ring(&ring);
        // Releases may have been waiting for this ring.
        active.execution.lock().on_idle();
        drop(thread_charge);
        drop(memory_charge);
    })?;
    Ok(())
}

/// Runs a ring's commands until it is closed.
fn serve<A: Api>(active: &ActiveContext<A>, ring: &Ring) -> Result<(), FatalError> {
    let context = &*active.context;
    let route = RingRoute { context, ring };
    let mut replies = ReplyStream::new(context.options.wire_version);
    let mut thread = RingThread {
        ring,
        runner: Runner::new(context, &active.execution, &route, &mut replies),
        copy: Vec::new(),
    };
    thread.run()
}

struct RingThread<'a, E> {
    ring: &'a Ring,
    runner: Runner<'a, E>,
    /// The private copy of the commands that are being run.
    copy: Vec<u32>,
}

impl<E: CommandExecutor> RingThread<'_, E> {
    fn run(&mut self) -> Result<(), FatalError> {
        let ring = self.ring;
        let mut chunk_size = CHUNK_SIZE;
        loop {
            // This is read before the tail, so that all that was published before the ring was
            // closed still runs.
            let is_last_batch = ring.is_closing();
            let start = ring.head();
            let available = ring.bytes_after(start)?;

            let framing_error = self.run_chunk(start, available.min(chunk_size))?;

            if available > chunk_size {
                // The chunk may have ended within a command, which is no error. If that was its
                // first command, the next chunk is all that there is.
                let has_advanced = ring.head() != start;
                chunk_size = if has_advanced { CHUNK_SIZE } else { usize::MAX };
                continue;
            }
            if let Some(error) = framing_error {
                return Err(error.into());
            }
            chunk_size = CHUNK_SIZE;

            if is_last_batch {
                return Ok(());
            }
            if available < SMALL_BATCH_SIZE && !self.runner.is_guest_awaiting_reply() {
                spin_for(BATCHING_PAUSE);
            }
            self.wait_for_commands();
        }
    }

    /// Copies `size` bytes from `start` on, and runs the whole commands among them.
    fn run_chunk(&mut self, start: Seqno, size: usize) -> Result<Option<FramingError>, FatalError> {
        let word_count = size / WORD_SIZE;
        if self.copy.len() < word_count {
            self.copy.resize(word_count, 0);
        }
        let commands = &mut self.copy[..word_count];
        self.ring.read(start, commands.as_mut_bytes());

        let ring = self.ring;
        self.runner.run_batch(commands, |words_left| {
            let bytes_run = (word_count - words_left) * WORD_SIZE;
            ring.publish_head(start.after(bytes_run.try_into().unwrap_or(0)));
        })
    }

    /// Returns when the ring has commands, or is closing.
    fn wait_for_commands(&mut self) {
        let idle_since = Instant::now();
        if !self.poll(idle_since) {
            self.ring.set_idle();
            self.sleep(idle_since);
            self.ring.clear_idle();
        }
    }

    /// Returns whether work came within the ring's idle timeout.
    fn poll(&mut self, idle_since: Instant) -> bool {
        let has_work = self.ring.work_probe();
        while idle_since.elapsed() < self.ring.idle_timeout {
            for _ in 0..SPINS_PER_YIELD {
                if has_work() {
                    return true;
                }
                hint::spin_loop();
            }
            self.runner.poll_feedback();
            thread::yield_now();
        }
        false
    }

    /// Sleeps until there is work.
    fn sleep(&mut self, idle_since: Instant) {
        let has_work = self.ring.work_probe();
        let mut sleep = FIRST_SLEEP;
        while !has_work() {
            let is_feedback_pending = self.runner.poll_feedback();
            let timeout = if is_feedback_pending {
                let backoff = idle_since.elapsed() / FEEDBACK_SLEEP_DIVISOR;
                backoff.clamp(SHORTEST_FEEDBACK_SLEEP, sleep.min(LONGEST_SLEEP))
            } else if sleep > LONGEST_SLEEP {
                Duration::MAX
            } else {
                sleep
            };

            sleep = if self.ring.wait_for_doorbell(timeout) {
                FIRST_SLEEP
            } else {
                sleep.saturating_mul(2)
            };
        }
    }
}

fn spin_for(duration: Duration) {
    let start = Instant::now();
    while start.elapsed() < duration {
        hint::spin_loop();
    }
}

/// A ring as a route for commands. It can wait for the control queue or for another ring, but it
/// cannot manage rings.
struct RingRoute<'a> {
    context: &'a Context,
    ring: &'a Ring,
}

impl<E: CommandExecutor> Route<E> for RingRoute<'_> {
    fn ring(&self) -> Option<&Ring> {
        Some(self.ring)
    }

    fn run_ring_command(
        &self,
        execution: &mut ExecutionGuard<'_, E>,
        command: Command<'_>,
    ) -> Result<(), FatalError> {
        let Self { context, ring } = *self;
        // Both waits end when the ring is closed, as a ring that is being destroyed must drain.
        match command.header.kind {
            CommandType::WAIT_VQ_SEQNO => {
                let WaitVqSeqno { mark } = decode_body(command)?;
                wait_unlocked(execution, || {
                    ring.queue_seqno().has_reached(mark.seqno) || ring.is_closing()
                })
            }
            CommandType::WAIT_PEER => {
                let WaitPeer { mark } = decode_body(command)?;
                if mark.ring == ring.id {
                    return Err(FatalError::Ring(ring.id, "it waits for itself"));
                }
                context.rings.wake(mark.ring);
                let is_over = || context.rings.has_reached(&mark) || ring.is_closing();
                ring.wait_for_peer(|| wait_unlocked(execution, is_over))
            }
            kind => Err(FatalError::WrongRoute(kind)),
        }
    }
}
