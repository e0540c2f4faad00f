//! Draws and clears with numbers that Direct3D defines and Vulkan does not.
//!
//! The usual draw never comes here. It meets the requirements of its description, and is forwarded
//! at once.

use despina_ring::CallError;
use despina_wire::neptune::calls::device_context;
use despina_wire::neptune::{Done, ObjectId};

use super::checks::does_not_wrap;
use super::handler::{Forward, Handle};
use crate::executor::Executor;

/// Moves a range that reaches 2³² back until it ends just before.
///
/// Shaders number vertices and instances from zero, so they cannot tell. If it is the count that is
/// absurd, the range stays as it is and the draw fails.
fn start_without_wrap(start: u32, count: u32) -> u32 {
    if does_not_wrap(start, count) || count >= start {
        start
    } else {
        u32::MAX - count
    }
}

impl Handle<'_> for device_context::Draw {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let adjusted = Self {
            start_vertex_location: start_without_wrap(
                self.start_vertex_location,
                self.vertex_count,
            ),
            ..*self
        };
        adjusted.forward(executor, target)
    }
}

impl Handle<'_> for device_context::DrawIndexed {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let adjusted = Self {
            start_index_location: start_without_wrap(self.start_index_location, self.index_count),
            ..*self
        };
        adjusted.forward(executor, target)
    }
}

impl Handle<'_> for device_context::DrawInstanced {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let vertex = start_without_wrap(self.start_vertex_location, self.vertex_count_per_instance);
        let instance = start_without_wrap(self.start_instance_location, self.instance_count);
        let adjusted = Self {
            start_vertex_location: vertex,
            start_instance_location: instance,
            ..*self
        };
        adjusted.forward(executor, target)
    }
}

impl Handle<'_> for device_context::DrawIndexedInstanced {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let index = start_without_wrap(self.start_index_location, self.index_count_per_instance);
        let instance = start_without_wrap(self.start_instance_location, self.instance_count);
        let adjusted = Self {
            start_index_location: index,
            start_instance_location: instance,
            ..*self
        };
        adjusted.forward(executor, target)
    }
}

/// Direct3D clamps the depth.
impl Handle<'_> for device_context::ClearDepthStencilView {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let depth = if self.depth.is_nan() {
            0.0
        } else {
            self.depth.clamp(0.0, 1.0)
        };
        Self { depth, ..*self }.forward(executor, target)
    }
}
