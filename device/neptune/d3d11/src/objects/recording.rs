//! What is kept for a deferred context or a command list, beside the calls that DXVK records.

use std::collections::HashSet;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use despina_ring::CallError;
use despina_wire::neptune::ObjectId;
use parking_lot::Mutex;

use crate::dxvk::Device;
use crate::dxvk::memory_tracker::RecordingMemory;

/// Which kind of object holds a recording.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RecordingKind {
    /// The recording is still growing.
    DeferredContext,
    /// The recording is finished.
    CommandList,
}

/// What the recorded calls cost, and which queries they end.
pub(crate) struct Recording {
    pub(super) kind: RecordingKind,
    /// The queries whose `End` is among the recorded calls.
    pub(crate) ended_queries: Mutex<HashSet<ObjectId>>,
    pub(crate) memory: Mutex<RecordingMemory>,
    /// Whether there was no memory for one of the calls.
    has_overflowed: AtomicBool,
    /// While this lives, the device frees no shared image, as the calls may use any.
    _keeps_images_alive: Arc<()>,
}

impl Recording {
    pub(crate) fn new(device: &Device, kind: RecordingKind) -> Arc<Self> {
        Arc::new(Self {
            kind,
            ended_queries: Mutex::default(),
            memory: Mutex::new(device.memory.track_recording()),
            has_overflowed: AtomicBool::new(false),
            _keeps_images_alive: device.begin_recording(),
        })
    }

    pub(crate) fn set_overflowed(&self) {
        self.has_overflowed.store(true, Ordering::Relaxed);
    }

    /// Fails if the recording has overflowed.
    pub(crate) fn check_room(&self) -> Result<(), CallError> {
        if self.has_overflowed.load(Ordering::Relaxed) {
            return Err(CallError::Exhausted(
                "the deferred context has run out of graphics memory",
            ));
        }
        Ok(())
    }

    /// Lets a deferred context take calls again. Fails if it has lost some.
    pub(crate) fn clear_overflow(&self) -> Result<(), CallError> {
        let outcome = self.check_room();
        self.has_overflowed.store(false, Ordering::Relaxed);
        outcome
    }

    /// Gives all that has been recorded to a new, empty command list.
    pub(crate) fn move_into(&self, list: &Self) {
        mem::swap(
            &mut *self.ended_queries.lock(),
            &mut *list.ended_queries.lock(),
        );
        mem::swap(&mut *self.memory.lock(), &mut *list.memory.lock());
    }
}
