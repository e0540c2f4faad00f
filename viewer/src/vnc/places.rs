//! Limits the number of clients. Those that have not given the password yet take no place from
//! those that have.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::socket::Socket;

pub(super) const MAX_CLIENTS: usize = 16;
const MAX_NEWCOMERS: usize = 128;

#[derive(Default)]
pub(super) struct Places {
    /// Those that are still in their greeting, oldest first.
    newcomers: Mutex<VecDeque<Weak<Socket>>>,
    taken: AtomicUsize,
}

/// It is free again when this is dropped.
pub(super) struct Place<'a>(&'a Places);

impl Places {
    pub(super) fn are_all_taken(&self) -> bool {
        self.taken.load(Ordering::Relaxed) >= MAX_CLIENTS
    }

    /// If there are too many, the oldest gives way. So connections that only wait keep nobody out.
    pub(super) fn add_newcomer(&self, client: &Arc<Socket>) {
        let mut newcomers = self.newcomers.lock();
        newcomers.retain(|newcomer| newcomer.strong_count() > 0);
        if newcomers.len() >= MAX_NEWCOMERS
            && let Some(oldest) = newcomers.pop_front().and_then(|oldest| oldest.upgrade())
        {
            oldest.hang_up();
        }
        newcomers.push_back(Arc::downgrade(client));
    }

    /// For a newcomer that has finished its greeting.
    pub(super) fn take(&self, client: &Arc<Socket>) -> Option<Place<'_>> {
        self.newcomers
            .lock()
            .retain(|newcomer| newcomer.as_ptr() != Arc::as_ptr(client));
        let one_more = |taken| (taken < MAX_CLIENTS).then_some(taken + 1);
        self.taken
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more)
            .ok()?;
        Some(Place(self))
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.taken.fetch_sub(1, Ordering::Relaxed);
    }
}
