//! Keeps a resource's memory charged to the guest for as long as DXVK may have it.
//!
//! That is longer than the resource's object lives. A recording (a deferred context, or the command
//! list that it becomes) may still use the resource, and after that the GPU may. So a charge moves:
//!
//! 1. A [`ResourceMemory`] has it while the object lives.
//! 2. Each [`RecordingMemory`] that may use the resource has it in turn.
//! 3. The [`MemoryTracker`] has it as "released", until the device next submits.
//!
//! Noting what each call uses would slow every call. Instead, a recording is taken to use every
//! resource that existed while it was made.

use std::collections::HashMap;
use std::sync::Arc;

use despina_renderer::Charge;
use parking_lot::Mutex;

use super::private_data::{Attachment, Slot};

/// Where a resource keeps its charge.
#[expect(unsafe_code, reason = "claims a slot")]
// SAFETY: this is the only use of the slot.
pub(crate) const RESOURCE_MEMORY: Attachment<ResourceMemory> =
    unsafe { Attachment::new(Slot::Memory) };

/// A logical clock, which ticks each time that the device creates a resource.
type Time = u64;

/// A stretch of that time, with both of its ends.
#[derive(Clone, Copy)]
struct Interval {
    first: Time,
    last: Time,
}

impl Interval {
    fn overlaps(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

/// The memory of a resource whose object is gone.
struct DestroyedResource {
    lifetime: Interval,
    charge: Charge,
}

/// What is known of a recording that has at least one call.
struct Recording {
    /// When its calls were made.
    interval: Interval,
    /// The memory of the calls themselves.
    calls: Option<Charge>,
    resources: Vec<DestroyedResource>,
}

#[derive(Default)]
struct State {
    now: Time,
    last_recording_key: u64,
    recordings: HashMap<u64, Recording>,
    /// Memory that is free once the GPU has finished what the device has been given.
    released: Option<Charge>,
}

impl State {
    /// Passes the resource to a recording that may use it, or releases it if there is none.
    fn pass_on(&mut self, resource: DestroyedResource) {
        let user = self
            .recordings
            .values_mut()
            .find(|recording| recording.interval.overlaps(resource.lifetime));
        match user {
            Some(recording) => recording.resources.push(resource),
            None => resource.charge.add_to(&mut self.released),
        }
    }

    /// Extends a recording's interval to the present, or starts it there.
    fn record_now(&mut self, key: u64) -> &mut Recording {
        let now = self.now;
        let recording = self.recordings.entry(key).or_insert(Recording {
            interval: Interval {
                first: now,
                last: now,
            },
            calls: None,
            resources: Vec::new(),
        });
        recording.interval.last = now;
        recording
    }
}

/// Follows the memory of one device's resources and recordings.
#[derive(Default)]
pub(crate) struct MemoryTracker {
    state: Mutex<State>,
}

impl MemoryTracker {
    /// Takes the charge for a new resource. Drop the result with the resource's object.
    pub(crate) fn track_resource(self: &Arc<Self>, charge: Charge) -> ResourceMemory {
        let mut state = self.state.lock();
        state.now += 1;
        ResourceMemory {
            tracker: self.clone(),
            created: state.now,
            charge: Some(charge),
        }
    }

    /// Starts to follow a recording that has no calls yet.
    pub(crate) fn track_recording(self: &Arc<Self>) -> RecordingMemory {
        let mut state = self.state.lock();
        state.last_recording_key += 1;
        RecordingMemory {
            tracker: self.clone(),
            key: state.last_recording_key,
        }
    }

    pub(super) fn released_bytes(&self) -> u64 {
        let state = self.state.lock();
        state.released.as_ref().map_or(0, Charge::amount)
    }

    /// The caller keeps the result until the GPU has finished all of the device's work.
    pub(super) fn take_released(&self) -> Option<Charge> {
        self.state.lock().released.take()
    }
}

/// The memory of a resource whose object lives.
pub(crate) struct ResourceMemory {
    tracker: Arc<MemoryTracker>,
    created: Time,
    /// Only `drop` takes it out.
    charge: Option<Charge>,
}

impl Drop for ResourceMemory {
    fn drop(&mut self) {
        let Some(charge) = self.charge.take() else {
            return;
        };
        let mut state = self.tracker.state.lock();
        let lifetime = Interval {
            first: self.created,
            last: state.now,
        };
        state.pass_on(DestroyedResource { lifetime, charge });
    }
}

/// The memory of what a deferred context has recorded, and then of its command list.
pub(crate) struct RecordingMemory {
    tracker: Arc<MemoryTracker>,
    key: u64,
}

impl RecordingMemory {
    /// How much has been charged for the recorded calls.
    pub(crate) fn bytes(&self) -> u64 {
        let state = self.tracker.state.lock();
        let Some(recording) = state.recordings.get(&self.key) else {
            return 0;
        };
        recording.calls.as_ref().map_or(0, Charge::amount)
    }

    /// Notes a call, even one for which there was no memory to charge.
    pub(crate) fn add_call(&self, charge: Option<Charge>) {
        let mut state = self.tracker.state.lock();
        let recording = state.record_now(self.key);
        if let Some(charge) = charge {
            charge.add_to(&mut recording.calls);
        }
    }

    /// Notes that this recording executes `list`, and so uses the resources that `list` does. Both
    /// must be of the same device.
    pub(crate) fn include(&self, list: &Self) {
        let mut state = self.tracker.state.lock();
        let Some(included) = state.recordings.get(&list.key) else {
            return;
        };
        let included_first = included.interval.first;

        let interval = &mut state.record_now(self.key).interval;
        interval.first = interval.first.min(included_first);
    }
}

impl Drop for RecordingMemory {
    fn drop(&mut self) {
        let mut state = self.tracker.state.lock();
        let Some(recording) = state.recordings.remove(&self.key) else {
            return;
        };

        if let Some(charge) = recording.calls {
            charge.add_to(&mut state.released);
        }
        for resource in recording.resources {
            state.pass_on(resource);
        }
    }
}

#[cfg(test)]
mod tests {
    use despina_renderer::Budget;

    use super::*;

    #[test]
    fn a_resource_is_kept_by_recordings_made_while_it_lived_and_by_those_that_include_them() {
        let tracker = Arc::new(MemoryTracker::default());
        let budget = Budget::new(1000, "the budget is used");
        let create_resource = |bytes| tracker.track_resource(budget.charge(bytes).unwrap());
        let inner = tracker.track_recording();
        let outer = tracker.track_recording();

        let used = create_resource(1);
        inner.add_call(budget.charge(10).ok());
        let unused = create_resource(100);
        drop(used);
        drop(unused);
        assert_eq!(tracker.released_bytes(), 100);
        assert_eq!(inner.bytes(), 10);

        // The clock moves on, so `outer` meets the first resource only through `inner`.
        drop(create_resource(0));
        outer.include(&inner);
        drop(inner);
        assert_eq!(tracker.released_bytes(), 110);

        drop(outer);
        assert_eq!(tracker.released_bytes(), 111);
    }
}
