//! Bindings whose numbers DXVK must not see as they are.
//!
//! One bad number never cancels the rest of its call. Beside a null entry it means nothing, and
//! programs leave anything there.

use despina_ring::{CallError, require};
use despina_wire::neptune::calls::{device_context, device_context1};
use despina_wire::neptune::{Done, Id, ObjectId};

use super::arguments::counted;
use super::checks::{KEEP, MAX_FIRST_CONSTANT, MAX_VERTEX_STRIDE, VERTEX_SLOTS, index_size};
use super::handler::{Forward, Handle};
use crate::executor::Executor;

/// A program that only unbinds may leave the array out.
fn given_or_zeros(sent: &[u32], count: u32, name: &'static str) -> Result<Vec<u32>, CallError> {
    let mut numbers = counted(sent, count, true, name)?.to_vec();
    numbers.resize(count as usize, 0);
    Ok(numbers)
}

/// A stride that is too large becomes zero.
impl<'a> Handle<'a> for device_context::IASetVertexBuffers<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        require(
            self.num_buffers <= VERTEX_SLOTS,
            "there are at most 32 buffers",
        )?;
        let offsets = given_or_zeros(self.offsets, self.num_buffers, "offsets")?;
        let mut strides = given_or_zeros(self.strides, self.num_buffers, "strides")?;
        for stride in &mut strides {
            if *stride > MAX_VERTEX_STRIDE {
                *stride = 0;
            }
        }

        let adjusted = device_context::IASetVertexBuffers {
            strides: &strides,
            offsets: &offsets,
            ..*self
        };
        adjusted.forward(executor, target)
    }
}

/// Vulkan takes no offset that splits an index.
impl Handle<'_> for device_context::IASetIndexBuffer {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let offset = self.offset - self.offset % index_size(self.format);
        Self { offset, ..*self }.forward(executor, target)
    }
}

/// The arguments that go with views that are kept mean nothing.
impl<'a> Handle<'a> for device_context::OMSetRenderTargetsAndUnorderedAccessViews<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let mut adjusted = Self { ..*self };
        if self.num_rtvs == KEEP {
            adjusted.depth_stencil_view = Id::NULL;
        }
        if self.num_uavs == KEEP {
            adjusted.uav_initial_counts = &[];
        }
        adjusted.forward(executor, target)
    }
}

/// A range that starts far beyond any buffer is moved to where it is still beyond them, but does
/// not wrap.
macro_rules! set_constant_ranges {
    ($($call:ident),*) => {$(
        impl<'a> Handle<'a> for device_context1::$call<'a> {
            fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
                let given = counted(self.first_constant, self.num_buffers, true, "first_constant")?;
                let limit = |&first: &u32| first.min(MAX_FIRST_CONSTANT);
                let limited: Vec<u32> = given.iter().map(limit).collect();

                let adjusted = device_context1::$call {
                    first_constant: &limited,
                    ..*self
                };
                adjusted.forward(executor, target)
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
            fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
                let mut adjusted = Self { ..*self };
                if self.class_instances.is_empty() {
                    adjusted.num_class_instances = 0;
                }
                adjusted.forward(executor, target)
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
