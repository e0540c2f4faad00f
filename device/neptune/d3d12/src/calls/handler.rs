//! How a call that takes effect at once is written.

use despina_ring::CallError;
use despina_wire::neptune::{Call, ObjectId};

use crate::executor::Executor;

/// Checks and runs a call.
///
/// If it fails on an unknown object it must have had no effect, as it may be run again once another
/// ring has created that.
pub(super) trait Handle<'a>: Call<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Self::Reply, CallError>;
}

/// What a pointer that must not be null leads to.
pub(super) fn present<'a, T>(
    pointer: &'a Option<T>,
    name: &'static str,
) -> Result<&'a T, CallError> {
    pointer.as_ref().ok_or(CallError::Null(name))
}

/// The first `count` elements of an array that must have that many.
pub(super) fn counted<'a, T>(
    array: &'a [T],
    count: u32,
    name: &'static str,
) -> Result<&'a [T], CallError> {
    array.get(..count as usize).ok_or(CallError::BadCount(name))
}
