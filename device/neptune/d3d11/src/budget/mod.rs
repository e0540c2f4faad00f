//! Limits on what a guest's contexts hold, each by itself and all together.

mod detached;

use std::sync::Arc;

pub(crate) use despina_renderer::{Budget, Charge};

use self::detached::DetachedBlobs;
use crate::dxvk::Headroom;

/// DXVK starts up to nine threads for each.
const MAX_DEVICES: u64 = 512;
/// Each has a thread.
const MAX_RINGS: u64 = 2048;

/// What all of a renderer's contexts draw on.
pub(crate) struct Budgets {
    memory: Arc<Budget>,
    pub(crate) devices: Arc<Budget>,
    pub(crate) rings: Arc<Budget>,
    pub(crate) headroom: Headroom,
    pub(crate) detached_blobs: DetachedBlobs,
}

impl Budgets {
    pub(crate) fn new(bytes: u64) -> Self {
        let memory = Budget::new(bytes, "the guest has all the graphics memory that it may");
        Self {
            headroom: Headroom::new(memory.clone()),
            memory,
            devices: Budget::new(MAX_DEVICES, "the guest has too many devices"),
            rings: Budget::new(MAX_RINGS, "the guest has too many rings"),
            detached_blobs: DetachedBlobs::new(bytes),
        }
    }

    /// No context may take all, so that the desktop outlives a greedy application.
    pub(crate) fn memory_for_a_context(&self) -> Arc<Budget> {
        let refusal = "the context has all the graphics memory that it may";
        self.memory.share(self.memory.limit() / 4 * 3, refusal)
    }
}
