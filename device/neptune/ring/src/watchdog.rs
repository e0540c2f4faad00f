//! One thread for the heartbeats, deadlines, hangs and missed doorbells of all contexts.
//!
//! A ring's own thread cannot do this, as it may spend seconds in one call.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use despina_renderer::{Failure, FailureKind, PendingWork};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::api::{Api, GpuWork};
use crate::context::{Context, MonitorSlot};
use crate::error::FatalError;
use crate::hangs::{HangDetector, Usage, Work, WorkKind};
use crate::threads::Threads;

const LONGEST_TICK: Duration = Duration::from_millis(250);
const SHORTEST_TICK: Duration = Duration::from_millis(10);

/// The contexts to look after. Its thread runs only while there are any.
pub(crate) struct Watchdog {
    time_limit: Duration,
    monitor: MonitorSlot,
    has_reported: AtomicBool,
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
    pub(crate) fn new(time_limit: Duration, monitor: MonitorSlot) -> Self {
        Self {
            time_limit,
            monitor,
            has_reported: AtomicBool::new(false),
            state: Mutex::default(),
            wake_up: Condvar::new(),
        }
    }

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
        let mut hangs = HangDetector::new(self.time_limit, api.draws_on_cpu());
        let mut last_tick = Instant::now();

        let mut state = self.state.lock();
        while !state.is_stopped && !state.contexts.is_empty() {
            let contexts: Vec<_> = state.contexts.iter().filter_map(Weak::upgrade).collect();
            let period = MutexGuard::unlocked(&mut state, || {
                // The time for which the process or the host was stopped is nobody's fault.
                let elapsed = last_tick.elapsed().min(2 * LONGEST_TICK);
                last_tick = Instant::now();
                if let Some(failure) = find_failure(api, &contexts, &mut hangs, elapsed) {
                    self.report(api, failure);
                }
                tick(api, contexts)
            });

            state.contexts.retain(|context| context.strong_count() > 0);
            if !state.is_stopped {
                self.wake_up.wait_for(&mut state, period);
            }
        }
        state.is_running = false;
    }

    fn report(&self, api: &impl Api, failure: Failure) {
        if self.has_reported.swap(true, Ordering::Relaxed) {
            return;
        }
        match self.monitor.get() {
            Some(monitor) => monitor.report(failure),
            // A loss has been logged where it was met.
            None if failure.kind == FailureKind::GpuLost => {}
            None => log::error!("{failure}. The guest has no Direct3D until Despina is restarted"),
        }
        api.abandon_gpu();
    }
}

fn find_failure(
    api: &impl Api,
    contexts: &[Arc<Context>],
    hangs: &mut HangDetector,
    elapsed: Duration,
) -> Option<Failure> {
    let gpu = api.gpu_work();
    if api.is_gpu_lost() {
        return Some(Failure {
            kind: FailureKind::GpuLost,
            context: gpu.unfinished.and_then(|work| work.context),
        });
    }
    hangs.tick(elapsed, Usage::now(), &pending_work(gpu, contexts))
}

/// Lists the work that can hang. Each kind comes before those that may be waiting for it.
fn pending_work(gpu: GpuWork, contexts: &[Arc<Context>]) -> Vec<Work> {
    let mut pending = Vec::new();
    pending.extend(gpu.unfinished.map(|work| (WorkKind::Submission, work)));
    pending.extend(gpu.unqueued.map(|work| (WorkKind::Flush, work)));

    for context in contexts {
        let of_context = |kind, serial| {
            let context = Some(context.id);
            (kind, PendingWork { serial, context })
        };
        let job = context.activity.oldest_job();
        pending.extend(job.map(|job| of_context(WorkKind::Job, job)));
        let turn = context.activity.current_turn();
        pending.extend(turn.map(|turn| of_context(WorkKind::Call, turn)));
    }
    pending
}

/// Looks after each context once. Returns the time until the next tick.
fn tick(api: &impl Api, contexts: Vec<Arc<Context>>) -> Duration {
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
