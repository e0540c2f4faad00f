//! What we keep for a deferred context or a command list.

use std::collections::HashSet;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use despina_wire::neptune::ObjectId;
use parking_lot::Mutex;

use crate::dxvk::Device;
use crate::dxvk::memory_tracker::RecordingMemory;
use crate::fault::Fault;

pub(crate) struct Recording {
    /// Rather than a command list.
    pub(crate) is_context: bool,
    /// The queries whose `End` is among the recorded calls.
    pub(crate) ended_queries: Mutex<HashSet<ObjectId>>,
    pub(crate) tape: Mutex<RecordingMemory>,
    has_overflowed: AtomicBool,
    _holds_images: Arc<()>,
}

impl Recording {
    pub(crate) fn new(device: &Device, is_context: bool) -> Arc<Self> {
        let (ended_queries, has_overflowed) = Default::default();
        let tape = Mutex::new(device.memory.track_recording());
        Arc::new(Self {
            is_context,
            ended_queries,
            tape,
            has_overflowed,
            _holds_images: device.begin_recording(),
        })
    }

    pub(super) fn overflow(&self) {
        self.has_overflowed.store(true, Ordering::Relaxed);
    }

    pub(super) fn check_room(&self) -> Result<(), Fault> {
        match self.has_overflowed.load(Ordering::Relaxed) {
            true => Err(Fault::Exhausted(
                "the deferred context has run out of graphics memory",
            )),
            false => Ok(()),
        }
    }

    /// Lets the context take calls again. Fails if it has lost some.
    pub(crate) fn recover(&self) -> Result<(), Fault> {
        self.check_room()
            .inspect_err(|_| self.has_overflowed.store(false, Ordering::Relaxed))
    }

    /// Gives all that has been recorded to a new command list.
    pub(crate) fn hand_over(&self, list: &Self) {
        mem::swap(
            &mut *self.ended_queries.lock(),
            &mut *list.ended_queries.lock(),
        );
        mem::swap(&mut *self.tape.lock(), &mut *list.tape.lock());
    }
}
