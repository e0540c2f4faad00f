//! Limits the number of clients. A client is pending until it has finished its handshake, and only
//! then takes a slot. So those that have not given the password keep out nobody who has.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::socket::Socket;

pub(super) const MAX_CLIENTS: usize = 16;
const MAX_PENDING: usize = 128;

#[derive(Default)]
pub(super) struct ClientSlots {
    /// The clients that are still in their handshake, oldest first.
    pending: Mutex<VecDeque<Weak<Socket>>>,
    taken: AtomicUsize,
}

/// One client's slot, which is free again when this value is dropped.
pub(super) struct Slot<'a>(&'a ClientSlots);

impl ClientSlots {
    pub(super) fn are_all_taken(&self) -> bool {
        self.taken.load(Ordering::Relaxed) >= MAX_CLIENTS
    }

    /// Notes a new connection. If too many are pending, the oldest is dropped, so connections that
    /// only wait keep nobody out.
    pub(super) fn add_pending(&self, client: &Arc<Socket>) {
        let mut pending = self.pending.lock();
        pending.retain(|other| other.strong_count() > 0);
        if pending.len() >= MAX_PENDING
            && let Some(oldest) = pending.pop_front()
            && let Some(oldest) = oldest.upgrade()
        {
            oldest.hang_up();
        }
        pending.push_back(Arc::downgrade(client));
    }

    /// Gives a slot to a client that has finished its handshake, if one is free.
    pub(super) fn take(&self, client: &Arc<Socket>) -> Option<Slot<'_>> {
        self.pending
            .lock()
            .retain(|other| other.as_ptr() != Arc::as_ptr(client));
        let one_more = |taken| (taken < MAX_CLIENTS).then_some(taken + 1);
        self.taken
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more)
            .ok()?;
        Some(Slot(self))
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.0.taken.fetch_sub(1, Ordering::Relaxed);
    }
}
