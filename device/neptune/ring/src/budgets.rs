//! The limits on what a guest's contexts hold, each by itself and all together.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use despina_renderer::{Budget, SharedMemory};
use parking_lot::Mutex;

/// Each ring has a thread.
const MAX_RINGS: u64 = 2048;

/// What all of a transport's contexts draw on.
pub(crate) struct Budgets {
    memory: Arc<Budget>,
    pub(crate) rings: Arc<Budget>,
    pub(crate) detached_blobs: DetachedBlobs,
}

impl Budgets {
    pub(crate) fn new(memory: Arc<Budget>) -> Self {
        Self {
            rings: Budget::new(MAX_RINGS, "the guest has too many rings"),
            detached_blobs: DetachedBlobs {
                limit: memory.limit(),
                blobs: Mutex::default(),
            },
            memory,
        }
    }

    /// No context may take all the memory, so that the desktop outlives a greedy application.
    pub(crate) fn memory_for_a_context(&self) -> Arc<Budget> {
        let three_quarters = self.memory.limit() / 4 * 3;
        let refusal = "the context has all the graphics memory that it may";
        self.memory.share(three_quarters, refusal)
    }
}

/// The blobs that a guest has taken from a context, but that live on.
///
/// A query's slot or a window for replies keeps its whole blob alive, after the device has stopped
/// counting that.
pub(crate) struct DetachedBlobs {
    limit: u64,
    /// The key is a blob's address, so that one that several contexts had counts once.
    blobs: Mutex<HashMap<usize, DetachedBlob>>,
}

struct DetachedBlob {
    memory: Weak<SharedMemory>,
    size: u64,
}

impl DetachedBlobs {
    pub(crate) fn add(&self, memory: &Arc<SharedMemory>) {
        let blob = DetachedBlob {
            memory: Arc::downgrade(memory),
            size: memory.size() as u64,
        };
        self.blobs.lock().insert(Arc::as_ptr(memory).addr(), blob);
    }

    pub(crate) fn exceed_limit(&self) -> bool {
        let mut blobs = self.blobs.lock();
        blobs.retain(|_, blob| blob.memory.strong_count() > 0);
        let total: u64 = blobs.values().map(|blob| blob.size).sum();
        total > self.limit
    }
}
