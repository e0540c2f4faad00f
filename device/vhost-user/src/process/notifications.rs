//! Carries kicks and interrupts between the transport and whichever device has the queues.
//!
//! The thread that does so also kills a child that misses its deadline, as it is the one thread
//! that never waits for the child.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use despina_gpu::{Gpu, Interrupt};
use parking_lot::Mutex;
use vmm_sys_util::epoll::{ControlOperation, Epoll, EpollEvent, EventSet};
use vmm_sys_util::eventfd::{EFD_CLOEXEC, EFD_NONBLOCK, EventFd};

use super::child::PidFd;

/// A child that takes longer than this over a request is killed. During a reset, a vCPU is waiting.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// How often the deadline is looked at.
const TICK_MILLISECONDS: i32 = 1000;

/// The eventfds of both queues, and the way to the guest's interrupts.
pub(super) struct Notifications {
    /// The device looks at both queues whichever is kicked, so the second is never written.
    pub(super) kicks: [EventFd; 2],
    pub(super) calls: [EventFd; 2],
    /// `Some` between activation and reset.
    interrupt: Mutex<Option<Arc<dyn Interrupt>>>,
    /// When the request that the child is working on must be done.
    deadline: Mutex<Option<Instant>>,
    is_stopped: AtomicBool,
}

impl Notifications {
    pub(super) fn new() -> io::Result<Self> {
        let event = || EventFd::new(EFD_CLOEXEC | EFD_NONBLOCK);
        Ok(Self {
            kicks: [event()?, event()?],
            calls: [event()?, event()?],
            interrupt: Mutex::new(None),
            deadline: Mutex::new(None),
            is_stopped: AtomicBool::new(false),
        })
    }

    /// Says where interrupts go. When this returns, the earlier receiver gets no more.
    pub(super) fn set_interrupt(&self, interrupt: Option<Arc<dyn Interrupt>>) {
        *self.interrupt.lock() = interrupt;
    }

    /// Runs a request to the child. If that takes too long the child is killed, which makes the
    /// request fail.
    pub(super) fn with_deadline<T>(&self, request: impl FnOnce() -> T) -> T {
        *self.deadline.lock() = Some(Instant::now() + REQUEST_TIMEOUT);
        let result = request();
        *self.deadline.lock() = None;
        result
    }

    /// Turns the child's calls into interrupts, until the child has ended.
    pub(super) fn forward_calls(&self, child: &PidFd) {
        let [control, cursor] = &self.calls;
        let files = [control.as_raw_fd(), cursor.as_raw_fd(), child.as_raw_fd()];
        let Ok(poller) = Poller::new(&files) else {
            child.kill();
            return;
        };

        while poller.wait() != Some(child.as_raw_fd()) {
            for (queue, call) in (0..).zip(&self.calls) {
                if call.read().is_ok() {
                    self.queue_used(queue);
                }
            }

            if let Some(deadline) = *self.deadline.lock()
                && deadline < Instant::now()
            {
                child.kill();
            }
        }
    }

    /// Passes the guest's kicks to a device in this process, until [`Notifications::stop`].
    pub(super) fn forward_kicks(&self, gpu: &Gpu) {
        let kick = &self.kicks[0];
        let Ok(poller) = Poller::new(&[kick.as_raw_fd()]) else {
            return;
        };

        loop {
            // The first round may find no kick, as the child may have taken it before it ended.
            let _ = kick.read();
            if self.is_stopped.load(Ordering::Acquire) {
                return;
            }
            gpu.notify();
            while poller.wait().is_none() {}
        }
    }

    pub(super) fn stop(&self) {
        self.is_stopped.store(true, Ordering::Release);
        // This only fails when the count is full, and then the thread is due to wake anyway.
        let _ = self.kicks[0].write(1);
    }
}

impl Interrupt for Notifications {
    fn queue_used(&self, queue: u16) {
        if let Some(interrupt) = &*self.interrupt.lock() {
            interrupt.queue_used(queue);
        }
    }

    fn config_changed(&self) {
        if let Some(interrupt) = &*self.interrupt.lock() {
            interrupt.config_changed();
        }
    }

    fn needs_reset(&self) {
        if let Some(interrupt) = &*self.interrupt.lock() {
            interrupt.needs_reset();
        }
    }
}

/// Waits for any of some files to have something to read.
struct Poller(Epoll);

impl Poller {
    fn new(files: &[RawFd]) -> io::Result<Self> {
        let epoll = Epoll::new()?;
        for &file in files {
            let event = EpollEvent::new(EventSet::IN, file.cast_unsigned().into());
            epoll.ctl(ControlOperation::Add, file, event)?;
        }
        Ok(Self(epoll))
    }

    /// Returns a file that is ready, if any is within a tick.
    fn wait(&self) -> Option<RawFd> {
        let mut ready = [EpollEvent::default()];
        match self.0.wait(TICK_MILLISECONDS, &mut ready) {
            Ok(1) => Some(ready[0].fd()),
            _ => None,
        }
    }
}
