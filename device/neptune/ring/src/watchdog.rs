//! One thread for the heartbeats, deadlines and missed doorbells of all contexts.
//!
//! A ring's own thread cannot do this, as it may spend seconds in one call.

use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::api::Api;
use crate::context::Context;
use crate::error::FatalError;
use crate::threads::Threads;

const LONGEST_TICK: Duration = Duration::from_millis(250);
const SHORTEST_TICK: Duration = Duration::from_millis(10);

/// The contexts to look after. Its thread runs only while there are any.
#[derive(Default)]
pub(crate) struct Watchdog {
    state: Mutex<State>,
    wake_up: Condvar,
}

#[derive(Default)]
struct State {
    contexts: Vec<Weak<Context>>,
    is_running: bool,
    is_stopped: bool,
}

impl Watchdog {
    /// Looks after a context for as long as it exists.
    pub(crate) fn watch<A: Api>(
        self: &Arc<Self>,
        context: &Arc<Context>,
        api: &Arc<A>,
        threads: &Threads,
    ) -> io::Result<()> {
        let mut state = self.state.lock();
        if !state.is_running {
            let watchdog = self.clone();
            let api = api.clone();
            threads.spawn("npt-watchdog".to_owned(), move || watchdog.run(&*api))?;
            state.is_running = true;
        }
        state.contexts.push(Arc::downgrade(context));
        Ok(())
    }

    /// Has the next tick come now, if a new ring wants heartbeats more often than it might get
    /// them.
    pub(crate) fn keep_up_with(&self, heartbeat_period: Duration) {
        if heartbeat_period < LONGEST_TICK {
            let _state = self.state.lock();
            self.wake_up.notify_one();
        }
    }

    pub(crate) fn stop(&self) {
        self.state.lock().is_stopped = true;
        self.wake_up.notify_one();
    }

    fn run(&self, api: &impl Api) {
        let mut state = self.state.lock();
        while !state.is_stopped && !state.contexts.is_empty() {
            let contexts = state.contexts.iter().filter_map(Weak::upgrade).collect();
            let period = MutexGuard::unlocked(&mut state, || tick(api, contexts));

            state.contexts.retain(|context| context.strong_count() > 0);
            if !state.is_stopped {
                self.wake_up.wait_for(&mut state, period);
            }
        }
        state.is_running = false;
    }
}

/// Looks after each context once. Returns the time until the next tick.
fn tick(api: &impl Api, contexts: Vec<Arc<Context>>) -> Duration {
    api.check_for_gpu_loss();
    let now = Instant::now();

    let mut period = LONGEST_TICK;
    for context in contexts {
        enforce_deadlines(api, &context, now);
        if let Some(heartbeat_period) = context.rings.tick() {
            period = period.min(heartbeat_period);
        }
    }
    period.max(SHORTEST_TICK)
}

fn enforce_deadlines<A: Api>(api: &A, context: &Context, now: Instant) {
    if context.backlog.is_overdue(now) {
        context.fail(&FatalError::Stalled);
    }
    if api.is_gpu_lost() {
        context.events.close();
        if context.is_stuck_on_lost_gpu(now) {
            let library = A::LIBRARY_NAME;
            context.fail(&FatalError::StuckOnLostGpu { library });
        }
    }
    context.events.retire_overdue(now);
}
