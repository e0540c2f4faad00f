//! A guest's `ID3D11Fence`.
//!
//! Its value is ours rather than DXVK's. DXVK cannot signal events on Linux, and a guest must not
//! be able to move a Vulkan semaphore backwards or make the shared queue wait on one.

use std::sync::atomic::{AtomicU64, Ordering};

use despina_renderer::SharedRange;
use parking_lot::Mutex;

use crate::context::Trigger;
use crate::fault::Fault;

const MAX_WAITERS: usize = 4096;

pub(crate) struct Fence(Mutex<State>);

struct State {
    completed: u64,
    /// What `completed` will be when the GPU has finished.
    promised: u64,
    is_abandoned: bool,
    /// Where the guest reads the value without asking.
    slot: Option<SharedRange>,
    waiters: Vec<(u64, Trigger)>,
}

impl Fence {
    pub(crate) fn new(completed: u64) -> Self {
        Self(Mutex::new(State {
            completed,
            promised: completed,
            is_abandoned: false,
            slot: None,
            waiters: Vec::new(),
        }))
    }

    pub(crate) fn completed(&self) -> u64 {
        self.0.lock().completed
    }

    pub(super) fn publish_in(&self, slot: SharedRange) {
        let mut state = self.0.lock();
        state.slot = Some(slot);
        state.publish();
    }

    /// Called when a signal is submitted.
    pub(crate) fn promise(&self, value: u64) {
        let mut state = self.0.lock();
        state.promised = value;
        state
            .waiters
            .iter()
            .filter(|(awaited, _)| *awaited <= value)
            .for_each(|(_, trigger)| trigger.leave_to_gpu());
    }

    /// Called when the GPU has finished all that came before a signal.
    pub(crate) fn complete(&self, value: u64) {
        let mut state = self.0.lock();
        let value = if state.is_abandoned { u64::MAX } else { value };
        state.completed = value;
        // First, so that a guest that is woken finds the slot current.
        state.publish();
        let due: Vec<_> = state
            .waiters
            .extract_if(.., |(awaited, _)| *awaited <= value)
            .collect();
        drop(state);
        drop(due);
    }

    /// As on Windows, the fence of a removed device has reached every value.
    pub(crate) fn abandon(&self) {
        self.0.lock().is_abandoned = true;
        self.complete(u64::MAX);
    }

    pub(crate) fn fire_at(&self, value: u64, trigger: Trigger) -> Result<(), Fault> {
        let mut state = self.0.lock();
        if state.waiters.len() >= MAX_WAITERS {
            return Err(Fault::Limit("events on one fence"));
        } else if value > state.completed {
            if value <= state.promised {
                trigger.leave_to_gpu();
            }
            state.waiters.push((value, trigger));
        }
        Ok(())
    }
}

impl State {
    fn publish(&self) {
        if let Some(word) = self
            .slot
            .as_ref()
            .and_then(|slot| slot.atomic::<AtomicU64>(0))
        {
            word.store(self.completed, Ordering::Release);
        }
    }
}
