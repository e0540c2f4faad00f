//! Command lists, which only store their calls until they are executed.
//!
//! Most calls are stored as the words that they came in. One that names a CPU descriptor is a
//! [`Step`], as the guest may overwrite the descriptor as soon as the call has returned.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use despina_renderer::Charge;
use despina_ring::{CallError, require};
use despina_wire::neptune::HResult;
use despina_wire::neptune::d3d12::{
    ClearFlags, CommandListType, D3d12ResourceBarrier, GpuDescriptor,
};
use despina_wire::neptune::types::Rect;

use super::pipeline::Pipeline;
use super::resource::Reserve;
use super::views::{TargetView, UnorderedView};

/// Memory is charged for in steps that double, from this on.
const MIN_CHARGE: u64 = 4 << 10;

/// The render targets and the depth buffer.
#[derive(Clone, Default)]
pub(crate) struct Targets {
    pub(crate) colors: [Option<Arc<TargetView>>; 8],
    pub(crate) depth: Option<Arc<TargetView>>,
}

/// What is cleared, and to what.
pub(crate) enum Clear {
    Color(Arc<TargetView>, [f32; 4]),
    Depth {
        view: Arc<TargetView>,
        flags: ClearFlags,
        depth: f32,
        stencil: u8,
    },
    Integers(Arc<UnorderedView>, GpuDescriptor, [u32; 4]),
    Floats(Arc<UnorderedView>, GpuDescriptor, [f32; 4]),
}

/// A call that has been decoded already.
pub(crate) enum Step {
    Pipeline(Arc<Pipeline>),
    Targets(Targets),
    /// With no rectangles, all of the view is cleared.
    Clear(Clear, Vec<Rect>),
    Barriers(Vec<D3d12ResourceBarrier>),
    Bundle(Arc<Recording>),
}

impl Step {
    /// A bundle counts in full, as it will be played in full.
    fn size(&self) -> u64 {
        let more = match self {
            Self::Clear(_, rects) => size_of_val(&rects[..]) as u64,
            Self::Barriers(barriers) => size_of_val(&barriers[..]) as u64,
            Self::Bundle(bundle) => bundle.size,
            Self::Pipeline(_) | Self::Targets(_) => 0,
        };
        size_of::<Self>() as u64 + more
    }
}

/// The calls between a list's `Reset` and its `Close`.
#[derive(Default)]
pub(crate) struct Recording {
    pub(crate) words: Vec<u32>,
    /// Each with how many words come before it.
    pub(crate) steps: Vec<(usize, Step)>,
    pub(crate) size: u64,
    /// A call is missing, as there was no memory for it.
    pub(crate) is_incomplete: bool,
    charge: Option<Charge>,
}

impl Recording {
    fn grow(&mut self, bytes: u64, reserve: Reserve<'_>) -> Result<(), CallError> {
        if self.is_incomplete {
            return Err(HResult::OUT_OF_MEMORY.into());
        }
        let size = self.size + bytes;
        let charged = self.charge.as_ref().map_or(0, Charge::amount);
        if size > charged {
            let charge = reserve((2 * size).max(MIN_CHARGE) - charged);
            self.is_incomplete = charge.is_err();
            charge?.add_to(&mut self.charge);
        }
        self.size = size;
        Ok(())
    }

    /// Appends whole commands.
    pub(crate) fn add_commands(
        &mut self,
        words: &[u32],
        reserve: Reserve<'_>,
    ) -> Result<(), CallError> {
        self.grow(size_of_val(words) as u64, reserve)?;
        self.words.extend_from_slice(words);
        Ok(())
    }

    pub(crate) fn add_step(&mut self, step: Step, reserve: Reserve<'_>) -> Result<(), CallError> {
        self.grow(step.size(), reserve)?;
        self.steps.push((self.words.len(), step));
        Ok(())
    }

    /// Empties the recording, but keeps its memory for the next, which is usually much the same.
    fn clear(&mut self) {
        self.words.clear();
        self.steps.clear();
        self.size = 0;
        self.is_incomplete = false;
    }
}

/// Only one list at a time may be open on an allocator. That is all that it is for here.
pub(crate) struct Allocator {
    kind: CommandListType,
    is_in_use: AtomicBool,
}

impl Allocator {
    pub(crate) fn new(kind: CommandListType) -> Self {
        Self {
            kind,
            is_in_use: AtomicBool::new(false),
        }
    }

    pub(crate) fn is_in_use(&self) -> bool {
        self.is_in_use.load(Ordering::Relaxed)
    }
}

struct AllocatorUse(Arc<Allocator>);

impl Drop for AllocatorUse {
    fn drop(&mut self) {
        self.0.is_in_use.store(false, Ordering::Relaxed);
    }
}

enum State {
    Open {
        recording: Recording,
        /// What `Close` will return.
        result: HResult,
        _allocator: AllocatorUse,
    },
    Closed(Arc<Recording>),
}

pub(crate) struct CommandList {
    pub(crate) kind: CommandListType,
    state: State,
}

impl CommandList {
    /// Makes a list that is closed and empty.
    pub(crate) fn new(kind: CommandListType) -> Self {
        Self {
            kind,
            state: State::Closed(Arc::default()),
        }
    }

    pub(crate) fn reset(
        &mut self,
        allocator: &Arc<Allocator>,
    ) -> Result<&mut Recording, CallError> {
        let State::Closed(last) = &mut self.state else {
            return Err(HResult::FAIL.into());
        };
        require(
            allocator.kind == self.kind && !allocator.is_in_use(),
            "the allocator is free, and of the list's type",
        )?;
        allocator.is_in_use.store(true, Ordering::Relaxed);

        // A queue that waits, or a list that executes this one, may still have the last recording.
        let mut recording = Arc::get_mut(last).map(mem::take).unwrap_or_default();
        recording.clear();
        self.state = State::Open {
            recording,
            result: HResult::OK,
            _allocator: AllocatorUse(allocator.clone()),
        };
        self.recording()
    }

    pub(crate) fn close(&mut self) -> HResult {
        let State::Open {
            recording, result, ..
        } = &mut self.state
        else {
            return HResult::FAIL;
        };
        let result = if recording.is_incomplete {
            HResult::OUT_OF_MEMORY
        } else {
            *result
        };
        self.state = State::Closed(Arc::new(mem::take(recording)));
        result
    }

    /// Makes `Close` fail, as Direct3D reports a call with wrong arguments there.
    pub(crate) fn note_invalid_call(&mut self) {
        if let State::Open { result, .. } = &mut self.state {
            *result = HResult::INVALID_ARG;
        }
    }

    #[inline]
    pub(crate) fn recording(&mut self) -> Result<&mut Recording, CallError> {
        match &mut self.state {
            State::Open { recording, .. } => Ok(recording),
            State::Closed(_) => Err(CallError::Unmet("the list is open")),
        }
    }

    /// What the list has stored, if it is closed.
    pub(crate) fn finished(&self) -> Option<Arc<Recording>> {
        match &self.state {
            State::Closed(recording) => Some(recording.clone()),
            State::Open { .. } => None,
        }
    }
}
