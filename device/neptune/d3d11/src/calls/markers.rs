//! Calls that have nothing to do on the host.

use despina_wire::neptune::calls::{
    device_context2, multithread, user_defined_annotation as annotation,
};
use despina_wire::neptune::{Call, Done, ObjectId};

use super::Handle;
use super::checks::TILED_RESOURCES;
use crate::fault::{Fault, require};
use crate::session::Session;

/// What the annotation methods return when no profiler is listening.
const NOT_PROFILING: i32 = -1;

macro_rules! answer {
    ($($call:ty => $reply:expr,)*) => {$(
        impl<'a> Handle<'a> for $call {
            fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Self::Reply, Fault> {
                session.objects.target::<<Self as Call>::Target>(target)?;
                $reply
            }
        }
    )*};
}

answer! {
    // Markers are for a profiler on the machine that makes the calls.
    annotation::BeginEvent<'a> => Ok(NOT_PROFILING),
    annotation::EndEvent => Ok(NOT_PROFILING),
    annotation::SetMarker<'a> => Ok(Done),
    device_context2::BeginEventInt<'a> => Ok(Done),
    device_context2::SetMarkerInt<'a> => Ok(Done),
    device_context2::EndEvent => Ok(Done),
    // The session's lock already serialises calls. DXVK's, held from one command to the next, could
    // block for ever.
    multithread::Enter => Ok(Done),
    multithread::Leave => Ok(Done),
    // Its data has no encoding, so unlike the other calls on tiles it has no generated code.
    device_context2::UpdateTiles => require(TILED_RESOURCES, "TILED_RESOURCES").map(|()| Done),
}
