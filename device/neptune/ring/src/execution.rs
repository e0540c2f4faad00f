//! What a context's execution lock guards, and the transport commands that work on it.
//!
//! All of a context's routes share this one lock, and a thread holds it for a batch. That
//! serialises every call into the API, and keeps locks off the path of a single call.

use std::sync::Arc;

use despina_wire::neptune::transport::{ArmFence, SetReplyStream};
use despina_wire::neptune::{Command, CommandType, HResult, Header, ObjectId};
use parking_lot::MutexGuard;

use crate::api::CommandExecutor;
use crate::blob_cache::BlobCache;
use crate::context::Context;
use crate::error::{FatalError, Stop, decode_body};
use crate::releases::DeferredReleases;
use crate::replies::ReplyStream;
use crate::trace::{CALL_LOG, decode_and_trace};

/// The execution lock, held.
pub(crate) type ExecutionGuard<'a, E> = MutexGuard<'a, Execution<E>>;

/// The part of a context that only the thread that is running commands may use.
pub(crate) struct Execution<E> {
    pub(crate) executor: E,
    /// The blobs that hold windows for replies.
    blobs: BlobCache,
    releases: DeferredReleases,
    /// This is dropped last, so that the watchdog looks on while the executor waits for the GPU.
    context: Arc<Context>,
}

impl<E: CommandExecutor> Execution<E> {
    pub(crate) fn new(context: Arc<Context>, executor: E) -> Self {
        Self {
            context,
            executor,
            blobs: BlobCache::default(),
            releases: DeferredReleases::default(),
        }
    }

    /// Runs `SET_REPLY_STREAM`.
    pub(crate) fn set_reply_stream(
        &self,
        command: Command<'_>,
        replies: &mut ReplyStream,
    ) -> Result<(), Stop> {
        let SetReplyStream { window } = decode_body(command)?;
        let resources = &self.context.resources;
        let range =
            self.blobs
                .range_up_to(resources, window.blob, window.offset, window.size.into());
        match range {
            Some(range) if range.size() == window.size as usize => {
                replies.set_window(range);
                Ok(())
            }
            _ => Err(FatalError::OutsideBlob(command.header.kind, window.blob).into()),
        }
    }

    /// Runs `ARM_FENCE`.
    pub(crate) fn arm_fence(
        &self,
        command: Command<'_>,
        replies: &mut ReplyStream,
    ) -> Result<(), FatalError> {
        let arm: ArmFence = decode_and_trace(command)?;

        let is_armed = self.context.events.arm(arm.token, arm.timeline);
        if command.wants_reply() {
            let result = if is_armed { HResult::OK } else { HResult::FAIL };
            replies.write_result(command.header.kind, result)?;
        }
        Ok(())
    }

    /// Runs `RELEASE`, now or when the other rings have finished with the object.
    pub(crate) fn release(&mut self, command: Command<'_>) {
        if !self.releases.try_defer(&self.context, command) {
            self.release_now(command.header.object);
        }
    }

    /// Runs the releases that no longer have to wait for another ring.
    pub(crate) fn run_due_releases(&mut self) {
        for id in self.releases.take_due(&self.context) {
            self.release_now(id);
        }
    }

    fn release_now(&mut self, id: ObjectId) {
        log::trace!(target: CALL_LOG, "#{id} Release");
        self.executor.release(id);

        // A capture has the release where it took effect, so it needs no marks.
        let header = Header {
            kind: CommandType::RELEASE,
            object: id,
            size: size_of::<Header>().try_into().unwrap_or(0),
            ..Header::default()
        };
        self.context.capture_command(Command { header, body: &[] });
    }

    /// Does what is due when a thread has nothing more to run. Returns whether the guest awaits
    /// feedback.
    pub(crate) fn on_idle(&mut self) -> bool {
        self.context.activity.note_turn();
        self.executor.handle_gpu_loss();
        self.run_due_releases();
        self.blobs.forget_detached(&self.context.resources);
        self.context.flush_capture();
        self.executor.on_idle()
    }
}

impl<E> Drop for Execution<E> {
    fn drop(&mut self) {
        // Otherwise the write would be left to whoever drops the context, such as the control
        // thread.
        self.context.flush_capture();
    }
}

/// Gives up the execution lock until `is_over`, or until the context ends.
pub(crate) fn wait_unlocked<E: CommandExecutor>(
    execution: &mut ExecutionGuard<'_, E>,
    is_over: impl Fn() -> bool,
) -> Result<(), FatalError> {
    execution.on_idle();
    let context = execution.context.clone();
    MutexGuard::unlocked_fair(execution, || {
        // Another thread may be waiting for the head that this one has just published.
        context.changes.announce();
        context
            .activity
            .while_waiting(|| context.wait_until(is_over))
    })
}
