//! Blobs that a guest has taken from a context, but that live on.
//!
//! A query's slot or a window for replies keeps its whole blob, after the device has stopped
//! counting that.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use despina_renderer::SharedMemory;
use parking_lot::Mutex;

pub(crate) struct DetachedBlobs {
    limit: u64,
    /// With their sizes, by address.
    blobs: Mutex<HashMap<usize, (Weak<SharedMemory>, u64)>>,
}

impl DetachedBlobs {
    pub(super) fn new(limit: u64) -> Self {
        Self {
            limit,
            blobs: Mutex::default(),
        }
    }

    pub(crate) fn note(&self, blob: &Arc<SharedMemory>) {
        self.blobs.lock().insert(
            Arc::as_ptr(blob).addr(),
            (Arc::downgrade(blob), blob.size() as u64),
        );
    }

    pub(crate) fn are_too_large(&self) -> bool {
        let mut blobs = self.blobs.lock();
        blobs.retain(|_, (blob, _)| blob.strong_count() > 0);
        blobs.values().map(|(_, size)| size).sum::<u64>() > self.limit
    }
}
