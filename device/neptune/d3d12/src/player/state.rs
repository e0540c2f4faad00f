//! What a command list has set.
//!
//! The library is told just before a draw needs it. By then all of it can be checked together, and
//! the same code serves when the library's list has been replaced by a new one.

use std::ops::{Deref, Range};
use std::sync::Arc;

use despina_wire::neptune::d3d12::{
    GpuAddress, GpuDescriptor, IndexBufferView, StreamOutputBufferView, VertexBufferView,
};
use despina_wire::neptune::root_signature::MAX_ROOT_COST;
use despina_wire::neptune::types::{PrimitiveTopology, Rect, Viewport};

use crate::objects::command_list::Targets;
use crate::objects::descriptors::DescriptorHeap;
use crate::objects::pipeline::Pipeline;
use crate::objects::root_signature::RootSignature;

pub(super) const MAX_VIEWPORTS: usize = 16;
pub(super) const VERTEX_BUFFER_SLOTS: usize = 32;

/// A value, and whether the library has it yet.
#[derive(Default)]
pub(super) struct Tracked<T> {
    value: T,
    is_applied: bool,
}

impl<T> Tracked<T> {
    #[inline]
    pub(super) fn set(&mut self, value: T) {
        *self = Self {
            value,
            is_applied: false,
        };
    }

    #[inline]
    pub(super) fn edit(&mut self) -> &mut T {
        self.is_applied = false;
        &mut self.value
    }

    pub(super) fn invalidate(&mut self) {
        self.is_applied = false;
    }

    /// The value, if the library lacks it. The caller then gives it to the library.
    #[inline]
    pub(super) fn take_change(&mut self) -> Option<&T> {
        let was_applied = std::mem::replace(&mut self.is_applied, true);
        (!was_applied).then_some(&self.value)
    }
}

impl<T> Deref for Tracked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// Draws and dispatches each have a root signature and arguments of their own.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum BindPoint {
    Graphics,
    Compute,
}

/// The library's address or handle for a root parameter. Zero is none.
#[derive(Clone, Copy, Default)]
pub(super) struct RootArgument(pub(super) u64);

impl From<GpuAddress> for RootArgument {
    fn from(address: GpuAddress) -> Self {
        Self(address.0)
    }
}

impl From<GpuDescriptor> for RootArgument {
    fn from(handle: GpuDescriptor) -> Self {
        Self(handle.0)
    }
}

pub(super) struct RootArguments {
    pub(super) signature: Option<Arc<RootSignature>>,
    /// By the parameter's index.
    pub(super) arguments: [RootArgument; MAX_ROOT_COST as usize],
    pub(super) constants: [u32; MAX_ROOT_COST as usize],
    /// A bit for each parameter whose argument the library lacks.
    pub(super) changed: u64,
}

impl Default for RootArguments {
    fn default() -> Self {
        Self {
            signature: None,
            arguments: [RootArgument(0); _],
            constants: [0; _],
            changed: 0,
        }
    }
}

/// The views have the library's addresses.
pub(super) struct VertexBuffers {
    pub(super) views: [VertexBufferView; VERTEX_BUFFER_SLOTS],
    /// The slots that the library lacks.
    pub(super) changed: Range<usize>,
}

impl Default for VertexBuffers {
    fn default() -> Self {
        Self {
            views: Default::default(),
            changed: 0..VERTEX_BUFFER_SLOTS,
        }
    }
}

#[derive(Default)]
pub(super) struct State {
    pub(super) pipeline: Tracked<Option<Arc<Pipeline>>>,
    /// The heap of views, and that of samplers.
    pub(super) heaps: Tracked<[Option<Arc<DescriptorHeap>>; 2]>,
    /// By [`BindPoint`].
    pub(super) root: [RootArguments; 2],
    /// Whose arguments the library has. Vulkan has one set of push constants for both.
    pub(super) applied_root: Option<BindPoint>,

    pub(super) topology: Tracked<PrimitiveTopology>,
    pub(super) index_buffer: Tracked<IndexBufferView>,
    pub(super) vertex_buffers: VertexBuffers,

    pub(super) targets: Tracked<Targets>,
    /// The size of the smallest target that the pipeline uses, once the two have been checked.
    pub(super) drawable_size: Option<[u32; 2]>,
    /// The size to which the library's scissors were cut.
    pub(super) scissored_size: [u32; 2],
    pub(super) stream_output: Tracked<[StreamOutputBufferView; 4]>,
    pub(super) viewports: Tracked<Vec<Viewport>>,
    pub(super) scissors: Tracked<Vec<Rect>>,
    pub(super) blend_factor: Tracked<Option<[f32; 4]>>,
    pub(super) stencil_reference: Tracked<u32>,
    pub(super) depth_bounds: Tracked<Option<[f32; 2]>>,
}

impl State {
    /// Called when the library's list is a new one.
    pub(super) fn invalidate(&mut self) {
        self.pipeline.invalidate();
        self.heaps.invalidate();
        self.applied_root = None;
        self.topology.invalidate();
        self.index_buffer.invalidate();
        self.vertex_buffers.changed = 0..VERTEX_BUFFER_SLOTS;
        self.targets.invalidate();
        self.stream_output.invalidate();
        self.viewports.invalidate();
        self.scissors.invalidate();
        self.blend_factor.invalidate();
        self.stencil_reference.invalidate();
        self.depth_bounds.invalidate();
    }
}
