//! What a command leaves to be done once it has been accepted.

use despina_renderer::{Completion, ContextId, Timeline};
use despina_wire::gpu::CommandType;
use zerocopy::{Immutable, IntoBytes};

use crate::copy_engine::Job;
use crate::error::RequestError;
use crate::queues::Responder;
use crate::state::PendingSubmission;

/// What every command returns.
pub(super) type CommandResult = Result<Action, RequestError>;

/// Who finishes a request, and responds to it.
pub(super) enum Action {
    /// The request is done, and gets `OK_NODATA` now.
    Done,
    /// The request is done, and gets this response now.
    Respond { kind: CommandType, body: Vec<u8> },
    /// The copy engine responds, once it has done this job.
    Copy(Job),
    /// A context's renderer responds, once it has run the commands.
    Submit(Submission),
    /// The function hands the request to the renderer that stores its resource.
    Forward(Box<dyn FnOnce(Responder)>),
}

/// Commands for a renderer, which have been counted against the limits.
pub(super) struct Submission {
    pub(super) context: ContextId,
    pub(super) commands: Vec<u32>,
    pub(super) timeline: Option<Timeline>,
    pub(super) pending: PendingSubmission,
}

impl Action {
    pub(super) fn respond(kind: CommandType, body: &(impl IntoBytes + Immutable + ?Sized)) -> Self {
        Self::Respond {
            kind,
            body: body.as_bytes().to_vec(),
        }
    }

    /// [`Action::Forward`], for a request whose response has no data.
    pub(super) fn forward(start: impl FnOnce(Completion) + 'static) -> Self {
        Self::Forward(Box::new(|responder| start(responder.into_completion())))
    }
}
