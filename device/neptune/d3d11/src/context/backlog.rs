//! Commands from the control queue that may wait, and so run on a thread of their own, in order.

use std::collections::VecDeque;
use std::mem;
use std::time::{Duration, Instant};

use despina_renderer::{Completion, Timeline};
use parking_lot::Mutex;

use super::Shared;
use super::runner::{Origin, Runner};
use crate::fault::Fatal;
use crate::session::Path;

/// Windows resets its GPU when a request takes two seconds.
const DEADLINE: Duration = Duration::from_millis(1500);
const MAX_WORDS: usize = 8 << 20;

pub(super) struct Job {
    commands: Vec<u32>,
    timeline: Option<Timeline>,
    done: Completion,
    arrived: Instant,
}

impl Job {
    pub(super) fn new(commands: Vec<u32>, timeline: Option<Timeline>, done: Completion) -> Self {
        Self {
            commands,
            timeline,
            done,
            arrived: Instant::now(),
        }
    }
}

#[derive(Default)]
pub(super) struct Backlog(Mutex<State>);

#[derive(Default)]
struct State {
    /// A job stays here while it runs, so that it can be answered even if its thread is stuck.
    jobs: VecDeque<Job>,
    /// The thread has this while it runs.
    path: Path,
    has_thread: bool,
}

impl Backlog {
    pub(super) fn is_idle(&self) -> bool {
        self.0.lock().jobs.is_empty()
    }

    pub(super) fn is_overdue(&self, now: Instant) -> bool {
        self.0
            .lock()
            .jobs
            .front()
            .is_some_and(|job| now.duration_since(job.arrived) > DEADLINE)
    }

    pub(super) fn fail_all(&self) {
        let jobs = mem::take(&mut self.0.lock().jobs);
        jobs.into_iter().for_each(|job| job.done.fail());
    }
}

pub(super) fn defer(shared: Shared, job: Job) {
    let link = shared.link.clone();
    let mut state = link.backlog.0.lock();
    state.jobs.push_back(job);
    let is_too_long = state
        .jobs
        .iter()
        .map(|job| job.commands.len())
        .sum::<usize>()
        > MAX_WORDS;
    let needs_thread = !mem::replace(&mut state.has_thread, true);
    drop(state);
    if is_too_long || link.has_ended() {
        link.fail(&Fatal::Stalled, None);
    } else if needs_thread
        && let Err(error) = link
            .common
            .threads
            .spawn(format!("npt-{}", link.id), move || work(&shared))
    {
        link.fail(&error.into(), None);
    }
}

fn work(shared: &Shared) {
    let link = &shared.link;
    let mut runner = Runner::new(
        shared,
        Origin::ControlQueue,
        mem::take(&mut link.backlog.0.lock().path),
    );
    loop {
        let mut state = link.backlog.0.lock();
        let Some(commands) = state
            .jobs
            .front_mut()
            .map(|job| mem::take(&mut job.commands))
        else {
            (state.path, state.has_thread) = (runner.into_path(), false);
            return;
        };
        drop(state);
        if let Err(fatal) = runner
            .run(&commands, |_| ())
            .and_then(|framing| Ok(framing?))
        {
            link.fail(&fatal, None);
        }
        let finished = link.backlog.0.lock().jobs.pop_front();
        if let Some(Job { timeline, done, .. }) = finished {
            link.events.fence(timeline, done);
        }
    }
}
