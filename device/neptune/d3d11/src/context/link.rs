//! The part of a context that any thread may use, the control thread included, as its locks are
//! never held long.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use despina_renderer::{
    BlobId, Completion, ContextId, Image, ResourceId, SharedMemory, SharedRange, Storage,
    guest_warn,
};
use despina_wire::neptune::transport::{Mark, RingId};
use parking_lot::{Condvar, Mutex};

use super::backlog::Backlog;
use super::events::Events;
use super::ring::Ring;
use crate::Common;
use crate::budget::Budget;
use crate::fault::{Fatal, Fault};

const MAX_RINGS: usize = 256;
const MAX_PENDING_EXPORTS: usize = 1024;
/// How many destroyed rings are remembered by id.
const MAX_DESTROYED_RINGS: usize = 4096;
const DETACHED_REMEMBERED: usize = 64;
/// How long a ring may take to notice that the GPU is lost.
const TIME_TO_NOTICE_LOSS: Duration = Duration::from_secs(2);

pub(crate) struct Link {
    pub(crate) id: ContextId,
    pub(crate) common: Arc<Common>,
    pub(crate) events: Arc<Events>,
    pub(crate) memory_budget: Arc<Budget>,
    pub(super) backlog: Backlog,
    has_ended: AtomicBool,
    detachments: AtomicU64,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    resources: HashMap<ResourceId, Storage>,
    /// Newest first.
    detached: VecDeque<ResourceId>,
    exports: HashMap<BlobId, Arc<Image>>,
    rings: HashMap<RingId, Arc<Ring>>,
    destroyed_rings: VecDeque<RingId>,
    changes: Changes,
    has_noticed_loss: bool,
    /// Since when a ring has had commands to run, without noticing that.
    unaware_since: Option<Instant>,
}

/// Counts the changes that a waiting thread may care about.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Changes(u64);

impl Link {
    pub(super) fn new(id: ContextId, common: Arc<Common>) -> Self {
        let (events, backlog, has_ended, detachments, state, changed) = Default::default();
        let memory_budget = common.budgets.memory_for_a_context();
        Self {
            id,
            common,
            events,
            memory_budget,
            backlog,
            has_ended,
            detachments,
            state,
            changed,
        }
    }

    #[inline]
    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::Acquire)
    }

    /// Ends the context, and fails the request that caused it.
    pub(super) fn fail(&self, fatal: &Fatal, request: Option<Completion>) {
        if !self.has_ended() {
            guest_warn!("Neptune context {} has stopped: {fatal}", self.id);
        }
        self.end();
        request.into_iter().for_each(Completion::fail);
    }

    /// Tells the guest, stops every thread and wait, and answers everything that is pending.
    pub(super) fn end(&self) {
        self.has_ended.store(true, Ordering::SeqCst);
        let state = mem::take(&mut *self.state.lock());
        state.rings.values().for_each(|ring| ring.kill());
        self.announce_change();
        self.backlog.fail_all();
        self.events.retire_all();
    }

    /// Looks after the rings, and enforces deadlines. Returns the shortest period that a ring asked
    /// for.
    pub(super) fn tick(&self, now: Instant) -> Option<Duration> {
        if self.backlog.is_overdue(now) {
            self.fail(&Fatal::Stalled, None);
        }
        if self.common.backend.loss().has_happened() {
            self.events.retire_all();
            if self.is_stuck_on_lost_gpu(now) {
                self.fail(&Fatal::StuckOnLostGpu, None);
            }
        }
        self.events.expire(now);
        self.state
            .lock()
            .rings
            .values()
            .inspect(|ring| ring.wake_if_behind())
            .filter_map(|ring| ring.beat())
            .min()
    }

    pub(crate) fn acknowledge_loss(&self) {
        self.state.lock().has_noticed_loss = true;
    }

    /// DXVK waits for ever for work that it failed to submit.
    fn is_stuck_on_lost_gpu(&self, now: Instant) -> bool {
        let mut state = self.state.lock();
        let is_unaware =
            !state.has_noticed_loss && state.rings.values().any(|ring| ring.head() != ring.tail());
        state.unaware_since = state.unaware_since.or(Some(now)).filter(|_| is_unaware);
        state
            .unaware_since
            .is_some_and(|since| now.duration_since(since) > TIME_TO_NOTICE_LOSS)
    }

    pub(super) fn changes(&self) -> Changes {
        self.state.lock().changes
    }

    pub(super) fn announce_change(&self) {
        self.state.lock().changes.0 += 1;
        self.changed.notify_all();
    }

    pub(super) fn wait_for_change(&self, since: Changes, timeout: Duration) {
        self.changed.wait_while_for(
            &mut self.state.lock(),
            |state| state.changes == since && !self.has_ended(),
            timeout,
        );
    }

    /// Waits for as long as it takes, unless the context ends.
    pub(super) fn wait_until(&self, mut is_over: impl FnMut() -> bool) -> Result<(), Fatal> {
        // Heads that move within a batch are not announced.
        const RECHECK: Duration = Duration::from_millis(20);
        loop {
            let seen = self.changes();
            if self.has_ended() {
                return Err(Fatal::Ended);
            } else if is_over() {
                return Ok(());
            }
            self.wait_for_change(seen, RECHECK);
        }
    }

    pub(super) fn attach(&self, resource: ResourceId, storage: Storage) {
        self.state.lock().resources.insert(resource, storage);
        self.announce_change();
    }

    pub(super) fn detach(&self, resource: ResourceId) {
        let mut state = self.state.lock();
        state.detached.truncate(DETACHED_REMEMBERED - 1);
        state.detached.push_front(resource);
        state
            .resources
            .remove(&resource)
            .iter()
            .for_each(|storage| self.note_detached(storage));
        self.detachments.fetch_add(1, Ordering::Release);
        let held_a_ring = state.rings.values().any(|ring| ring.blob == resource);
        drop(state);
        // This is how the end of a killed process begins, so it is no fault.
        if held_a_ring && self.backlog.is_idle() {
            log::debug!("Neptune context {} lost the memory of a live ring", self.id);
            self.end();
        }
    }

    /// A killed process loses its blobs while its ring still has commands that name them.
    pub(crate) fn has_just_lost(&self, resource: ResourceId) -> bool {
        let state = self.state.lock();
        state.detached.contains(&resource) && !state.resources.contains_key(&resource)
    }

    fn note_detached(&self, storage: &Storage) {
        if let Storage::Memory(memory) = storage {
            self.common.budgets.detached_blobs.note(memory);
        }
    }

    /// While this count stays the same, each attached id names the same resource.
    #[inline]
    pub(crate) fn detachments(&self) -> u64 {
        self.detachments.load(Ordering::Acquire)
    }

    pub(crate) fn resource(&self, resource: ResourceId) -> Option<Storage> {
        self.state.lock().resources.get(&resource).cloned()
    }

    pub(crate) fn memory(&self, resource: ResourceId) -> Option<Arc<SharedMemory>> {
        match self.resource(resource)? {
            Storage::Memory(memory) => Some(memory),
            Storage::Image(_) | Storage::Renderer(_) => None,
        }
    }

    pub(crate) fn range(
        &self,
        resource: ResourceId,
        offset: u32,
        size: usize,
    ) -> Option<SharedRange> {
        self.memory(resource)?.range(offset as usize, size)
    }

    pub(crate) fn offer_export(&self, blob: BlobId, image: Arc<Image>) -> Result<(), Fault> {
        let exports = &mut self.state.lock().exports;
        if exports.len() >= MAX_PENDING_EXPORTS {
            return Err(Fault::Limit("exports that nobody has claimed"));
        }
        exports.insert(blob, image);
        Ok(())
    }

    pub(super) fn claim_export(&self, blob: BlobId) -> Option<Arc<Image>> {
        self.state.lock().exports.remove(&blob)
    }

    pub(super) fn add_ring(&self, ring: Arc<Ring>) -> Result<(), Fatal> {
        let mut state = self.state.lock();
        if self.has_ended() {
            return Err(Fatal::Ended);
        } else if state.rings.contains_key(&ring.id) {
            return Err(Fatal::Ring(ring.id, "it exists already"));
        } else if state.rings.len() >= MAX_RINGS {
            return Err(Fatal::Ring(ring.id, "the context has too many rings"));
        }
        state.rings.insert(ring.id, ring);
        Ok(())
    }

    pub(super) fn remove_ring(&self, ring: &Arc<Ring>) {
        let (mut state, id) = (self.state.lock(), ring.id);
        // It may be gone already, and another may have its id.
        if !state
            .rings
            .get(&id)
            .is_some_and(|listed| Arc::ptr_eq(listed, ring))
        {
            return;
        }
        state.rings.remove(&id);
        if state.destroyed_rings.len() == MAX_DESTROYED_RINGS {
            state.destroyed_rings.pop_front();
        }
        state.destroyed_rings.push_back(id);
        drop(state);
        self.announce_change();
    }

    pub(super) fn ring(&self, id: RingId) -> Option<Arc<Ring>> {
        self.state.lock().rings.get(&id).cloned()
    }

    pub(super) fn existing_ring(&self, id: RingId) -> Result<Arc<Ring>, Fatal> {
        self.ring(id).ok_or(Fatal::Ring(id, "it does not exist"))
    }

    /// A ring that has been destroyed has reached every mark, and one that is yet to be created has
    /// reached none.
    pub(crate) fn has_reached(&self, mark: &Mark) -> bool {
        let state = self.state.lock();
        let ring = state.rings.get(&mark.ring);
        ring.map_or_else(
            || state.destroyed_rings.contains(&mark.ring),
            |ring| ring.head().has_reached(mark.seqno),
        )
    }

    /// How far the guest has filled each ring but one.
    pub(super) fn tails(&self, except: Option<RingId>) -> Vec<Mark> {
        let state = self.state.lock();
        let others = state.rings.values().filter(|ring| Some(ring.id) != except);
        others
            .map(|ring| Mark {
                ring: ring.id,
                seqno: ring.tail(),
                padding: 0,
            })
            .collect()
    }
}
