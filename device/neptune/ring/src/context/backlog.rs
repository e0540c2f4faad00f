//! The submissions from the control queue that may have to wait, and so are left to a thread of
//! their own.

use std::collections::VecDeque;
use std::mem;
use std::time::{Duration, Instant};

use despina_renderer::{Completion, Timeline};
use parking_lot::Mutex;

/// Windows resets its GPU when a request takes two seconds.
const DEADLINE: Duration = Duration::from_millis(1500);
/// The most words of commands that may wait.
const MAX_WORDS: usize = 8 << 20;

/// What is left of one `VIRTIO_GPU_CMD_SUBMIT_3D`.
pub(crate) struct Submission {
    commands: Vec<u32>,
    pub(crate) timeline: Option<Timeline>,
    pub(crate) done: Completion,
    arrived: Instant,
}

impl Submission {
    pub(crate) fn new(commands: Vec<u32>, timeline: Option<Timeline>, done: Completion) -> Self {
        Self {
            commands,
            timeline,
            done,
            arrived: Instant::now(),
        }
    }
}

/// What the caller of [`Backlog::push`] must see to.
pub(crate) struct Pushed {
    pub(crate) is_too_long: bool,
    /// No thread is draining the backlog, and the caller is now to start one.
    pub(crate) needs_thread: bool,
}

/// One context's waiting submissions.
#[derive(Default)]
pub(crate) struct Backlog(Mutex<State>);

#[derive(Default)]
struct State {
    /// A submission stays here while it runs, so that it can be answered even if its thread is
    /// stuck.
    submissions: VecDeque<Submission>,
    has_thread: bool,
}

impl Backlog {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.lock().submissions.is_empty()
    }

    pub(crate) fn is_overdue(&self, now: Instant) -> bool {
        let state = self.0.lock();
        let oldest = state.submissions.front();
        oldest.is_some_and(|oldest| now.duration_since(oldest.arrived) > DEADLINE)
    }

    pub(crate) fn push(&self, submission: Submission) -> Pushed {
        let mut state = self.0.lock();
        state.submissions.push_back(submission);

        let lengths = state.submissions.iter().map(|each| each.commands.len());
        let pushed = Pushed {
            is_too_long: lengths.sum::<usize>() > MAX_WORDS,
            needs_thread: !state.has_thread,
        };
        state.has_thread = true;
        pushed
    }

    /// Takes the commands of the oldest submission. If there is none, the calling thread must end.
    pub(crate) fn start_next(&self) -> Option<Vec<u32>> {
        let mut state = self.0.lock();
        let Some(oldest) = state.submissions.front_mut() else {
            state.has_thread = false;
            return None;
        };
        Some(mem::take(&mut oldest.commands))
    }

    /// Removes the submission whose commands have run, unless it has been failed meanwhile.
    pub(crate) fn finish(&self) -> Option<Submission> {
        self.0.lock().submissions.pop_front()
    }

    pub(super) fn fail_all(&self) {
        let submissions = mem::take(&mut self.0.lock().submissions);
        for submission in submissions {
            submission.done.fail();
        }
    }
}
