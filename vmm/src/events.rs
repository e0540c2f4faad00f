//! What a running machine waits for: its guest's end, signals, and requests from other threads.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use event_manager::{EventManager, EventOps, EventSet, Events, MutEventSubscriber, SubscriberOps};
use parking_lot::{Condvar, Mutex};
use vmm_sys_util::eventfd::{EFD_CLOEXEC, EFD_NONBLOCK, EventFd};

use crate::Signals;

/// Why a machine stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exit {
    PoweredOff,
    TimedOut,
    /// It was told to, and did not power off by itself.
    Forced,
    Crashed(String),
}

#[derive(Clone)]
pub(crate) enum BootEnd {
    Restart,
    Exit(Exit),
}

impl BootEnd {
    pub(crate) fn crash(cause: impl Display) -> Self {
        Exit::Crashed(cause.to_string()).into()
    }
}

impl From<Exit> for BootEnd {
    fn from(exit: Exit) -> Self {
        Self::Exit(exit)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// Presses the power button, and ends a pause. Repeating it never forces a stop, as programs do
    /// that unasked.
    Shutdown,
    /// Ctrl-C. It is a `Shutdown` at first, and a `Stop` when it is repeated.
    Interrupt,
    /// Closing the window. It is a `Shutdown` at first, and a `Stop` when it is repeated.
    Close,
    /// Stops the guest at once, with its disks flushed.
    Stop,
    /// It also ends a pause, and calls off a shutdown.
    Reset,
    Pause,
    Resume,
}

/// A request's place in the order of all requests to a machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub boots: u64,
    /// On request, or for lack of room.
    pub is_paused: bool,
    pub is_shutting_down: bool,
    /// The files for which the host's disk has no room.
    pub awaiting_room: Vec<PathBuf>,
    pub has_ended: bool,
}

#[derive(Default)]
struct Requests {
    waiting: VecDeque<Request>,
    last_taken: Ticket,
    last_acknowledged: Ticket,
}

struct Link {
    requests: Mutex<Requests>,
    acknowledged: Condvar,
    progress: Mutex<Progress>,
    wake: EventFd,
}

/// Sends requests to a machine, from any thread.
#[derive(Clone)]
pub struct Remote(Arc<Link>);

impl Remote {
    /// Its requests wait for the machine that it is given to.
    pub fn new() -> io::Result<Self> {
        let wake = EventFd::new(EFD_CLOEXEC | EFD_NONBLOCK)?;
        let link = Link {
            requests: Mutex::default(),
            acknowledged: Condvar::new(),
            progress: Mutex::default(),
            wake,
        };
        Ok(Self(Arc::new(link)))
    }

    pub fn progress(&self) -> Progress {
        self.0.progress.lock().clone()
    }

    pub(crate) fn report(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut self.0.progress.lock());
    }

    pub fn send(&self, request: Request) {
        self.submit(request);
    }

    /// As `send`, for a caller that will wait until the request has been carried out.
    pub fn submit(&self, request: Request) -> Ticket {
        let mut requests = self.0.requests.lock();
        requests.waiting.push_back(request);
        self.wake();
        Ticket(requests.last_taken.0 + requests.waiting.len() as u64)
    }

    /// Returns whether the request has been carried out by then. A later one may have undone it
    /// already.
    pub fn await_acknowledgement(&self, ticket: Ticket, timeout: Duration) -> bool {
        let mut requests = self.0.requests.lock();
        self.0.acknowledged.wait_while_for(
            &mut requests,
            |requests| requests.last_acknowledged < ticket,
            timeout,
        );
        requests.last_acknowledged >= ticket
    }

    /// For whoever runs the guest.
    pub fn take_request(&self) -> Option<Request> {
        let mut requests = self.0.requests.lock();
        let request = requests.waiting.pop_front()?;
        requests.last_taken.0 += 1;
        Some(request)
    }

    /// Says that every request that has been taken has been carried out.
    pub(crate) fn acknowledge(&self) {
        let mut requests = self.0.requests.lock();
        requests.last_acknowledged = requests.last_taken;
        self.0.acknowledged.notify_all();
    }

    pub(crate) fn wake(&self) {
        // This only fails when the count is full, and then the loop is due to wake anyway.
        let _ = self.0.wake.write(1);
    }
}

/// Ends one boot, from any thread. The first reason counts.
#[derive(Clone)]
pub(crate) struct Stopper(Arc<OnceLock<BootEnd>>, Remote);

impl Stopper {
    pub(crate) fn new(remote: &Remote) -> Self {
        Self(Arc::default(), remote.clone())
    }

    pub(crate) fn stop(&self, end: impl Into<BootEnd>) {
        if self.0.set(end.into()).is_ok() {
            self.1.wake();
        }
    }

    pub(crate) fn end(&self) -> Option<&BootEnd> {
        self.0.get()
    }
}

/// Wakes the loop for signals, and for other threads.
struct Sources {
    remote: Remote,
    signals: &'static EventFd,
}

impl MutEventSubscriber for Sources {
    fn init(&mut self, operations: &mut EventOps) {
        for source in [&self.remote.0.wake, self.signals] {
            if let Err(error) = operations.add(Events::new(source, EventSet::IN)) {
                log::error!("cannot wait for events: {error}");
            }
        }
    }

    fn process(&mut self, _: Events, _: &mut EventOps) {
        // Whichever of the two has not been written fails to read.
        let _ = self.remote.0.wake.read();
        let _ = self.signals.read();
    }
}

/// Waits for requests, of which a terminating signal is one.
pub struct EventLoop {
    manager: EventManager<Sources>,
    remote: Remote,
    signals: Signals,
}

impl EventLoop {
    /// Takes over the terminating signals, until it is dropped.
    pub fn new(remote: &Remote) -> io::Result<Self> {
        let signals = Signals::catch()?;
        let mut manager = EventManager::new().map_err(io::Error::other)?;
        manager.add_subscriber(Sources {
            remote: remote.clone(),
            signals: signals.arrival,
        });
        Ok(Self {
            manager,
            remote: remote.clone(),
            signals,
        })
    }

    /// Returns a request or, having waited until something may have changed, none.
    pub fn wait(&mut self, deadline: Option<Instant>) -> io::Result<Option<Request>> {
        let request = self.take_request();
        if request.is_none() {
            self.sleep(deadline)?;
        }
        Ok(request)
    }

    pub(crate) fn take_request(&self) -> Option<Request> {
        self.signals
            .take_request()
            .or_else(|| self.remote.take_request())
    }

    /// Returns at the deadline, or when something may have changed since it last returned.
    pub(crate) fn sleep(&mut self, deadline: Option<Instant>) -> io::Result<()> {
        let left = deadline.map(|deadline| {
            deadline
                .saturating_duration_since(Instant::now())
                .as_millis()
                + 1
        });
        let milliseconds = left.map_or(-1, |left| left.try_into().unwrap_or(i32::MAX));
        self.manager
            .run_with_timeout(milliseconds)
            .map_err(io::Error::other)?;
        Ok(())
    }
}
