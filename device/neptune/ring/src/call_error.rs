//! Why a call is not made.
//!
//! The guest gets an `HRESULT`, the log gets the cause, and the context carries on. What ends a
//! context is a [`FatalError`](crate::FatalError).

use despina_renderer::{Exhausted, ResourceId};
use despina_wire::neptune::{HResult, Interface, ObjectId};

/// A call or a command that cannot be run.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say what each is")]
pub enum CallError {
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
    #[error("it needs {wanted} bytes of memory, but {reason}")]
    NoMemory { wanted: u64, reason: &'static str },
    /// See [`Job`](crate::Job).
    #[error("its job has yet to run")]
    HasJob,
    #[error("the fence has not reached that value")]
    FenceNotReached,
    #[error("it is refused, as {0}")]
    Refused(&'static str, HResult),
    /// An ordinary result, which is not logged.
    #[error("it returned {0:?}")]
    Result(HResult),
}

impl CallError {
    /// What the guest is told.
    pub fn result(&self) -> HResult {
        match *self {
            Self::Refused(_, result) | Self::Result(result) => result,
            Self::Limit(_) | Self::Exhausted(_) | Self::NoMemory { .. } => HResult::OUT_OF_MEMORY,
            Self::FenceNotReached => HResult::WAS_STILL_DRAWING,
            _ => HResult::INVALID_ARG,
        }
    }
}

impl From<HResult> for CallError {
    fn from(result: HResult) -> Self {
        Self::Result(result)
    }
}

impl From<Exhausted> for CallError {
    fn from(Exhausted(reason): Exhausted) -> Self {
        Self::Exhausted(reason)
    }
}

impl From<despina_renderer::Error> for CallError {
    fn from(_: despina_renderer::Error) -> Self {
        Self::Unmet("the GPU takes the image's pixels in time")
    }
}

/// Fails unless a condition holds. `rule` completes the sentence "it requires that".
#[inline]
pub fn require(holds: bool, rule: &'static str) -> Result<(), CallError> {
    if holds {
        Ok(())
    } else {
        Err(CallError::Unmet(rule))
    }
}
