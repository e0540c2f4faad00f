//! A guest's fence object: a counter that rises as the GPU finishes work.
//!
//! The value is kept here and not in the graphics library. The library cannot signal a guest's
//! events, and a guest must not be able to move a semaphore of the host's backwards, or to make the
//! queue that all contexts share wait on one.

use std::sync::atomic::{AtomicU64, Ordering};

use despina_renderer::{Exhausted, SharedRange};
use parking_lot::Mutex;

use crate::context::EventTrigger;

const MAX_PENDING_EVENTS: usize = 4096;

/// A fence's value, and the events that wait for it to rise.
pub struct Fence(Mutex<State>);

struct State {
    completed_value: u64,
    /// What `completed_value` will be when the GPU has finished.
    submitted_value: u64,
    is_abandoned: bool,
    /// Where the guest reads the value without asking.
    feedback_slot: Option<SharedRange>,
    pending_events: Vec<PendingEvent>,
}

struct PendingEvent {
    value: u64,
    trigger: EventTrigger,
}

impl Fence {
    /// Makes a fence that has reached `initial_value`.
    pub fn new(initial_value: u64) -> Self {
        Self(Mutex::new(State {
            completed_value: initial_value,
            submitted_value: initial_value,
            is_abandoned: false,
            feedback_slot: None,
            pending_events: Vec::new(),
        }))
    }

    /// The value that the fence has reached.
    pub fn completed_value(&self) -> u64 {
        self.0.lock().completed_value
    }

    /// From now on, keeps the value in `slot` too.
    pub fn set_feedback_slot(&self, slot: SharedRange) {
        let mut state = self.0.lock();
        state.feedback_slot = Some(slot);
        state.publish();
    }

    /// Stops writing to the slot, which the guest may now use for something else.
    pub fn clear_feedback_slot(&self) {
        self.0.lock().feedback_slot = None;
    }

    /// Called when a signal of `value` is submitted to the GPU.
    pub fn note_submitted(&self, value: u64) {
        let mut state = self.0.lock();
        state.submitted_value = value;
        for event in &state.pending_events {
            if event.value <= value {
                event.trigger.lift_deadline();
            }
        }
    }

    /// Called when the GPU has finished all that came before the signal of `value`.
    pub fn complete(&self, value: u64) {
        let mut state = self.0.lock();
        let value = if state.is_abandoned { u64::MAX } else { value };
        state.completed_value = value;
        // The slot is written first, so that a guest that is woken finds it current.
        state.publish();

        let due: Vec<_> = state
            .pending_events
            .extract_if(.., |event| event.value <= value)
            .collect();
        // Dropping the triggers fires them, which takes the events' lock.
        drop(state);
        drop(due);
    }

    /// Makes the fence reach every value for good, as that of a removed device does on Windows.
    pub fn abandon(&self) {
        self.0.lock().is_abandoned = true;
        self.complete(u64::MAX);
    }

    /// Fires an event when the fence has reached `value`, or at once if it has no room for it.
    pub fn fire_at(&self, value: u64, trigger: EventTrigger) -> Result<(), Exhausted> {
        let mut state = self.0.lock();
        if state.pending_events.len() >= MAX_PENDING_EVENTS {
            return Err(Exhausted("the context has too many events on one fence"));
        }
        if value > state.completed_value {
            if value <= state.submitted_value {
                trigger.lift_deadline();
            }
            state.pending_events.push(PendingEvent { value, trigger });
        }
        Ok(())
    }
}

impl State {
    fn publish(&self) {
        if let Some(slot) = &self.feedback_slot
            && let Some(word) = slot.atomic::<AtomicU64>(0)
        {
            word.store(self.completed_value, Ordering::Release);
        }
    }
}
