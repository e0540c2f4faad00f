//! The one thread that calls virglrenderer.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::thread;
use std::time::{Duration, Instant};

use despina_renderer::{Capset, CapsetId, Completion, Error, guest_warn};

use crate::LoadError;
use crate::host::Host;

/// Only a library that is stuck falls this far behind.
const MAX_JOBS: usize = 1 << 16;
/// While a fence is pending. The library only reports them when it is asked.
const POLL_PERIOD: Duration = Duration::from_micros(500);

type Job = (
    Option<Completion>,
    Box<dyn FnOnce(&mut Host, Option<Completion>) + Send>,
);

/// The thread ends with the last clone.
#[derive(Clone)]
pub(crate) struct Worker(SyncSender<Job>);

impl Worker {
    pub(crate) fn start(ids: Vec<CapsetId>) -> Result<(Self, Vec<Capset>), LoadError> {
        let ((sender, jobs), (report, started)) = (mpsc::sync_channel(MAX_JOBS), mpsc::channel());
        thread::Builder::new()
            .name("virgl".to_owned())
            .spawn(move || match Host::start(&ids) {
                Ok(host) => {
                    drop(report.send(Ok(ids.into_iter().map(|id| host.capset(id)).collect())));
                    serve(host, &jobs);
                }
                Err(error) => drop(report.send(Err(error))),
            })?;
        Ok((
            Self(sender),
            started.recv().map_err(std::io::Error::other)??,
        ))
    }

    pub(crate) fn post(&self, job: impl FnOnce(&mut Host) + Send + 'static) {
        self.post_request(None, |host, _| job(host));
    }

    /// The job gets `done`, which fails if the job never runs.
    pub(crate) fn post_request(
        &self,
        done: Option<Completion>,
        job: impl FnOnce(&mut Host, Option<Completion>) + Send + 'static,
    ) {
        if let Err(TrySendError::Full((done, _)) | TrySendError::Disconnected((done, _))) =
            self.0.try_send((done, Box::new(job)))
        {
            guest_warn!("virglrenderer is too far behind, and a request to it is refused");
            done.into_iter().for_each(Completion::fail);
        }
    }

    /// Logs a failure to do `what`, and tells `done` of it.
    pub(crate) fn attempt(
        &self,
        what: &'static str,
        done: Option<Completion>,
        job: impl FnOnce(&mut Host) -> Result<(), Error> + Send + 'static,
    ) {
        self.post_request(done, move |host, done| {
            if let Err(error) = job(host) {
                guest_warn!("virglrenderer cannot {what}: {error}");
                done.into_iter().for_each(Completion::fail);
            }
        });
    }

    pub(crate) fn wait_for<T: Send + 'static>(
        &self,
        limit: Duration,
        job: impl FnOnce(&mut Host) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let ((reply, answer), deadline) = (mpsc::channel(), Instant::now() + limit);
        // A job that nobody waits for any more would only make the next one late too.
        self.post(move |host| drop((Instant::now() < deadline).then(|| reply.send(job(host)))));
        answer.recv_timeout(limit).map_err(|_| Error::Timeout)
    }
}

fn serve(mut host: Host, jobs: &Receiver<Job>) {
    loop {
        match jobs.recv_timeout(if host.poll() {
            POLL_PERIOD
        } else {
            Duration::MAX
        }) {
            Ok((done, job)) => job(&mut host, done),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}
