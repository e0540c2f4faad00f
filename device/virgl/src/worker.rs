//! The one thread that calls virglrenderer, and the queue of jobs that it runs in order.
//!
//! Posting a job never blocks, as the device's control thread must not wait for a renderer.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::time::{Duration, Instant};
use std::{io, thread};

use despina_renderer::{Capset, CapsetId, Completion, Error, guest_warn};

use crate::error::LoadError;
use crate::virglrenderer::Instance;

/// Only a library that is stuck falls this far behind.
const MAX_JOBS: usize = 1 << 16;
/// How often the library is polled while a fence is pending. It reports none unless it is asked.
const POLL_PERIOD: Duration = Duration::from_micros(500);

type Work = Box<dyn FnOnce(&mut Instance, Option<Completion>) + Send>;

struct Job {
    /// The request to answer. It is outside the closure so that a refused job can fail it.
    done: Option<Completion>,
    work: Work,
}

/// A handle to the thread, which ends when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Worker {
    jobs: SyncSender<Job>,
}

impl Worker {
    /// Starts the thread, and the library on it. Returns the contents of those capsets too.
    pub(crate) fn start(ids: Vec<CapsetId>) -> Result<(Self, Vec<Capset>), LoadError> {
        let (job_sender, job_receiver) = mpsc::sync_channel(MAX_JOBS);
        let (result_sender, result_receiver) = mpsc::channel();

        // The sends cannot fail, as this function waits for the result.
        let body = move || match Instance::start(&ids) {
            Ok(instance) => {
                let capsets = ids.iter().map(|&id| instance.capset(id)).collect();
                let _ = result_sender.send(Ok(capsets));
                run_jobs(instance, &job_receiver);
            }
            Err(error) => {
                let _ = result_sender.send(Err(error));
            }
        };
        thread::Builder::new()
            .name("virgl".to_owned())
            .spawn(body)?;

        let capsets = result_receiver.recv().map_err(io::Error::other)??;
        Ok((Self { jobs: job_sender }, capsets))
    }

    /// Queues work that gets a request to answer. The request fails if the queue refuses the work.
    pub(crate) fn post_request(
        &self,
        done: Option<Completion>,
        work: impl FnOnce(&mut Instance, Option<Completion>) + Send + 'static,
    ) {
        let job = Job {
            done,
            work: Box::new(work),
        };
        let Err(error) = self.jobs.try_send(job) else {
            return;
        };

        guest_warn!("virglrenderer is too far behind, and a request to it is refused");
        let (TrySendError::Full(job) | TrySendError::Disconnected(job)) = error;
        fail(job.done);
    }

    /// Queues work that cannot fail.
    pub(crate) fn post(&self, work: impl FnOnce(&mut Instance) + Send + 'static) {
        self.post_request(None, |instance, _| work(instance));
    }

    /// Queues work whose result answers `done`. A failure is logged as one to do `what`.
    pub(crate) fn post_fallible(
        &self,
        what: &'static str,
        done: Option<Completion>,
        work: impl FnOnce(&mut Instance) -> Result<(), Error> + Send + 'static,
    ) {
        self.post_request(done, move |instance, done| {
            if let Err(error) = work(instance) {
                guest_warn!("virglrenderer cannot {what}: {error}");
                fail(done);
            }
        });
    }

    /// Queues work, and waits for its result for at most `timeout`.
    pub(crate) fn call<T: Send + 'static>(
        &self,
        timeout: Duration,
        work: impl FnOnce(&mut Instance) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let (sender, receiver) = mpsc::channel();
        let deadline = Instant::now() + timeout;
        self.post(move |instance| {
            // Work that nobody waits for any more would only make the next job late too.
            if Instant::now() < deadline {
                let _ = sender.send(work(instance));
            }
        });
        receiver.recv_timeout(timeout).map_err(|_| Error::Timeout)
    }
}

/// Answers a request, if there is one, with an error.
pub(crate) fn fail(done: Option<Completion>) {
    if let Some(done) = done {
        done.fail();
    }
}

fn run_jobs(mut instance: Instance, jobs: &Receiver<Job>) {
    loop {
        instance.retire_fences();
        let timeout = if instance.has_pending_fences() {
            POLL_PERIOD
        } else {
            Duration::MAX
        };

        match jobs.recv_timeout(timeout) {
            Ok(Job { done, work }) => work(&mut instance, done),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}
