//! One thread for the heartbeats, deadlines and sleeping rings of all contexts. A ring's own thread
//! can spend seconds in one call.

use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::Link;
use crate::Backend;

const LONGEST_TICK: Duration = Duration::from_millis(250);
const SHORTEST_TICK: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(crate) struct Watchdog {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    links: Vec<Weak<Link>>,
    is_running: bool,
    is_stopped: bool,
}

impl Watchdog {
    pub(super) fn watch(&self, link: &Arc<Link>) -> io::Result<()> {
        let mut state = self.state.lock();
        if !state.is_running {
            let common = link.common.clone();
            link.common
                .threads
                .spawn("npt-watchdog".to_owned(), move || {
                    common.watchdog.run(common.backend)
                })?;
            state.is_running = true;
        }
        state.links.push(Arc::downgrade(link));
        Ok(())
    }

    /// Has the next tick come now, if a ring wants a shorter period than it may have.
    pub(super) fn keep_up_with(&self, period: Duration) {
        if period < LONGEST_TICK {
            let _state = self.state.lock();
            self.changed.notify_one();
        }
    }

    pub(crate) fn stop(&self) {
        self.state.lock().is_stopped = true;
        self.changed.notify_one();
    }

    fn run(&self, backend: &Backend) {
        let mut state = self.state.lock();
        while !state.is_stopped && !state.links.is_empty() {
            let links: Vec<_> = state.links.iter().filter_map(Weak::upgrade).collect();
            let period = MutexGuard::unlocked(&mut state, || {
                backend.loss().poll_all_devices();
                let now = Instant::now();
                links
                    .into_iter()
                    .filter_map(|link| link.tick(now))
                    .fold(LONGEST_TICK, Duration::min)
            });
            state.links.retain(|link| link.strong_count() > 0);
            if !state.is_stopped {
                self.changed.wait_for(&mut state, period.max(SHORTEST_TICK));
            }
        }
        state.is_running = false;
    }
}
