//! The limits on what a guest's contexts hold, each by itself and all together.

use std::sync::Arc;

use despina_renderer::Budget;

/// Each ring has a thread.
const MAX_RINGS: u64 = 2048;

/// What all of a transport's contexts draw on.
pub(crate) struct Budgets {
    memory: Arc<Budget>,
    pub(crate) rings: Arc<Budget>,
}

impl Budgets {
    pub(crate) fn new(memory: Arc<Budget>) -> Self {
        Self {
            rings: Budget::new(MAX_RINGS, "the guest has too many rings"),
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
