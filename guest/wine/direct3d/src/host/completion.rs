//! Work that waits for the GPU: setting a program's events, and showing its frames.
//!
//! All of the host's devices share one queue, so their work ends in the order in which it was
//! flushed. One timeline and one thread therefore serve the whole process.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use core::ffi::c_void;

use despina_wire::gpu::Timeline;
use despina_wire::neptune::calls::device_context3::Flush1;
use despina_wire::neptune::transport::{ArmFence, ArmFlags, EVENT_TIMELINES};
use despina_wire::neptune::types::ContextType;
use despina_wire::neptune::{EventToken, ObjectId};

use super::bridge::Fence;
use super::{Host, connect};
use crate::system::sync::{Condvar, Mutex};

const TIMELINE: Timeline = Timeline(EVENT_TIMELINES.start);
/// Each is an open file. The host allows more.
const MAX_PENDING: usize = 256;

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(super) struct Completions {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    /// A job has no fence if the host has gone.
    jobs: VecDeque<(Option<Fence>, Job)>,
    last_token: u64,
}

impl Host {
    /// Flushes an immediate context, and runs `job` on another thread once the GPU has finished or
    /// been lost.
    ///
    /// The job must not call this itself.
    pub(crate) fn after_gpu(&'static self, context: ObjectId, job: impl FnOnce() + Send + 'static) {
        let Completions { queue, changed } = &self.completions;
        // The host pairs arms with fences in order, so both are sent under the lock.
        let mut queue = queue.lock();
        changed.wait_while(&mut queue, |queue| queue.jobs.len() >= MAX_PENDING);
        queue.last_token += 1;
        let token = EventToken(queue.last_token);
        self.post(
            ObjectId::NULL,
            &ArmFence {
                token,
                timeline: TIMELINE,
                flags: ArmFlags::AUTO_RELEASE,
            },
        );
        self.send(
            context,
            &Flush1 {
                context_type: ContextType::ALL,
                event: token,
            },
        );
        queue
            .jobs
            .push_back((self.bridge.create_fence(TIMELINE).ok(), Box::new(job)));
        changed.notify_all();
    }
}

pub(super) extern "system" fn run_jobs(_: *mut c_void) -> u32 {
    let Ok(host) = connect() else { return 1 };
    let Completions { queue, changed } = &host.completions;
    loop {
        let mut queue = queue.lock();
        changed.wait_while(&mut queue, |queue| queue.jobs.is_empty());
        let Some((fence, job)) = queue.jobs.pop_front() else {
            return 0;
        };
        changed.notify_all();
        drop(queue);
        if let Some(fence) = fence {
            fence.wait();
        }
        job();
    }
}
