//! Watches over a guest: carries out requests, pauses it while the host's disk is full, and decides
//! when it stops.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, panic, thread};

use crate::events::{BootEnd, EventLoop, Exit, Stopper};
use crate::shutdown::Shutdown;
use crate::vcpu::Vcpus;
use crate::{Board, Error, Hardware, Remote, Request, room};

/// How often a shutdown is looked at.
const POLL: Duration = Duration::from_secs(1);

pub(crate) struct Supervisor<'a> {
    hardware: &'a Hardware,
    remote: &'a Remote,
    events: EventLoop,
    /// The user's `--timeout`.
    deadline: Option<Instant>,
    shutdown: Option<Shutdown>,
    /// Set once the guest must stop without being asked.
    stop: Option<Exit>,
    is_reset_requested: bool,
    is_pause_requested: bool,
    awaiting_room: Vec<PathBuf>,
}

impl<'a> Supervisor<'a> {
    pub(crate) fn new(
        hardware: &'a Hardware,
        remote: &'a Remote,
        timeout: Option<Duration>,
    ) -> Result<Self, Error> {
        hardware.room.report_to(remote);
        Ok(Self {
            hardware,
            remote,
            events: EventLoop::new(remote)?,
            deadline: timeout.map(|timeout| Instant::now() + timeout),
            shutdown: None,
            stop: None,
            is_reset_requested: false,
            is_pause_requested: false,
            awaiting_room: Vec::new(),
        })
    }

    /// Runs one boot until it ends.
    pub(crate) fn supervise(
        &mut self,
        board: &Board,
        vcpus: &mut Vcpus,
        stopper: &Stopper,
    ) -> Result<BootEnd, Error> {
        self.take_requests();
        if self.shutdown.is_some() {
            // The guest has not started, so it has nothing to shut down.
            self.stop.get_or_insert(Exit::Forced);
        }
        loop {
            self.follow_room("the guest is paused, and will go on by itself when there is");
            self.follow_shutdown(board);
            if let Some(exit) = &self.stop {
                stopper.stop(exit.clone());
            } else if self.is_reset_requested {
                stopper.stop(BootEnd::Restart);
            }
            if let Some(end) = stopper.end() {
                return Ok(end.clone());
            }
            self.set_paused(vcpus)?;
            self.publish_progress();
            self.remote.acknowledge();

            self.sleep()?;
            self.take_requests();
            // A CPU cannot wait for room itself, so its write is repeated from here.
            if let Some(uefi) = self
                .hardware
                .uefi
                .as_ref()
                .filter(|_| self.hardware.room.is_lacking())
            {
                uefi.variables.retry();
            }
        }
    }

    /// Runs what follows a boot on another thread. It can wait for room, and the user must be able
    /// to end that.
    pub(crate) fn attend<T: Send>(&mut self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        let remote = self.remote;
        let is_done = AtomicBool::new(false);
        thread::scope(|scope| {
            let worker = thread::Builder::new()
                .name("flush".to_owned())
                .spawn_scoped(scope, || {
                    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(work));
                    is_done.store(true, Ordering::SeqCst);
                    remote.wake();
                    outcome
                })?;
            let waited = self
                .wait_until(&is_done)
                .inspect_err(|_| self.hardware.room.give_up());
            let outcome = worker
                .join()
                .flatten()
                .unwrap_or_else(|cause| panic::resume_unwind(cause));
            waited.map(|()| outcome)
        })
    }

    fn wait_until(&mut self, is_done: &AtomicBool) -> io::Result<()> {
        while !is_done.load(Ordering::SeqCst) {
            self.take_requests();
            if self.stop.is_some() {
                self.hardware.room.give_up();
                return Ok(());
            }
            self.follow_room("Despina waits, to save what the guest wrote, until there is");
            self.publish_progress();
            if !self.awaiting_room.is_empty() {
                // The next boot may be a long time coming, and nobody should be left without an
                // answer.
                self.remote.acknowledge();
                self.remind("what the guest wrote is not saved yet, for lack of room");
            }
            self.sleep()?;
        }
        Ok(())
    }

    /// How the run ends after such a boot, or `None` if another boot follows.
    pub(crate) fn exit_after(&mut self, end: BootEnd) -> Option<Exit> {
        let was_reset = std::mem::take(&mut self.is_reset_requested);
        match end {
            BootEnd::Exit(exit) => Some(exit),
            BootEnd::Restart if self.stop.is_some() => self.stop.clone(),
            BootEnd::Restart if self.shutdown.is_none() => None,
            BootEnd::Restart if was_reset => Some(Exit::Forced),
            // It has finished with its disks, as before powering off. Another boot could be cut
            // short by a logout.
            BootEnd::Restart => {
                log::warn!(
                    "the guest restarted after its power button was pressed, and is left off"
                );
                Some(Exit::PoweredOff)
            }
        }
    }

    fn take_requests(&mut self) {
        let now = Instant::now();
        while let Some(request) = self.events.take_request() {
            self.is_pause_requested = request == Request::Pause;
            match request {
                Request::Pause | Request::Resume => {}
                Request::Shutdown | Request::Interrupt | Request::Close => {
                    let shutdown = self.shutdown.get_or_insert_with(|| Shutdown::new(now));
                    if shutdown.is_forced_by(request, now) {
                        self.stop.get_or_insert(Exit::Forced);
                    }
                }
                Request::Stop => {
                    self.stop.get_or_insert(Exit::Forced);
                }
                Request::Reset => {
                    self.is_reset_requested = true;
                    self.shutdown = None;
                }
            }
        }
        if self.deadline.is_some_and(|deadline| now >= deadline) {
            self.stop.get_or_insert(Exit::TimedOut);
        }
    }

    fn follow_room(&mut self, consequence: &str) {
        let files = self.hardware.room.awaited_by();
        if self.awaiting_room.is_empty() && !files.is_empty() {
            log::warn!(
                "the host's disk is full, with no room for {}: {consequence}",
                room::list(&files)
            );
        } else if !self.awaiting_room.is_empty() && files.is_empty() {
            log::info!("the host's disk has room again");
        }
        self.awaiting_room = files;
    }

    fn follow_shutdown(&mut self, board: &Board) {
        let now = Instant::now();
        let is_paused = self.is_paused();
        let has_written = self.hardware.has_written();
        let Some(shutdown) = self.shutdown.as_mut().filter(|_| self.stop.is_none()) else {
            return;
        };
        let Some(button) = &board.power_button else {
            if has_written {
                self.remind("this guest has no power button, so shut it down from inside");
            } else {
                self.stop = Some(Exit::Forced);
            }
            return;
        };

        let had_pressed = shutdown.has_pressed();
        if had_pressed && !button.lock().is_pending() {
            shutdown.note_that_guest_has_noticed();
        }
        if is_paused {
            shutdown.note_pause_until(now);
        }
        if shutdown.is_overdue(has_written, now) {
            self.stop = Some(Exit::Forced);
            return;
        }
        if shutdown.take_due_press(now) {
            button.lock().press();
        }
        if !self.awaiting_room.is_empty() {
            self.remind("the power button is pressed, but the guest cannot shut down until the host's disk has room");
        } else if had_pressed {
            self.remind("the power button was pressed, and the guest has not powered off yet");
        } else {
            self.remind("the power button is pressed, and the guest is given time to shut down");
        }
    }

    /// During a shutdown, says now and then why it goes on, and how to end it.
    fn remind(&mut self, situation: &str) {
        if let Some(shutdown) = &mut self.shutdown
            && shutdown.take_due_reminder(Instant::now())
        {
            log::warn!("{situation}. {}", shutdown.how_to_force());
        }
    }

    fn is_paused(&self) -> bool {
        self.is_pause_requested || !self.awaiting_room.is_empty()
    }

    fn set_paused(&self, vcpus: &mut Vcpus) -> Result<(), Error> {
        if let Some(speaker) = &self.hardware.speaker {
            speaker.is_paused.store(self.is_paused(), Ordering::Relaxed);
        }
        if self.is_paused() {
            vcpus.pause()
        } else {
            vcpus.resume()
        }
    }

    fn publish_progress(&self) {
        self.remote.report(|progress| {
            progress.is_paused = self.is_paused();
            progress.is_shutting_down = self.shutdown.is_some();
            progress.awaiting_room.clone_from(&self.awaiting_room);
        });
    }

    fn sleep(&mut self) -> io::Result<()> {
        let interval = if self.awaiting_room.is_empty() {
            self.shutdown.as_ref().map(|_| POLL)
        } else {
            Some(room::RETRY_INTERVAL)
        };
        let next_look = interval.map(|interval| Instant::now() + interval);
        self.events
            .sleep(next_look.into_iter().chain(self.deadline).min())
    }
}
