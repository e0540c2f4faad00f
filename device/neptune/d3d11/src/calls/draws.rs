//! Draws and clears with numbers that Direct3D defines and Vulkan does not.

use despina_wire::neptune::calls::device_context;
use despina_wire::neptune::{Done, ObjectId};

use super::checks::does_not_wrap;
use super::{Forward, Handle};
use crate::fault::Fault;
use crate::session::Session;

/// Moves a range that reaches 2³² back until it ends just before. Shaders number vertices and
/// instances from zero, so they cannot tell. If it is the count that is absurd, the range stays as
/// it is and the draw fails.
fn unwrapped(start: u32, count: u32) -> u32 {
    if does_not_wrap(start, count) || count >= start {
        start
    } else {
        u32::MAX - count
    }
}

macro_rules! draws {
    ($($call:ident { $($start:ident, $count:ident;)+ })*) => {$(
        impl Handle<'_> for device_context::$call {
            fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Done, Fault> {
                Self { $($start: unwrapped(self.$start, self.$count),)+ ..*self }.forward(session, target)
            }
        }
    )*};
}

draws! {
    Draw { start_vertex_location, vertex_count; }
    DrawIndexed { start_index_location, index_count; }
    DrawInstanced { start_vertex_location, vertex_count_per_instance; start_instance_location, instance_count; }
    DrawIndexedInstanced { start_index_location, index_count_per_instance; start_instance_location, instance_count; }
}

/// Direct3D clamps the depth.
impl Handle<'_> for device_context::ClearDepthStencilView {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Done, Fault> {
        let depth = if self.depth.is_nan() {
            0.0
        } else {
            self.depth.clamp(0.0, 1.0)
        };
        Self { depth, ..*self }.forward(session, target)
    }
}
