//! Bindings whose numbers DXVK must not see as they are. One such number never cancels the rest of
//! its call: beside a null entry it means nothing, and programs leave anything there.

use despina_wire::neptune::calls::{device_context, device_context1};
use despina_wire::neptune::{Done, Id, ObjectId};

use super::arguments::counted;
use super::checks::{KEEP, MAX_FIRST_CONSTANT, MAX_VERTEX_STRIDE, VERTEX_SLOTS, index_size};
use super::{Forward, Handle};
use crate::fault::{Fault, require};
use crate::session::Session;

/// A program that only unbinds may leave the array out.
fn given_or_zeros(sent: &[u32], count: u32, name: &'static str) -> Result<Vec<u32>, Fault> {
    let mut numbers = counted(sent, count, true, name)?.to_vec();
    numbers.resize(count as usize, 0);
    Ok(numbers)
}

impl<'a> Handle<'a> for device_context::IASetVertexBuffers<'a> {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Done, Fault> {
        require(
            self.num_buffers <= VERTEX_SLOTS,
            "there are at most 32 buffers",
        )?;
        let offsets = given_or_zeros(self.offsets, self.num_buffers, "offsets")?;
        let mut strides = given_or_zeros(self.strides, self.num_buffers, "strides")?;
        for stride in strides
            .iter_mut()
            .filter(|stride| **stride > MAX_VERTEX_STRIDE)
        {
            *stride = 0;
        }
        device_context::IASetVertexBuffers {
            strides: &strides,
            offsets: &offsets,
            ..*self
        }
        .forward(session, target)
    }
}

/// Vulkan takes no offset that splits an index.
impl Handle<'_> for device_context::IASetIndexBuffer {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Done, Fault> {
        let offset = self.offset - self.offset % index_size(self.format);
        Self { offset, ..*self }.forward(session, target)
    }
}

/// What goes with views that are kept means nothing.
impl<'a> Handle<'a> for device_context::OMSetRenderTargetsAndUnorderedAccessViews<'a> {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Done, Fault> {
        let depth_stencil_view = if self.num_rtvs == KEEP {
            Id::NULL
        } else {
            self.depth_stencil_view
        };
        let uav_initial_counts = if self.num_uavs == KEEP {
            &[]
        } else {
            self.uav_initial_counts
        };
        Self {
            depth_stencil_view,
            uav_initial_counts,
            ..*self
        }
        .forward(session, target)
    }
}

macro_rules! set_constant_ranges {
    ($($call:ident),*) => {$(
        impl<'a> Handle<'a> for device_context1::$call<'a> {
            fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Done, Fault> {
                let given = counted(self.first_constant, self.num_buffers, true, "first_constant")?;
                let firsts: Vec<u32> = given.iter().map(|&first| first.min(MAX_FIRST_CONSTANT)).collect();
                device_context1::$call { first_constant: &firsts, ..*self }.forward(session, target)
            }
        }
    )*};
}
set_constant_ranges!(
    VSSetConstantBuffers1,
    HSSetConstantBuffers1,
    DSSetConstantBuffers1,
    GSSetConstantBuffers1,
    PSSetConstantBuffers1,
    CSSetConstantBuffers1
);

/// The count of a null array of class instances means nothing.
macro_rules! set_shader {
    ($($call:ident),*) => {$(
        impl<'a> Handle<'a> for device_context::$call<'a> {
            fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Done, Fault> {
                let num_class_instances = if self.class_instances.is_empty() { 0 } else { self.num_class_instances };
                Self { num_class_instances, ..*self }.forward(session, target)
            }
        }
    )*};
}
set_shader!(
    VSSetShader,
    HSSetShader,
    DSSetShader,
    GSSetShader,
    PSSetShader,
    CSSetShader
);
