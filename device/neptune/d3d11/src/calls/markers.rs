//! Calls that have nothing to do on the host. Each checks its target, and gives a fixed answer.

use despina_ring::CallError;
use despina_wire::neptune::calls::{
    device_context2, multithread, user_defined_annotation as annotation,
};
use despina_wire::neptune::{Call, Done, ObjectId};

use super::handler::Handle;
use crate::executor::Executor;

/// What the annotation methods return when no profiler is listening.
const NOT_PROFILING: i32 = -1;

macro_rules! fixed_answers {
    ($($call:ty => $reply:expr,)*) => {$(
        impl<'a> Handle<'a> for $call {
            fn handle(
                &self,
                executor: &mut Executor,
                target: ObjectId,
            ) -> Result<Self::Reply, CallError> {
                executor.objects.target::<<Self as Call>::Target>(target)?;
                Ok($reply)
            }
        }
    )*};
}

fixed_answers! {
    // Markers are for a profiler on the machine that makes the calls.
    annotation::BeginEvent<'a> => NOT_PROFILING,
    annotation::EndEvent => NOT_PROFILING,
    annotation::SetMarker<'a> => Done,
    device_context2::BeginEventInt<'a> => Done,
    device_context2::SetMarkerInt<'a> => Done,
    device_context2::EndEvent => Done,
    // The execution lock already serialises calls. DXVK's lock, held from one command to the next,
    // could block for ever.
    multithread::Enter => Done,
    multithread::Leave => Done,
}
