//! Getters that are told how much room there is. A program that only asks for the size leaves
//! anything in that number, so it is cut to the most that there can be to return.

use despina_wire::neptune::ObjectId;
use despina_wire::neptune::calls::{device, device_child, device_context as context, dxgi_object};

use super::checks::{CLASS_INSTANCES, MAX_PRIVATE_DATA_SIZE};
use super::{Forward, Handle};
use crate::fault::Fault;
use crate::session::Session;

const VIEWPORTS: u32 = 16;

macro_rules! at_most {
    ($($call:ty => $room:ident <= $most:expr,)*) => {$(
        impl<'a> Handle<'a> for $call {
            fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Self::Reply, Fault> {
                let mut call = self.clone();
                call.$room = call.$room.map(|room| room.min($most));
                call.forward(session, target)
            }
        }
    )*};
}

at_most! {
    context::RSGetViewports => num_viewports <= VIEWPORTS,
    context::RSGetScissorRects => num_rects <= VIEWPORTS,
    context::VSGetShader<'a> => num_class_instances <= CLASS_INSTANCES,
    context::HSGetShader<'a> => num_class_instances <= CLASS_INSTANCES,
    context::DSGetShader<'a> => num_class_instances <= CLASS_INSTANCES,
    context::GSGetShader<'a> => num_class_instances <= CLASS_INSTANCES,
    context::PSGetShader<'a> => num_class_instances <= CLASS_INSTANCES,
    context::CSGetShader<'a> => num_class_instances <= CLASS_INSTANCES,
    device::GetPrivateData => data_size <= MAX_PRIVATE_DATA_SIZE,
    device_child::GetPrivateData => data_size <= MAX_PRIVATE_DATA_SIZE,
    dxgi_object::GetPrivateData => data_size <= MAX_PRIVATE_DATA_SIZE,
}
