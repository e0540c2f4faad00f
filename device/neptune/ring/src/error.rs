//! The ways in which a stream of commands stops.
//!
//! A call that merely fails is not among them: the API answers it with a result, and the stream
//! goes on.

use std::io;

use despina_renderer::{Exhausted, ResourceId};
use despina_wire::neptune::transport::RingId;
use despina_wire::neptune::{Command, CommandType, DecodeError, FramingError, Reader};
use zerocopy::FromBytes;

/// A stream that cannot be parsed, or a broken rule of the transport. It ends the context.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say what each is")]
pub enum FatalError {
    #[error(transparent)]
    Framing(#[from] FramingError),
    #[error("command {0:?} is unknown")]
    UnknownCommand(CommandType),
    #[error("command {0:?} is malformed: {1}")]
    Malformed(CommandType, DecodeError),
    #[error("command {0:?} may not be sent this way")]
    WrongRoute(CommandType),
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
    #[error("{library} is waiting for the GPU, which has been lost")]
    StuckOnLostGpu { library: &'static str },
    #[error("this guest driver is from before Triton, and needs swap chains on the host")]
    LegacyGuest,
    #[error("the host is out of resources: {0}")]
    Host(#[from] io::Error),
    /// The context has already ended, and the cause has been logged.
    #[error("the context has ended")]
    Ended,
}

/// Why a stream cannot go on to its next command.
#[derive(Debug)]
pub enum Stop {
    /// The command had no effect. It may succeed once another thread has caught up.
    TooEarly(Awaited),
    /// The command had no effect yet. Its executor has a [`Job`](crate::Job) for it.
    HasJob,
    /// The context must end.
    Fatal(Box<FatalError>),
}

/// What a command that came too early is waiting for.
// It is as wide as a pointer, so that a `Result<(), Stop>` is returned in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(usize)]
pub enum Awaited {
    /// An object that one of the commands now in the other rings may create.
    OtherRings,
    /// A resource that the control queue may yet attach.
    ControlQueue,
    /// A fence's value.
    Fence,
}

impl From<FatalError> for Stop {
    #[cold]
    fn from(error: FatalError) -> Self {
        Self::Fatal(Box::new(error))
    }
}

/// Reads the body of a transport command that has a fixed layout.
pub(crate) fn decode_body<T: FromBytes>(command: Command<'_>) -> Result<T, FatalError> {
    Reader::new(command.body)
        .plain()
        .map_err(|error| FatalError::Malformed(command.header.kind, error))
}
