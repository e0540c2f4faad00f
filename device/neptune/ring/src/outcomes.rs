//! What becomes of a command that a graphics API has run or failed: a retry, a line in the log, a
//! place in the capture, and a reply.

use std::fmt;

use despina_renderer::guest_warn;
use despina_wire::neptune::calls::refusal;
use despina_wire::neptune::{Command, CommandFlags, CommandType, HResult, ObjectId};

use crate::api::Attempt;
use crate::call_error::CallError;
use crate::context::Context;
use crate::error::{Awaited, FatalError, Stop};
use crate::replies::ReplyStream;

/// The transport commands that a capture needs if they succeed. `MAP` and `QUERY_INTERFACE` add
/// themselves.
const CAPTURED_COMMANDS: [CommandType; 4] = [
    CommandType::UPDATE,
    CommandType::UNMAP,
    CommandType::EXPORT_BLOB,
    CommandType::OPEN_RES,
];

/// An API's executor gives the first four answers, and gets the rest.
pub trait Outcomes {
    /// The context whose commands run.
    fn context(&self) -> &Context;

    /// Whether the running command may be tried again.
    fn attempt(&self) -> Attempt;

    /// Whether the context's devices have been removed.
    fn is_removed(&self) -> bool;

    /// Whether another ring may yet create an object with this id.
    fn may_yet_appear(&self, id: ObjectId) -> bool;

    /// What a command that has failed in this way is to wait for, if it is to be tried again.
    fn retry_for(&self, error: &CallError) -> Option<Awaited> {
        if self.attempt() == Attempt::Last || self.is_removed() {
            return None;
        }
        match *error {
            CallError::UnknownObject(id) if self.may_yet_appear(id) => Some(Awaited::OtherRings),
            CallError::UnknownResource(_) => Some(Awaited::ControlQueue),
            CallError::FenceNotReached => Some(Awaited::Fence),
            _ => None,
        }
    }

    /// Decides whether the command called `name`, which has failed, is tried again. If not, logs
    /// the failure and returns the guest's result.
    #[cold]
    fn handle_error(&self, name: fmt::Arguments<'_>, error: CallError) -> Result<HResult, Stop> {
        if let Some(awaited) = self.retry_for(&error) {
            return Err(Stop::TooEarly(awaited));
        }
        let context = self.context();
        match error {
            CallError::Result(_) => {}
            CallError::HasJob => return Err(Stop::HasJob),
            // What was to be created on a removed device is missing, too.
            _ if self.is_removed() => return Ok(HResult::DEVICE_REMOVED),
            // The rest of a killed process's batch finds nothing that it names.
            _ if context.has_ended() => {}
            _ => guest_warn!("Neptune context {}: {name} fails: {error}", context.id),
        }
        Ok(error.result())
    }

    /// Answers a command whose parameters are not described: a refused call, or no call at all.
    #[cold]
    fn refuse_undescribed(
        &self,
        replies: &mut ReplyStream,
        kind: CommandType,
        flags: CommandFlags,
    ) -> Result<(), Stop> {
        let refusal = refusal(kind).ok_or(FatalError::UnknownCommand(kind))?;
        let error = CallError::Refused(refusal.reason, refusal.result);
        let result = self.handle_error(format_args!("{} ({kind:?})", refusal.name), error)?;
        if flags.contains(CommandFlags::REPLY) {
            replies.write_blank(kind, result)?;
        }
        Ok(())
    }

    /// Ends a transport command whose reply is only a result.
    fn finish_command(
        &self,
        replies: &mut ReplyStream,
        command: Command<'_>,
        outcome: Result<(), CallError>,
    ) -> Result<(), Stop> {
        let kind = command.header.kind;
        let result = match outcome {
            Ok(()) => HResult::OK,
            Err(error) => self.handle_error(format_args!("{kind:?}"), error)?,
        };
        if result == HResult::OK && CAPTURED_COMMANDS.contains(&kind) {
            self.context().capture_command(command);
        }
        if command.wants_reply() {
            replies.write_result(kind, result)?;
        }
        Ok(())
    }
}
