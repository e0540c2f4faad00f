//! Work that waits for the GPU: setting a program's events, and showing its frames.
//!
//! All of the host's devices share one queue, so their work ends in the order in which it was
//! flushed. One thread that waits for each fence in turn therefore serves the whole process.

use alloc::boxed::Box;
use alloc::collections::VecDeque;

use despina_wire::neptune::EventToken;

use super::bridge::Fence;
use crate::system::sync::{Condvar, Mutex};

/// Each pending fence is an open file. The host allows more.
const MAX_PENDING: usize = 256;

type CompletionCallback = Box<dyn FnOnce() + Send>;

struct Completion {
    /// There is no fence if the host has gone.
    fence: Option<Fence>,
    callback: CompletionCallback,
}

#[derive(Default)]
struct State {
    pending: VecDeque<Completion>,
    last_token: u64,
}

/// Callbacks that wait for their fences, oldest first.
#[derive(Default)]
pub(super) struct CompletionQueue {
    state: Mutex<State>,
    changed: Condvar,
}

impl CompletionQueue {
    /// Waits for room, has `submit` make a fence for a new event token, and queues the callback
    /// behind that fence.
    ///
    /// The host pairs tokens with fences in order, so `submit` runs under the lock.
    pub(super) fn push(
        &self,
        submit: impl FnOnce(EventToken) -> Option<Fence>,
        callback: CompletionCallback,
    ) {
        let mut state = self.state.lock();
        self.changed
            .wait_while(&mut state, |state| state.pending.len() >= MAX_PENDING);

        state.last_token += 1;
        let fence = submit(EventToken(state.last_token));
        state.pending.push_back(Completion { fence, callback });
        self.changed.notify_all();
    }

    /// Runs callbacks until the process exits.
    pub(super) fn run(&self) {
        while let Some(Completion { fence, callback }) = self.pop() {
            if let Some(fence) = fence {
                fence.wait();
            }
            callback();
        }
    }

    /// Waits for the next completion. There is none if the process is exiting.
    fn pop(&self) -> Option<Completion> {
        let mut state = self.state.lock();
        self.changed
            .wait_while(&mut state, |state| state.pending.is_empty());
        let completion = state.pending.pop_front()?;
        self.changed.notify_all();
        Some(completion)
    }
}
