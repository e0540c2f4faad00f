//! A context's rings by id, and how far each has come.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use despina_renderer::LossFlag;
use despina_renderer::ResourceId;
use despina_wire::neptune::ring::RingStatus;
use despina_wire::neptune::transport::{Mark, RingId};
use parking_lot::Mutex;

use crate::error::FatalError;
use crate::ring::Ring;

const MAX_RINGS: usize = 256;
/// How many destroyed rings are remembered by id.
const MAX_DESTROYED_RINGS: usize = 4096;

/// The rings of one context.
#[derive(Default)]
pub(crate) struct Rings(Mutex<State>);

#[derive(Default)]
struct State {
    live: HashMap<RingId, Arc<Ring>>,
    /// Oldest first.
    destroyed: VecDeque<RingId>,
    /// The context has ended, and can have no more rings.
    is_closed: bool,
}

impl Rings {
    pub(crate) fn add(&self, ring: Arc<Ring>) -> Result<(), FatalError> {
        let mut state = self.0.lock();
        if state.is_closed {
            return Err(FatalError::Ended);
        }
        if state.live.contains_key(&ring.id) {
            return Err(FatalError::Ring(ring.id, "it exists already"));
        }
        if state.live.len() >= MAX_RINGS {
            return Err(FatalError::Ring(ring.id, "the context has too many rings"));
        }
        state.live.insert(ring.id, ring);
        Ok(())
    }

    /// Returns whether the ring was still there. If not, another may have its id by now.
    pub(super) fn remove(&self, ring: &Arc<Ring>) -> bool {
        let mut state = self.0.lock();
        let listed = state.live.get(&ring.id);
        if !listed.is_some_and(|listed| Arc::ptr_eq(listed, ring)) {
            return false;
        }

        state.live.remove(&ring.id);
        if state.destroyed.len() == MAX_DESTROYED_RINGS {
            state.destroyed.pop_front();
        }
        state.destroyed.push_back(ring.id);
        true
    }

    /// Removes every ring, and tells the guest through each that the context is dead.
    pub(super) fn mark_all_fatal(&self) {
        let closed = State {
            is_closed: true,
            ..State::default()
        };
        let state = mem::replace(&mut *self.0.lock(), closed);
        for ring in state.live.values() {
            ring.mark_fatal();
        }
    }

    pub(crate) fn loss_flags(&self) -> Vec<LossFlag> {
        let flag = |ring: &Arc<Ring>| LossFlag {
            blob: ring.blob,
            offset: ring.status_offset,
            bits: RingStatus::FATAL.bits(),
        };
        self.0.lock().live.values().map(flag).collect()
    }

    pub(super) fn count(&self) -> usize {
        self.0.lock().live.len()
    }

    pub(crate) fn get(&self, id: RingId) -> Option<Arc<Ring>> {
        self.0.lock().live.get(&id).cloned()
    }

    /// A ring that the guest may only name while it exists.
    pub(crate) fn existing(&self, id: RingId) -> Result<Arc<Ring>, FatalError> {
        self.get(id)
            .ok_or(FatalError::Ring(id, "it does not exist"))
    }

    /// Rings a ring's doorbell, if the ring exists.
    pub(crate) fn wake(&self, id: RingId) {
        if let Some(ring) = self.get(id) {
            ring.wake();
        }
    }

    pub(crate) fn any_lives_in(&self, blob: ResourceId) -> bool {
        self.0.lock().live.values().any(|ring| ring.blob == blob)
    }

    pub(super) fn any_has_commands(&self) -> bool {
        self.0.lock().live.values().any(|ring| ring.has_commands())
    }

    /// A ring that has been destroyed has reached every mark, and one that is yet to be created has
    /// reached none.
    pub(crate) fn has_reached(&self, mark: &Mark) -> bool {
        let state = self.0.lock();
        match state.live.get(&mark.ring) {
            Some(ring) => ring.head().has_reached(mark.seqno),
            None => state.destroyed.contains(&mark.ring),
        }
    }

    pub(crate) fn have_reached_all(&self, marks: &[Mark]) -> bool {
        marks.iter().all(|mark| self.has_reached(mark))
    }

    /// Whether every ring that has yet to reach its mark is itself waiting for another ring.
    pub(crate) fn are_stuck_before(&self, marks: &[Mark]) -> bool {
        let mut behind = marks.iter().filter(|mark| !self.has_reached(mark));
        behind.all(|mark| {
            self.get(mark.ring)
                .is_none_or(|ring| ring.is_waiting_for_peer())
        })
    }

    /// How far the guest has filled each of the other rings.
    pub(crate) fn tails_except(&self, own_ring: Option<RingId>) -> Vec<Mark> {
        let state = self.0.lock();
        let others = state.live.values().filter(|ring| Some(ring.id) != own_ring);
        others
            .map(|ring| Mark {
                ring: ring.id,
                seqno: ring.tail(),
                padding: 0,
            })
            .collect()
    }

    /// Sends heartbeats, and wakes the rings whose doorbell the guest has skipped. Returns the
    /// shortest period at which a ring wants heartbeats.
    pub(crate) fn tick(&self) -> Option<Duration> {
        let state = self.0.lock();
        for ring in state.live.values() {
            if ring.has_commands() {
                ring.wake();
            }
            ring.send_heartbeat();
        }
        let periods = state.live.values().filter_map(|ring| ring.heartbeat_period);
        periods.min()
    }
}
