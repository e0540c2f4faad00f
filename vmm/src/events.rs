//! What a running machine waits for: its guest's end, signals, and requests from other threads.

#![expect(unsafe_code, reason = "reads and restores signals' actions")]

use std::collections::VecDeque;
use std::ffi::{c_int, c_void};
use std::fmt::Display;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use event_manager::{EventManager, EventOps, EventSet, Events, MutEventSubscriber, SubscriberOps};
use parking_lot::Mutex;
use vmm_sys_util::eventfd::{EFD_CLOEXEC, EFD_NONBLOCK, EventFd};
use vmm_sys_util::signal::register_signal_handler;

/// The last is what closing the terminal sends, unless `nohup` has it ignored.
fn terminating_signals() -> impl Iterator<Item = c_int> {
    // SAFETY: zeros are a valid action, and with no new one the call only writes to it.
    let is_ignored = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    };
    [libc::SIGINT, libc::SIGTERM].into_iter().chain((!is_ignored).then_some(libc::SIGHUP))
}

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
    /// Presses the power button, and forces a stop if that does not work, or when asked again.
    Shutdown,
    /// Stops the guest at once, with its disks flushed.
    Stop,
    /// It also ends a pause, as a shutdown does.
    Reset,
    Pause,
    Resume,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub boots: u64,
    pub is_paused: bool,
    pub has_ended: bool,
}

struct Link {
    requests: Mutex<VecDeque<Request>>,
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
        Ok(Self(Arc::new(Link { requests: Mutex::default(), progress: Mutex::default(), wake })))
    }

    pub fn progress(&self) -> Progress {
        *self.0.progress.lock()
    }

    pub(crate) fn report(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut self.0.progress.lock());
    }

    pub fn send(&self, request: Request) {
        self.0.requests.lock().push_back(request);
        self.wake();
    }

    /// For whoever runs the guest.
    pub fn take_request(&self) -> Option<Request> {
        self.0.requests.lock().pop_front()
    }

    fn wake(&self) {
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

/// Counts those signals.
fn termination() -> io::Result<&'static EventFd> {
    static SIGNALLED: OnceLock<EventFd> = OnceLock::new();
    extern "C" fn note(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
        // Writing to a descriptor is one of the few things that a signal handler may do.
        let _ = SIGNALLED.get().map(|event| event.write(1));
    }
    let event = EventFd::new(EFD_CLOEXEC | EFD_NONBLOCK)?;
    let event = SIGNALLED.get_or_init(|| event);
    for signal in terminating_signals() {
        register_signal_handler(signal, note)?;
    }
    Ok(event)
}

/// Turns signals into requests, and wakes the loop for those that others send.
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
        (0..self.signals.read().unwrap_or(0)).for_each(|_| self.remote.send(Request::Shutdown));
    }
}

/// Waits for requests, of which a terminating signal is one.
pub struct EventLoop {
    manager: EventManager<Sources>,
    remote: Remote,
}

impl EventLoop {
    /// Takes over the terminating signals.
    pub fn new(remote: &Remote) -> io::Result<Self> {
        let mut manager = EventManager::new().map_err(io::Error::other)?;
        manager.add_subscriber(Sources { remote: remote.clone(), signals: termination()? });
        Ok(Self { manager, remote: remote.clone() })
    }

    /// Returns a request or, having waited until something may have changed, none.
    pub fn wait(&mut self, deadline: Option<Instant>) -> io::Result<Option<Request>> {
        let request = self.remote.take_request();
        if request.is_none() {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()).as_millis() + 1);
            let milliseconds = left.map_or(-1, |left| left.try_into().unwrap_or(i32::MAX));
            self.manager.run_with_timeout(milliseconds).map_err(io::Error::other)?;
        }
        Ok(request)
    }
}

impl Drop for EventLoop {
    fn drop(&mut self) {
        for signal in terminating_signals() {
            // SAFETY: the default action runs no code of ours.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
    }
}
