//! Orders one client's work after another's, without making the first one wait.
//!
//! A library records and submits on threads of its own, so its work reaches the queue some time
//! after the call that flushes it. A *marker* stands for one such flush, and is pending until the
//! work is on the queue.
//!
//! A marker can be a *hand-over*: the guest may now tell someone else to use the client's shared
//! images. So while it is pending, later work of any other user of those images is held back. Work
//! only ever waits for an earlier marker, so there is no deadlock.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use ash::vk;
use despina_renderer::{ContextId, PendingWork};
use parking_lot::{Condvar, Mutex};

/// A client that has this many markers pending waits before it adds another. That keeps a guest
/// from running far ahead of the library's threads.
const MAX_PENDING_MARKERS: usize = 4;

/// A flush of one client's work. Markers sort by their age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Marker(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ClientId(u64);

/// What is to be done when the GPU has finished the work before a marker.
pub(crate) type Callback = Box<dyn FnOnce() + Send>;

/// What a semaphore says about a submission that signals it.
#[derive(Clone, Copy)]
pub(crate) struct SemaphoreUse {
    /// The submission is this client's.
    pub(crate) client: ClientId,
    /// It ends the work before the client's oldest pending marker.
    pub(crate) is_for_markers: bool,
}

/// Whose a submission is, and how many markers it brings to the queue.
#[derive(Default)]
pub(crate) struct Origin {
    pub(crate) context: Option<ContextId>,
    client: Option<ClientId>,
    marker_count: usize,
}

struct ClientState {
    context: Option<ContextId>,
    /// The shared images that the client's work may use, each with a count.
    images: HashMap<vk::Image, usize>,
}

struct PendingMarker {
    client: ClientId,
    is_hand_over: bool,
    on_completion: Callback,
}

/// The clients of a queue, and their pending markers.
#[derive(Default)]
pub(crate) struct Ordering {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    last_id: u64,
    clients: HashMap<ClientId, ClientState>,
    semaphores: HashMap<vk::Semaphore, SemaphoreUse>,
    pending: BTreeMap<Marker, PendingMarker>,
    /// The device is lost, so no marker is kept.
    is_closed: bool,
}

impl State {
    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// The client's pending markers, oldest first.
    fn markers_of(&self, client: ClientId) -> impl Iterator<Item = Marker> {
        let own = self.pending.iter();
        own.filter(move |(_, pending)| pending.client == client)
            .map(|(&marker, _)| marker)
    }

    /// The clients that have a hand-over pending from before `limit`.
    fn handing_over(&self, limit: Marker) -> impl Iterator<Item = &ClientState> {
        let earlier = self.pending.range(..limit).map(|(_, pending)| pending);
        earlier
            .filter(|pending| pending.is_hand_over)
            .filter_map(|pending| self.clients.get(&pending.client))
    }

    fn must_wait(&self, client: ClientId, limit: Marker) -> bool {
        let Some(own) = self.clients.get(&client) else {
            return false;
        };
        self.handing_over(limit).any(|other| {
            let mut images = other.images.keys();
            images.any(|image| own.images.contains_key(image))
        })
    }
}

impl Ordering {
    pub(crate) fn add_client(&self, context: Option<ContextId>) -> ClientId {
        let mut state = self.state.lock();
        let id = ClientId(state.next_id());
        let images = HashMap::new();
        state.clients.insert(id, ClientState { context, images });
        id
    }

    pub(crate) fn remove_client(&self, client: ClientId) {
        let mut state = self.state.lock();
        state.clients.remove(&client);
        state.semaphores.retain(|_, used| used.client != client);
    }

    pub(crate) fn add_semaphore(&self, semaphore: vk::Semaphore, used: SemaphoreUse) {
        self.state.lock().semaphores.insert(semaphore, used);
    }

    pub(crate) fn add_image(&self, client: ClientId, image: vk::Image) {
        if let Some(client) = self.state.lock().clients.get_mut(&client) {
            *client.images.entry(image).or_default() += 1;
        }
    }

    pub(crate) fn remove_image(&self, client: ClientId, image: vk::Image) {
        if let Some(client) = self.state.lock().clients.get_mut(&client)
            && let Some(count) = client.images.get_mut(&image)
        {
            *count -= 1;
            if *count == 0 {
                client.images.remove(&image);
            }
        }
    }

    pub(crate) fn has_images(&self, client: ClientId) -> bool {
        let state = self.state.lock();
        let client = state.clients.get(&client);
        client.is_some_and(|client| !client.images.is_empty())
    }

    /// Whether any client uses the image as a shared one.
    pub(crate) fn is_shared(&self, image: vk::Image) -> bool {
        let state = self.state.lock();
        let mut clients = state.clients.values();
        clients.any(|client| client.images.contains_key(&image))
    }

    /// Adds a marker that is no hand-over. If the device is lost, the callback is given back.
    pub(crate) fn add_marker(
        &self,
        client: ClientId,
        on_completion: Callback,
    ) -> (Marker, Option<Callback>) {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| {
            state.markers_of(client).count() >= MAX_PENDING_MARKERS
        });

        let marker = Marker(state.next_id());
        if state.is_closed {
            return (marker, Some(on_completion));
        }
        let pending = PendingMarker {
            client,
            is_hand_over: false,
            on_completion,
        };
        state.pending.insert(marker, pending);
        (marker, None)
    }

    pub(crate) fn set_hand_over(&self, marker: Marker, is_hand_over: bool) {
        if let Some(pending) = self.state.lock().pending.get_mut(&marker) {
            pending.is_hand_over = is_hand_over;
            self.changed.notify_all();
        }
    }

    pub(crate) fn wait_until_queued(&self, marker: Marker) {
        let mut state = self.state.lock();
        self.changed
            .wait_while(&mut state, |state| state.pending.contains_key(&marker));
    }

    /// Waits until a submission that signals these semaphores may go on the queue.
    pub(crate) fn wait_for_turn(&self, signals: impl Iterator<Item = vk::Semaphore>) -> Origin {
        let mut state = self.state.lock();
        let mut origin = Origin::default();
        for used in signals.filter_map(|semaphore| state.semaphores.get(&semaphore)) {
            origin.client = Some(used.client);
            origin.marker_count += usize::from(used.is_for_markers);
        }
        let Some(client) = origin.client else {
            return origin;
        };
        origin.context = state.clients.get(&client).and_then(|own| own.context);

        // The work was asked for before the client's next marker, and before now.
        let now = Marker(state.last_id + 1);
        let limit = state.markers_of(client).next().unwrap_or(now);
        self.changed
            .wait_while(&mut state, |state| state.must_wait(client, limit));
        origin
    }

    /// Returns whether, by the deadline, the image's hand-overs so far are all on the queue.
    pub(crate) fn wait_for_hand_overs(&self, image: vk::Image, deadline: Instant) -> bool {
        let mut state = self.state.lock();
        let now = Marker(state.last_id + 1);
        let is_pending = |state: &mut State| {
            let mut clients = state.handing_over(now);
            clients.any(|client| client.images.contains_key(&image))
        };
        self.changed
            .wait_while_until(&mut state, is_pending, deadline);
        !is_pending(&mut state)
    }

    /// Ends the markers that a submission has brought to the queue, and passes their callbacks on.
    pub(crate) fn note_queued(&self, origin: &Origin, mut take: impl FnMut(Callback)) {
        let Some(client) = origin.client.filter(|_| origin.marker_count > 0) else {
            return;
        };
        let mut state = self.state.lock();
        let queued: Vec<_> = state.markers_of(client).take(origin.marker_count).collect();
        for marker in queued {
            if let Some(pending) = state.pending.remove(&marker) {
                take(pending.on_completion);
            }
        }
        self.changed.notify_all();
    }

    /// Ends every marker, now and later, and returns the callbacks of those that were pending.
    pub(crate) fn close(&self) -> Vec<Callback> {
        let mut state = self.state.lock();
        state.is_closed = true;
        let pending = std::mem::take(&mut state.pending).into_values();
        self.changed.notify_all();
        pending.map(|marker| marker.on_completion).collect()
    }

    /// The oldest pending marker. Later ones may only be waiting for it.
    pub(crate) fn oldest_pending(&self) -> Option<PendingWork> {
        let state = self.state.lock();
        let (marker, pending) = state.pending.first_key_value()?;
        Some(PendingWork {
            serial: marker.0,
            context: state.clients.get(&pending.client)?.context,
        })
    }
}

#[cfg(test)]
mod tests {
    use ash::vk::Handle;

    use super::*;

    #[test]
    fn work_waits_only_for_earlier_hand_overs_of_an_image_that_it_shares() {
        let ordering = Ordering::default();
        let [producer, consumer, stranger] = [(); 3].map(|()| ordering.add_client(None));
        let [shared, private] = [1, 2].map(vk::Image::from_raw);
        ordering.add_image(producer, shared);
        ordering.add_image(consumer, shared);
        ordering.add_image(stranger, private);
        let add_marker = |client| ordering.add_marker(client, Box::new(|| {})).0;
        let must_wait = |client, limit| ordering.state.lock().must_wait(client, limit);

        let before = add_marker(consumer);
        let hand_over = add_marker(producer);
        let after = add_marker(consumer);
        assert!(!must_wait(consumer, after));

        ordering.set_hand_over(hand_over, true);
        assert!(must_wait(consumer, after));
        assert!(!must_wait(consumer, before));
        assert!(!must_wait(stranger, after));
        assert!(!ordering.wait_for_hand_overs(shared, Instant::now()));
        assert!(ordering.wait_for_hand_overs(private, Instant::now()));

        let origin = Origin {
            context: None,
            client: Some(producer),
            marker_count: 1,
        };
        let mut callbacks = 0;
        ordering.note_queued(&origin, |_| callbacks += 1);
        assert_eq!(callbacks, 1);
        assert!(!must_wait(consumer, after));
    }
}
