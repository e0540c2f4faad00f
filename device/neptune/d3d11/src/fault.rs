//! The two ways in which a command goes wrong.

use std::io;

use despina_renderer::{Exhausted, ResourceId};
use despina_wire::neptune::transport::RingId;
use despina_wire::neptune::{CommandType, DecodeError, FramingError, HResult, Interface, ObjectId};

/// A call that cannot be made. The context carries on.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("there is no object {0}")]
    UnknownObject(ObjectId),
    #[error("object {0} is not a {1:?}")]
    WrongInterface(ObjectId, Interface),
    #[error("object {0} belongs to another device")]
    ForeignObject(ObjectId),
    #[error("`{0}` is null")]
    Null(&'static str),
    #[error("`{0}` does not have as many elements as its count says, or has too many")]
    BadCount(&'static str),
    #[error("it requires that {0}")]
    Unmet(&'static str),
    #[error(transparent)]
    Shader(#[from] despina_dxbc::ShaderError),
    #[error("it has {given} bytes of data, but needs {needed}")]
    ShortData { given: usize, needed: u64 },
    #[error("resource {0} is not attached to the context")]
    UnknownResource(ResourceId),
    #[error("it names bytes that are not in resource {0}")]
    OutsideBlob(ResourceId),
    #[error("the context has too many {0}")]
    Limit(&'static str),
    #[error("{0}")]
    Exhausted(&'static str),
    #[error("the fence has not reached that value")]
    FenceNotReached,
    #[error("it is refused, as {0}")]
    Refused(&'static str, HResult),
    /// An ordinary result, which is not logged.
    #[error("it returned {0:?}")]
    Result(HResult),
}

impl Fault {
    /// What the guest is told.
    pub(crate) fn result(&self) -> HResult {
        match *self {
            Self::Refused(_, result) | Self::Result(result) => result,
            Self::Limit(_) | Self::Exhausted(_) => HResult::OUT_OF_MEMORY,
            Self::FenceNotReached => HResult::WAS_STILL_DRAWING,
            _ => HResult::INVALID_ARG,
        }
    }
}

impl From<HResult> for Fault {
    fn from(result: HResult) -> Self {
        Self::Result(result)
    }
}

impl From<Exhausted> for Fault {
    fn from(Exhausted(reason): Exhausted) -> Self {
        Self::Exhausted(reason)
    }
}

impl From<despina_renderer::Error> for Fault {
    fn from(_: despina_renderer::Error) -> Self {
        Self::Unmet("the GPU takes the image's pixels in time")
    }
}

#[inline]
pub(crate) fn require(holds: bool, rule: &'static str) -> Result<(), Fault> {
    if holds {
        Ok(())
    } else {
        Err(Fault::Unmet(rule))
    }
}

/// A stream that cannot be parsed, or a broken transport rule. It ends the context.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fatal {
    #[error(transparent)]
    Framing(#[from] FramingError),
    #[error("command {0:?} is unknown")]
    UnknownCommand(CommandType),
    #[error("command {0:?} is malformed: {1}")]
    Malformed(CommandType, DecodeError),
    #[error("command {0:?} may not be sent this way")]
    WrongPath(CommandType),
    #[error("a command wants a reply, but there is no room for one")]
    NoReplyWindow,
    #[error("command {0:?} names bytes that are not in resource {1}")]
    OutsideBlob(CommandType, ResourceId),
    #[error("ring {0}: {1}")]
    Ring(RingId, &'static str),
    #[error("its commands on the control queue did not finish in time")]
    Stalled,
    #[error("it cannot have another ring: {0}")]
    NoRoomForRing(Exhausted),
    #[error("DXVK is waiting for the GPU, which has been lost")]
    StuckOnLostGpu,
    #[error("this guest driver is from before Triton, and needs swap chains on the host")]
    AncientGuest,
    #[error("the host is out of resources: {0}")]
    Host(#[from] io::Error),
    /// The context has already ended, and that has been logged.
    #[error("the context has ended")]
    Ended,
}

/// Why a stream cannot go on to its next command.
#[derive(Debug)]
pub(crate) enum Stop {
    /// The command had no effect. It may succeed once another thread has caught up.
    TooEarly(Awaited),
    Fatal(Box<Fatal>),
}

/// As wide as a pointer, so that a call's result is returned in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(usize)]
pub(crate) enum Awaited {
    /// An object that one of the commands now in the other rings may create.
    OtherRings,
    /// The control queue or the GPU.
    Outside,
}

impl From<Fatal> for Stop {
    #[cold]
    fn from(fatal: Fatal) -> Self {
        Self::Fatal(Box::new(fatal))
    }
}
