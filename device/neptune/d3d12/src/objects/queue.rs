//! Command queues and fences.
//!
//! A queue that waits for a fence keeps its later work here, and gives the GPU nothing. So no wait
//! can hold up the Vulkan queue that all contexts share.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use despina_renderer::Charge;
use despina_wire::neptune::d3d12::CommandQueueDesc;
use parking_lot::Mutex;

use super::command_list::Recording;

pub(crate) struct Fence {
    /// The value as the guest sees it, and the events that wait for it.
    pub(crate) progress: despina_ring::Fence,
    /// The value that it will have when the GPU has finished what has been submitted.
    signalled: AtomicU64,
    pub(crate) flags: u32,
}

impl Fence {
    pub(crate) fn new(value: u64, flags: u32) -> Self {
        Self {
            progress: despina_ring::Fence::new(value),
            signalled: AtomicU64::new(value),
            flags,
        }
    }

    /// Says that the fence is about to have this value.
    pub(crate) fn note_signal(&self, value: u64) {
        self.signalled.store(value, Ordering::Relaxed);
        self.progress.note_submitted(value);
    }
}

pub(crate) enum Operation {
    Execute(Vec<Arc<Recording>>),
    Signal(Arc<Fence>, u64),
    Wait(Arc<Fence>, u64),
}

impl Operation {
    /// All work runs on one queue of the GPU's. So a signal that has been submitted is as good as
    /// one that has happened.
    fn is_ready(&self) -> bool {
        match self {
            Self::Wait(fence, value) => fence.signalled.load(Ordering::Relaxed) >= *value,
            Self::Execute(_) | Self::Signal(..) => true,
        }
    }
}

pub(crate) struct Queue {
    pub(crate) desc: CommandQueueDesc,
    pending: Mutex<VecDeque<(Operation, Charge)>>,
}

impl Queue {
    pub(crate) fn new(desc: CommandQueueDesc) -> Self {
        Self {
            desc,
            pending: Mutex::default(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pending.lock().is_empty()
    }

    pub(crate) fn push(&self, operation: Operation, charge: Charge) {
        self.pending.lock().push_back((operation, charge));
    }

    /// Takes the oldest operation, unless it is a wait that is not over.
    pub(crate) fn pop_ready(&self) -> Option<(Operation, Charge)> {
        self.pending
            .lock()
            .pop_front_if(|(operation, _)| operation.is_ready())
    }
}
