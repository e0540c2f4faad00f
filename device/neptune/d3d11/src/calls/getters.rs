//! Getters that are told how much room there is.
//!
//! A program that only asks for the size leaves anything in that number, so it is cut to the most
//! that there can be to return.

use despina_ring::CallError;
use despina_wire::neptune::ObjectId;
use despina_wire::neptune::calls::{device, device_child, device_context, dxgi_object};

use super::checks::{CLASS_INSTANCES, MAX_PRIVATE_DATA_SIZE};
use super::handler::{Forward, Handle};
use crate::executor::Executor;

/// `D3D11_VIEWPORT_AND_SCISSORRECT_OBJECT_COUNT_PER_PIPELINE`.
const VIEWPORTS: u32 = 16;

macro_rules! limit_room {
    ($($call:ty => $room:ident <= $most:expr,)*) => {$(
        impl<'a> Handle<'a> for $call {
            fn handle(
                &self,
                executor: &mut Executor,
                target: ObjectId,
            ) -> Result<Self::Reply, CallError> {
                let mut adjusted = self.clone();
                adjusted.$room = self.$room.map(|room| room.min($most));
                adjusted.forward(executor, target)
            }
        }
    )*};
}

limit_room! {
    device_context::RSGetViewports => num_viewports <= VIEWPORTS,
    device_context::RSGetScissorRects => num_rects <= VIEWPORTS,
    device_context::VSGetShader<'a> => num_class_instances <= CLASS_INSTANCES,
    device_context::HSGetShader<'a> => num_class_instances <= CLASS_INSTANCES,
    device_context::DSGetShader<'a> => num_class_instances <= CLASS_INSTANCES,
    device_context::GSGetShader<'a> => num_class_instances <= CLASS_INSTANCES,
    device_context::PSGetShader<'a> => num_class_instances <= CLASS_INSTANCES,
    device_context::CSGetShader<'a> => num_class_instances <= CLASS_INSTANCES,
    device::GetPrivateData => data_size <= MAX_PRIVATE_DATA_SIZE,
    device_child::GetPrivateData => data_size <= MAX_PRIVATE_DATA_SIZE,
    dxgi_object::GetPrivateData => data_size <= MAX_PRIVATE_DATA_SIZE,
}
