//! Runs the commands that come through the device's control queue.
//!
//! The device's control thread must never wait. It runs the commands that need neither a wait nor
//! the execution lock, which are nearly all. From the first that does, commands join the context's
//! backlog, and a thread that lives only as long as the backlog runs them in order.

use despina_renderer::{Completion, Timeline};
use despina_wire::neptune::ring::Workarounds;
use despina_wire::neptune::transport::{
    CreateRing, DestroyRing, Mark, NotifyRing, SubmitVqSeqno, WaitRingSeqno, WriteRingExtra,
};
use despina_wire::neptune::{Command, CommandType};

use crate::api::Api;
use crate::context::{Context, Submission, is_event_timeline};
use crate::error::{FatalError, decode_body};
use crate::execution::{ExecutionGuard, wait_unlocked};
use crate::ring::Ring;
use crate::ring_thread;
use crate::runner::{Route, Runner, try_run_lock_free};
use crate::shared::ActiveContext;

/// Takes one `VIRTIO_GPU_CMD_SUBMIT_3D`, on the control thread.
pub(crate) fn submit<A: Api>(
    active: &ActiveContext<A>,
    commands: &[u32],
    timeline: Option<Timeline>,
    done: Completion,
) {
    let context = &active.context;
    let rest = match run_without_waiting(active, commands) {
        Ok(rest) => rest,
        Err(error) => {
            context.fail(&error);
            done.fail();
            return;
        }
    };

    // An event's fence has no commands, and must not queue behind any.
    let is_event_fence = commands.is_empty() && timeline.is_some_and(is_event_timeline);
    if is_event_fence || (rest.is_empty() && context.backlog.is_empty()) {
        context.events.add_fence(timeline, done);
    } else {
        defer(active, Submission::new(rest.to_vec(), timeline, done));
    }
}

/// Tells the guest through the rings that these commands would have created that their context has
/// ended. Its driver does not look at the response to a submission.
pub(crate) fn mark_new_rings_fatal(context: &Context, commands: &[u32]) {
    for command in Command::iter(commands) {
        if command.header.kind == CommandType::CREATE_RING
            && let Ok(layout) = decode_body::<CreateRing>(command)
            && let Some(memory) = context.resources.memory(layout.blob)
            && let Ok(ring) = Ring::new(&memory, &layout, Workarounds::empty())
        {
            ring.mark_fatal();
        }
    }
}

/// Runs commands up to the first that may wait, and returns that one with all after it.
fn run_without_waiting<'a, A: Api>(
    active: &ActiveContext<A>,
    mut commands: &'a [u32],
) -> Result<&'a [u32], FatalError> {
    while !commands.is_empty() && active.context.backlog.is_empty() {
        let (command, rest) = Command::split_first(commands)?;
        let has_run =
            try_run_ring_command(active, command)? || try_run_lock_free(&active.context, command)?;
        if !has_run {
            break;
        }
        commands = rest;
    }
    Ok(commands)
}

/// Runs a command if it concerns a ring and needs no wait. Returns whether it did.
fn try_run_ring_command<A: Api>(
    active: &ActiveContext<A>,
    command: Command<'_>,
) -> Result<bool, FatalError> {
    let context = &active.context;
    match command.header.kind {
        CommandType::CREATE_RING => ring_thread::start(active, &decode_body(command)?)?,
        CommandType::NOTIFY_RING => {
            let NotifyRing { ring } = decode_body(command)?;
            context.rings.wake(ring);
        }
        CommandType::DESTROY_RING => {
            let DestroyRing { ring } = decode_body(command)?;
            let ring = context.rings.existing(ring)?;
            // Guests drain a ring first. If this one has not, somebody must wait for it.
            if ring.has_commands() {
                return Ok(false);
            }
            ring.close();
            context.remove_ring(&ring);
        }
        CommandType::WRITE_RING_EXTRA => {
            let write: WriteRingExtra = decode_body(command)?;
            if let Some(ring) = context.rings.get(write.ring) {
                ring.write_extra(write.offset, write.value)?;
            }
        }
        CommandType::SUBMIT_VQ_SEQNO => {
            let SubmitVqSeqno { mark } = decode_body(command)?;
            let ring = context.rings.existing(mark.ring)?;
            ring.raise_queue_seqno(mark.seqno);
            context.changes.announce();
        }
        _ => return Ok(false),
    }
    Ok(true)
}

/// Adds a submission to the backlog, and starts the backlog's thread if it has none.
fn defer<A: Api>(active: &ActiveContext<A>, submission: Submission) {
    let context = &active.context;
    let pushed = context.backlog.push(submission);
    if pushed.is_too_long || context.has_ended() {
        context.fail(&FatalError::Stalled);
        return;
    }

    if pushed.needs_thread {
        let name = format!("npt-{}", context.id);
        let for_thread = active.clone();
        let work = move || drain_backlog(&for_thread);
        if let Err(error) = active.transport.threads.spawn(name, work) {
            context.fail(&error.into());
        }
    }
}

/// The body of the backlog's thread.
fn drain_backlog<A: Api>(active: &ActiveContext<A>) {
    let context = &active.context;
    let route = ControlQueueRoute(active);

    while let Some(commands) = context.backlog.start_next() {
        let mut replies = context.control_queue_replies.lock();
        let mut runner = Runner::new(context, &active.execution, &route, &mut replies);
        match runner.run_batch(&commands, |_words_left| {}) {
            Ok(None) => {}
            Ok(Some(framing_error)) => context.fail(&framing_error.into()),
            Err(error) => context.fail(&error),
        }

        if let Some(finished) = context.backlog.finish() {
            context.events.add_fence(finished.timeline, finished.done);
        }
    }
}

/// The control queue, as the backlog's thread serves it.
struct ControlQueueRoute<'a, A: Api>(&'a ActiveContext<A>);

impl<A: Api> Route<A::Executor> for ControlQueueRoute<'_, A> {
    fn ring(&self) -> Option<&Ring> {
        None
    }

    fn run_ring_command(
        &self,
        execution: &mut ExecutionGuard<'_, A::Executor>,
        command: Command<'_>,
    ) -> Result<(), FatalError> {
        match command.header.kind {
            CommandType::WAIT_RING_SEQNO => {
                let WaitRingSeqno { mark } = decode_body(command)?;
                self.wait_for_ring(execution, &mark)
            }
            CommandType::DESTROY_RING => {
                let DestroyRing { ring } = decode_body(command)?;
                let rings = &self.0.context.rings;
                rings.existing(ring)?.close();
                wait_unlocked(execution, || rings.get(ring).is_none())
            }
            kind => {
                if try_run_ring_command(self.0, command)? {
                    Ok(())
                } else {
                    Err(FatalError::WrongRoute(kind))
                }
            }
        }
    }
}

impl<A: Api> ControlQueueRoute<'_, A> {
    fn wait_for_ring(
        &self,
        execution: &mut ExecutionGuard<'_, A::Executor>,
        mark: &Mark,
    ) -> Result<(), FatalError> {
        let rings = &self.0.context.rings;
        let ring = rings.existing(mark.ring)?;
        if !ring.tail().has_reached(mark.seqno) {
            return Err(FatalError::Ring(
                ring.id,
                "it is awaited at a place that the guest has not filled",
            ));
        }
        ring.wake();
        wait_unlocked(execution, || rings.has_reached(mark))
    }
}
