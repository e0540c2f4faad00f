//! Runs a batch of commands from either route, with the context's execution lock held.
//!
//! Most commands go through the executor's fast loop. The others are taken one at a time, and
//! sorted into those for the API, those for the route, and those for the transport itself.
//!
//! A context's rings run in no fixed order, so a command can name an object that another ring has
//! yet to create. The runner then gives the lock up, and tries the command again. It also gives the
//! lock up for the slow part of a command, such as translating a shader, so that a ring that loads
//! does not stall one that draws.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use despina_renderer::guest_warn;
use despina_wire::neptune::transport::{EventRegister, EventRelease, ExecuteStream, Mark};
use despina_wire::neptune::{Command, CommandType, FramingError};
use parking_lot::{Mutex, MutexGuard};
use zerocopy::IntoBytes;

use crate::api::{Attempt, CommandExecutor};
use crate::context::Context;
use crate::error::{Awaited, FatalError, Stop, decode_body};
use crate::execution::{Execution, ExecutionGuard};
use crate::replies::ReplyStream;
use crate::ring::Ring;

/// After this many commands, the executor does its housekeeping and other rings may have the lock.
const COMMANDS_PER_TURN: u64 = 64;
/// How long a command waits for something that its own waiting may be holding up.
const DEADLOCK_TIMEOUT: Duration = Duration::from_secs(1);
/// How often a command that comes too early is tried again.
const RETRY_PERIOD: Duration = Duration::from_millis(1);
/// The commands that manage rings or wait for them. Each is only valid on one route.
const RING_COMMANDS: RangeInclusive<CommandType> =
    CommandType::CREATE_RING..=CommandType::WAIT_PEER;

/// Where commands come from: a ring, or the control queue.
pub(crate) trait Route<E> {
    /// The ring that this route is, if any.
    fn ring(&self) -> Option<&Ring>;

    /// Runs one of the [`RING_COMMANDS`], or refuses it if it belongs on the other route.
    fn run_ring_command(
        &self,
        execution: &mut ExecutionGuard<'_, E>,
        command: Command<'_>,
    ) -> Result<(), FatalError>;
}

/// Runs the commands of one route.
pub(crate) struct Runner<'a, E> {
    context: &'a Context,
    execution: &'a Mutex<Execution<E>>,
    route: &'a dyn Route<E>,
    replies: &'a mut ReplyStream,
    is_in_indirect_stream: bool,
    is_feedback_pending: bool,
    is_guest_awaiting_reply: bool,
}

impl<'a, E: CommandExecutor> Runner<'a, E> {
    pub(crate) fn new(
        context: &'a Context,
        execution: &'a Mutex<Execution<E>>,
        route: &'a dyn Route<E>,
        replies: &'a mut ReplyStream,
    ) -> Self {
        Self {
            context,
            execution,
            route,
            replies,
            is_in_indirect_stream: false,
            is_feedback_pending: false,
            is_guest_awaiting_reply: false,
        }
    }

    /// Runs commands up to any that is cut short or has a bad size, and returns what is wrong with
    /// that one. Only the caller knows whether the rest of it is yet to come.
    ///
    /// `report_progress` is told how many words are left: after each reply, before any wait, and
    /// after each turn.
    pub(crate) fn run_batch(
        &mut self,
        commands: &[u32],
        report_progress: impl FnMut(usize),
    ) -> Result<Option<FramingError>, FatalError> {
        let context = self.context;
        context.check_alive()?;
        context
            .activity
            .while_busy(|| self.lock_and_run(commands, report_progress))
    }

    #[inline(always)]
    fn lock_and_run(
        &mut self,
        commands: &[u32],
        report_progress: impl FnMut(usize),
    ) -> Result<Option<FramingError>, FatalError> {
        let mut execution = self.execution.lock();
        self.context.note_running();
        execution.executor.handle_gpu_loss();
        let framing_error = self.run_stream(&mut execution, commands, report_progress)?;
        self.is_guest_awaiting_reply = self.replies.take_was_used();
        self.is_feedback_pending = execution.on_idle();
        MutexGuard::unlock_fair(execution);

        self.context.changes.announce();
        Ok(framing_error)
    }

    /// Whether the last batch named a window for a reply, or filled it. The guest is then waiting,
    /// or about to.
    pub(crate) fn is_guest_awaiting_reply(&self) -> bool {
        self.is_guest_awaiting_reply
    }

    /// Publishes the feedback that is ready. Returns whether more is awaited.
    pub(crate) fn poll_feedback(&mut self) -> bool {
        if self.is_feedback_pending
            && let Some(mut execution) = self.execution.try_lock()
        {
            self.is_feedback_pending = execution.on_idle();
        }
        self.is_feedback_pending
    }

    fn run_stream(
        &mut self,
        execution: &mut ExecutionGuard<'_, E>,
        mut stream: &[u32],
        mut report_progress: impl FnMut(usize),
    ) -> Result<Option<FramingError>, FatalError> {
        let mut framing_error = None;
        while !stream.is_empty() && framing_error.is_none() {
            framing_error = self.run_turn(execution, &mut stream, &mut report_progress)?;
            report_progress(stream.len());
            self.context.activity.note_turn();

            execution.executor.housekeeping();
            MutexGuard::bump(execution);
            self.context.check_alive()?;
        }
        Ok(framing_error)
    }

    /// Runs up to [`COMMANDS_PER_TURN`] commands, and takes them off the front of `stream`.
    #[inline(always)]
    fn run_turn(
        &mut self,
        execution: &mut ExecutionGuard<'_, E>,
        stream: &mut &[u32],
        report_progress: &mut impl FnMut(usize),
    ) -> Result<Option<FramingError>, FatalError> {
        let end_of_turn = execution.executor.command_count() + COMMANDS_PER_TURN;
        loop {
            if self.context.allows_fast_path() {
                *stream = execution.executor.run_fast(stream, end_of_turn);
            }
            if stream.is_empty() || execution.executor.command_count() >= end_of_turn {
                return Ok(None);
            }

            let (command, rest) = match Command::split_first(stream) {
                Ok(split) => split,
                Err(error) => return Ok(Some(error)),
            };
            if may_wait(command.header.kind) {
                report_progress(stream.len());
            }
            if let Err(stop) = self.run_command(execution, command, Attempt::MayRetry) {
                report_progress(stream.len());
                self.retry(execution, command, stop)?;
            }

            *stream = rest;
            execution.executor.count_command();
            if command.wants_reply() {
                report_progress(stream.len());
            }
        }
    }

    #[inline(always)]
    fn run_command(
        &mut self,
        execution: &mut ExecutionGuard<'_, E>,
        command: Command<'_>,
        attempt: Attempt,
    ) -> Result<(), Stop> {
        let kind = command.header.kind;
        if may_wait(kind) {
            self.run_rare_command(execution, command, attempt)
        } else if kind == CommandType::SET_REPLY_STREAM {
            execution.set_reply_stream(command, self.replies)
        } else {
            execution.executor.run(command, self.replies, attempt)
        }
    }

    /// Runs the transport commands that are too rare to be worth inlining.
    #[inline(never)]
    fn run_rare_command(
        &mut self,
        execution: &mut ExecutionGuard<'_, E>,
        command: Command<'_>,
        attempt: Attempt,
    ) -> Result<(), Stop> {
        match command.header.kind {
            CommandType::EXECUTE_STREAM => self.run_indirect_stream(execution, command)?,
            CommandType::RELEASE => execution.release(command),
            CommandType::ARM_FENCE => execution.arm_fence(command, self.replies)?,
            kind if RING_COMMANDS.contains(&kind) => {
                self.route.run_ring_command(execution, command)?;
            }
            _ => {
                if !try_run_lock_free(self.context, command)? {
                    execution.executor.run(command, self.replies, attempt)?;
                }
            }
        }
        Ok(())
    }

    /// Tries a command that has stopped again, until it runs. If what it waits for does not come,
    /// a last attempt makes it fail.
    #[cold]
    fn retry(
        &mut self,
        execution: &mut ExecutionGuard<'_, E>,
        command: Command<'_>,
        mut stop: Stop,
    ) -> Result<(), FatalError> {
        let Context {
            rings,
            changes,
            activity,
            ..
        } = self.context;
        let mut waiting_since = Instant::now();
        // Whatever the guest created before it sent this command is in the other rings by now.
        let other_tails = rings.tails_except(self.route.ring().map(|ring| ring.id));

        loop {
            let awaited = match stop {
                Stop::TooEarly(awaited) => awaited,
                Stop::HasJob => return self.run_job(execution, command),
                Stop::Fatal(error) => return Err(*error),
            };
            let seen = changes.generation();
            let will_never_come =
                awaited == Awaited::OtherRings && rings.have_reached_all(&other_tails);
            self.context.check_alive()?;
            activity.note_turn();
            // However long another ring's job takes, it may be creating the object.
            if awaited == Awaited::OtherRings && activity.oldest_job().is_some() {
                waiting_since = Instant::now();
            }

            if !will_never_come {
                for tail in &other_tails {
                    rings.wake(tail.ring);
                }
                let mut wait =
                    || MutexGuard::unlocked_fair(execution, || changes.wait(seen, RETRY_PERIOD));
                match self.route.ring() {
                    Some(ring) if awaited == Awaited::OtherRings => ring.wait_for_peer(wait),
                    _ => wait(),
                }
            }

            let timeout = self.timeout_for(awaited, &other_tails);
            let attempt = if will_never_come || waiting_since.elapsed() > timeout {
                Attempt::Last
            } else {
                Attempt::MayRetry
            };
            match self.run_command(execution, command, attempt) {
                Ok(()) => return Ok(()),
                Err(again) => stop = again,
            }
        }
    }

    /// How long a command is tried again.
    fn timeout_for(&self, awaited: Awaited, other_tails: &[Mark]) -> Duration {
        let may_be_deadlocked = match awaited {
            Awaited::OtherRings => self.context.rings.are_stuck_before(other_tails),
            Awaited::ControlQueue => false,
            // Its signal may come later in the same ring.
            Awaited::Fence => true,
        };
        // The control queue's own commands must be answered soon.
        if may_be_deadlocked || self.route.ring().is_none() {
            DEADLOCK_TIMEOUT
        } else {
            // A busy host can keep the thread that is to provide it waiting for seconds.
            self.context.options.time_limit
        }
    }

    /// Runs the executor's job without the lock, and then the command with the job's result.
    fn run_job(
        &mut self,
        execution: &mut ExecutionGuard<'_, E>,
        command: Command<'_>,
    ) -> Result<(), FatalError> {
        let Some(job) = execution.executor.take_job() else {
            return Ok(());
        };
        // Jobs make large resources. A batch of them must not run out of memory that the guest has
        // already given up.
        execution.run_due_releases();
        let result = MutexGuard::unlocked_fair(execution, || {
            let _running = self.context.activity.start_job();
            job(command)
        });

        execution.executor.set_job_result(Some(result));
        let outcome = self.run_command(execution, command, Attempt::Last);
        execution.executor.set_job_result(None);
        match outcome {
            Err(Stop::Fatal(error)) => Err(*error),
            // A last attempt is never put off.
            Ok(()) | Err(Stop::TooEarly(_) | Stop::HasJob) => Ok(()),
        }
    }

    /// Runs `EXECUTE_STREAM`: commands that were too large for the ring, from a blob.
    fn run_indirect_stream(
        &mut self,
        execution: &mut ExecutionGuard<'_, E>,
        command: Command<'_>,
    ) -> Result<(), FatalError> {
        let kind = command.header.kind;
        let ExecuteStream { stream } = decode_body(command)?;
        if self.is_in_indirect_stream {
            return Err(FatalError::WrongRoute(kind));
        }
        let range = self
            .context
            .resources
            .range(stream.blob, stream.offset, stream.size as usize)
            .ok_or(FatalError::OutsideBlob(kind, stream.blob))?;

        let _charge = match execution.executor.reserve(stream.size.into()) {
            Ok(charge) => charge,
            Err(exhausted) => {
                guest_warn!(
                    "Neptune context {}: a stream of {} bytes is skipped: {exhausted}",
                    self.context.id,
                    stream.size
                );
                return Ok(());
            }
        };
        let commands = MutexGuard::unlocked_fair(execution, || {
            let mut commands = vec![0_u32; range.size() / size_of::<u32>()];
            range.read(0, commands.as_mut_bytes());
            commands
        });

        self.is_in_indirect_stream = true;
        // The ring's head stays before the `EXECUTE_STREAM` until the whole stream has run.
        let outcome = self.run_stream(execution, &commands, |_words_left| {});
        self.is_in_indirect_stream = false;
        match outcome? {
            Some(framing_error) => Err(framing_error.into()),
            None => Ok(()),
        }
    }
}

/// Whether a command may wait even on its first attempt. Calls do not, and nor do the transport
/// commands that come as often as calls.
#[inline(always)]
fn may_wait(kind: CommandType) -> bool {
    kind.is_transport()
        && !matches!(
            kind,
            CommandType::UPDATE | CommandType::UNMAP | CommandType::SET_REPLY_STREAM
        )
}

/// Runs a command if it is valid on both routes and does not need the execution lock. Returns
/// whether it did.
pub(crate) fn try_run_lock_free(
    context: &Context,
    command: Command<'_>,
) -> Result<bool, FatalError> {
    match command.header.kind {
        CommandType::EVENT_REGISTER => {
            let EventRegister { token } = decode_body(command)?;
            context.events.register(token);
        }
        CommandType::EVENT_RELEASE => {
            let EventRelease { token } = decode_body(command)?;
            context.events.release(token);
        }
        CommandType::LEGACY_DISPLAY_INFO => return Err(FatalError::LegacyGuest),
        _ => return Ok(false),
    }
    Ok(true)
}
