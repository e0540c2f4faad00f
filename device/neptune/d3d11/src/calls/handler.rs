//! The two ways in which a decoded call is run.

use despina_ring::CallError;
use despina_wire::neptune::{Call, ObjectId};

use crate::executor::Executor;

/// Checks a call as its description says, and makes it on DXVK. Every implementation is generated.
pub(super) trait Forward<'a>: Call<'a> {
    fn forward(&self, executor: &mut Executor, target: ObjectId) -> Result<Self::Reply, CallError>;
}

/// Runs a call that needs more than that. A handler often ends by forwarding the call.
///
/// If it fails on an unknown object it must have had no effect, as it may be run again once another
/// ring has created that.
pub(super) trait Handle<'a>: Call<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Self::Reply, CallError>;
}
