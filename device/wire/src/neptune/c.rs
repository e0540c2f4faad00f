//! The C layouts of the structs that hold pointers or tagged unions. Each has the name of its
//! decoded form.

#![allow(
    unused_variables,
    unused_parens,
    reason = "all structs share one template"
)]

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::any::Any;
use core::ffi::{c_char, c_void};
use core::ptr;

use super::d3d12::*;
use super::types::*;
use super::values::Text;

/// The decoded forms of both APIs, whose names this module's own hide.
pub mod decoded {
    pub use super::super::d3d12::*;
    pub use super::super::types::*;
}

/// A decoded value that has another layout in C.
pub trait ToC {
    type C: 'static;

    /// The result points into `arena`, and no count in it says more than its array has.
    fn to_c(&self, arena: &mut Arena) -> Self::C;
}

/// Owns the arrays that C forms point to.
#[derive(Default)]
pub struct Arena(Vec<Box<dyn Any>>);

impl Arena {
    /// The address of the elements, which is null if there are none.
    pub fn keep<T: 'static>(&mut self, elements: Vec<T>) -> *const T {
        if elements.is_empty() {
            return ptr::null();
        }
        let start = elements.as_ptr();
        self.0.push(Box::new(elements));
        start
    }

    fn convert_all<T: ToC>(&mut self, elements: &[T]) -> *const T::C {
        let converted = elements.iter().map(|element| element.to_c(self)).collect();
        self.keep(converted)
    }
}

impl ToC for Text<'_> {
    type C = *const c_char;

    fn to_c(&self, arena: &mut Arena) -> *const c_char {
        match self.0 {
            Some(text) => arena.keep([text, &[0]].concat()).cast(),
            None => ptr::null(),
        }
    }
}

fn at_most<Count: Copy + Ord + TryFrom<usize>>(count: Count, length: usize) -> Count {
    Count::try_from(length).map_or(count, |length| length.min(count))
}

/// `D3D12_PIPELINE_STATE_STREAM_DESC`. Each subobject is its type and then its value, and starts at
/// a multiple of a pointer's size.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PipelineStream {
    pub size: usize,
    pub subobjects: *const c_void,
}

include!(concat!(env!("OUT_DIR"), "/c.rs"));

impl D3d12ResourceBarrier {
    pub fn transition(
        resource: *mut c_void,
        subresource: u32,
        state_before: ResourceStates,
        state_after: ResourceStates,
    ) -> Self {
        let transition = ResourceTransitionBarrier {
            resource,
            subresource,
            state_before,
            state_after,
        };
        Self {
            kind: ResourceBarrierType::TRANSITION,
            flags: 0,
            details: BarrierDetails { transition },
        }
    }

    /// With a null resource, it is for all of them.
    pub fn unordered_access(uav: *mut c_void) -> Self {
        Self {
            kind: ResourceBarrierType::UAV,
            flags: 0,
            details: BarrierDetails { uav },
        }
    }
}

impl TextureCopyLocation {
    pub fn subresource(resource: *mut c_void, subresource: u32) -> Self {
        Self {
            resource,
            kind: TextureCopyType::SUBRESOURCE_INDEX,
            place: CopyPlace { subresource },
        }
    }

    pub fn footprint(resource: *mut c_void, footprint: PlacedSubresourceFootprint) -> Self {
        Self {
            resource,
            kind: TextureCopyType::PLACED_FOOTPRINT,
            place: CopyPlace { footprint },
        }
    }
}
