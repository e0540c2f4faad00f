//! Requests that wait for the guest.

use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use despina_viewer::GuestConsole;
use despina_vmm::Request;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub(super) const POLL: Duration = Duration::from_millis(20);

pub(super) fn seconds(count: f64) -> Result<Duration> {
    Duration::try_from_secs_f64(count)
        .ok()
        .with_context(|| format!("{count} is not a number of seconds"))
}

pub(super) struct Waiter<'a> {
    pub(super) console: &'a GuestConsole,
    pub(super) client: &'a UnixStream,
}

impl Waiter<'_> {
    /// It gives up when the client does, so that what it waits for is left for the next one.
    pub(super) fn until<T>(
        &self,
        what: &str,
        timeout: Duration,
        mut check: impl FnMut() -> Option<T>,
    ) -> Result<T> {
        let start = Instant::now();
        loop {
            let has_ended = self.console.remote.progress().has_ended;
            let hang_ups = poll(
                &mut [PollFd::new(self.client, PollFlags::HUP)],
                Some(&Timespec::default()),
            );
            ensure!(hang_ups != Ok(1), "the client has gone");
            match check() {
                Some(value) => return Ok(value),
                None if has_ended => bail!("the machine stopped while we waited for {what}"),
                None if start.elapsed() >= timeout => {
                    bail!("waited {} s for {what}", timeout.as_secs_f64())
                }
                None => thread::sleep(POLL),
            }
        }
    }

    /// Returns when the machine has carried the request out.
    pub(super) fn request(&self, request: Request) -> Result<()> {
        let remote = &self.console.remote;
        let ticket = remote.submit(request);
        self.until("the machine", seconds(super::DEFAULT_TIMEOUT)?, || {
            remote.await_acknowledgement(ticket, POLL).then_some(())
        })
    }

    /// Running out of time leaves the guest running, and the shutdown under way.
    pub(super) fn shutdown(&self, request: Request, timeout: Duration) -> Result<()> {
        let remote = &self.console.remote;
        let ticket = remote.submit(request);
        let has_ended = self.until(
            "the guest to power off, and it is still running",
            timeout,
            || {
                let is_taken = remote.await_acknowledgement(ticket, Duration::ZERO);
                let progress = remote.progress();
                let is_called_off = is_taken && !progress.is_shutting_down;
                (progress.has_ended || is_called_off).then_some(progress.has_ended)
            },
        )?;
        ensure!(has_ended, "a reset has called off the shutdown");
        Ok(())
    }

    pub(super) fn still_screen(&self, duration: Duration, timeout: Duration) -> Result<()> {
        let (mut last, mut since) = (None, Instant::now());
        self.until("a still screen", timeout, || {
            let picture = self.console.screen.shown().picture;
            if picture != last {
                since = Instant::now();
            }
            last = picture;
            (last.is_some() && since.elapsed() >= duration).then_some(())
        })
    }
}
