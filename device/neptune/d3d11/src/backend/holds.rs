//! Keeps a resource's memory counted for as long as DXVK may have it.
//!
//! That is longer than the resource's object lives: until nothing that was recorded can use it, and
//! the GPU has then finished. Nobody notes what a recording uses. It is taken to use every resource
//! that existed while it was made.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::budget::Charge;

/// Counts the resources that a device has created.
type Time = u64;

/// One device's.
#[derive(Default)]
pub(crate) struct Holds(Mutex<State>);

#[derive(Default)]
struct State {
    now: Time,
    last_tape: u64,
    /// Those that are not blank.
    tapes: HashMap<u64, Recorded>,
    /// Free once the GPU has finished what the device has been given.
    released: Option<Charge>,
}

struct Recorded {
    during: RangeInclusive<Time>,
    calls: Option<Charge>,
    /// Resources whose objects are gone, with their lifetimes.
    resources: Vec<(RangeInclusive<Time>, Charge)>,
}

impl State {
    fn release(&mut self, life: RangeInclusive<Time>, charge: Charge) {
        let overlaps = |tape: &&mut Recorded| {
            life.start() <= tape.during.end() && tape.during.start() <= life.end()
        };
        match self.tapes.values_mut().find(overlaps) {
            Some(tape) => tape.resources.push((life, charge)),
            None => charge.add_to(&mut self.released),
        }
    }

    fn record(&mut self, tape: u64) -> &mut Recorded {
        let now = self.now;
        let recorded = self.tapes.entry(tape).or_insert(Recorded {
            during: now..=now,
            calls: None,
            resources: vec![],
        });
        recorded.during = *recorded.during.start()..=now;
        recorded
    }
}

impl Holds {
    pub(crate) fn hold(self: &Arc<Self>, charge: Charge) -> Hold {
        let mut state = self.0.lock();
        state.now += 1;
        Hold {
            holds: self.clone(),
            created: state.now,
            charge: Some(charge),
        }
    }

    pub(crate) fn blank_tape(self: &Arc<Self>) -> Tape {
        let mut state = self.0.lock();
        state.last_tape += 1;
        Tape {
            holds: self.clone(),
            key: state.last_tape,
        }
    }

    pub(crate) fn released_bytes(&self) -> u64 {
        self.0.lock().released.as_ref().map_or(0, Charge::amount)
    }

    pub(super) fn take_released(&self) -> Option<Charge> {
        self.0.lock().released.take()
    }
}

/// The memory of a resource. It is dropped with the resource's object.
pub(crate) struct Hold {
    holds: Arc<Holds>,
    created: Time,
    charge: Option<Charge>,
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut state = self.holds.0.lock();
        let life = self.created..=state.now;
        self.charge
            .take()
            .into_iter()
            .for_each(|charge| state.release(life.clone(), charge));
    }
}

/// The memory of what a deferred context has recorded, and then of its command list.
pub(crate) struct Tape {
    holds: Arc<Holds>,
    key: u64,
}

impl Tape {
    pub(crate) fn bytes(&self) -> u64 {
        self.holds
            .0
            .lock()
            .tapes
            .get(&self.key)
            .and_then(|tape| tape.calls.as_ref())
            .map_or(0, Charge::amount)
    }

    /// Notes a call, even one for which there was no memory.
    pub(crate) fn add_call(&self, charge: Option<Charge>) {
        let mut state = self.holds.0.lock();
        let recorded = state.record(self.key);
        charge
            .into_iter()
            .for_each(|charge| charge.add_to(&mut recorded.calls));
    }

    /// From now on this uses the resources that `list` does, which must be of the same device.
    pub(crate) fn include(&self, list: &Self) {
        let mut state = self.holds.0.lock();
        if let Some(start) = state.tapes.get(&list.key).map(|list| *list.during.start()) {
            let during = &mut state.record(self.key).during;
            *during = start.min(*during.start())..=*during.end();
        }
    }
}

impl Drop for Tape {
    fn drop(&mut self) {
        let mut state = self.holds.0.lock();
        if let Some(Recorded {
            calls, resources, ..
        }) = state.tapes.remove(&self.key)
        {
            calls
                .into_iter()
                .for_each(|charge| charge.add_to(&mut state.released));
            resources
                .into_iter()
                .for_each(|(life, charge)| state.release(life, charge));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::budget::Budgets;

    #[test]
    fn a_resource_is_held_by_the_tapes_that_were_recorded_while_it_lived_and_by_those_that_include_them()
     {
        let (holds, budget) = (
            Arc::new(Holds::default()),
            Budgets::new(1000).memory_for_a_context(),
        );
        let resource = |bytes| holds.hold(budget.charge(bytes).unwrap());
        let (inner, outer, used) = (holds.blank_tape(), holds.blank_tape(), resource(1));
        inner.add_call(budget.charge(10).ok());
        drop((used, resource(100)));
        assert_eq!((holds.released_bytes(), inner.bytes()), (100, 10));
        drop(resource(0));
        outer.include(&inner);
        drop(inner);
        assert_eq!(holds.released_bytes(), 110);
        drop(outer);
        assert_eq!(holds.released_bytes(), 111);
    }
}
