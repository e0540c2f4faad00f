//! Carries kicks and interrupts between the transport and whichever device has the queues, and
//! keeps the child's time.

use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, iter};

use despina_gpu::{Gpu, Interrupt};
use parking_lot::Mutex;
use vmm_sys_util::epoll::{ControlOperation, Epoll, EpollEvent, EventSet};
use vmm_sys_util::eventfd::{EFD_CLOEXEC, EFD_NONBLOCK, EventFd};

use super::remote::Handle;

/// A child that takes longer over a request is ended. A CPU of the guest may be waiting.
const PATIENCE: Duration = Duration::from_secs(20);
const TICK_MILLISECONDS: i32 = 1000;

pub(super) struct Relay {
    /// The device looks at both queues whichever is kicked, so the second is never written.
    pub(super) kicks: [EventFd; 2],
    pub(super) calls: [EventFd; 2],
    interrupt: Mutex<Option<Arc<dyn Interrupt>>>,
    deadline: Mutex<Option<Instant>>,
    is_stopped: AtomicBool,
}

/// Waits for some files to have something to read.
struct Watch(Epoll);

impl Watch {
    fn new(files: impl Iterator<Item = i32>) -> io::Result<Self> {
        let epoll = Epoll::new()?;
        for (index, file) in (0..).zip(files) {
            epoll.ctl(
                ControlOperation::Add,
                file,
                EpollEvent::new(EventSet::IN, index),
            )?;
        }
        Ok(Self(epoll))
    }

    /// Which is ready, if any is within a tick.
    fn next(&self) -> Option<u64> {
        let mut ready = [EpollEvent::default()];
        self.0
            .wait(TICK_MILLISECONDS, &mut ready)
            .is_ok_and(|count| count > 0)
            .then(|| ready[0].data())
    }
}

impl Relay {
    pub(super) fn new() -> io::Result<Self> {
        let event = || EventFd::new(EFD_CLOEXEC | EFD_NONBLOCK);
        let (interrupt, deadline, is_stopped) = Default::default();
        Ok(Self {
            kicks: [event()?, event()?],
            calls: [event()?, event()?],
            interrupt,
            deadline,
            is_stopped,
        })
    }

    /// When this returns, the one before gets no more interrupts.
    pub(super) fn lead_to(&self, interrupt: Option<Arc<dyn Interrupt>>) {
        *self.interrupt.lock() = interrupt;
    }

    /// Has the child ended if `request` takes too long, which makes that fail.
    pub(super) fn in_time<T>(&self, request: impl FnOnce() -> T) -> T {
        *self.deadline.lock() = Some(Instant::now() + PATIENCE);
        let outcome = request();
        *self.deadline.lock() = None;
        outcome
    }

    /// Returns when the child has ended.
    pub(super) fn pass_on_calls(&self, child: &Handle) {
        let files = self
            .calls
            .iter()
            .map(AsRawFd::as_raw_fd)
            .chain([child.0.as_raw_fd()]);
        let Ok(watch) = Watch::new(files) else {
            return child.kill();
        };
        while watch.next() != Some(self.calls.len() as u64) {
            (0..)
                .zip(&self.calls)
                .filter(|(_, call)| call.read().is_ok())
                .for_each(|(queue, _)| self.queue_used(queue));
            if self
                .deadline
                .lock()
                .is_some_and(|deadline| deadline < Instant::now())
            {
                child.kill();
            }
        }
    }

    /// Returns once it is stopped.
    pub(super) fn pass_on_kicks(&self, gpu: &Gpu) {
        let Ok(watch) = Watch::new(iter::once(self.kicks[0].as_raw_fd())) else {
            return;
        };
        loop {
            drop(self.kicks[0].read());
            if self.is_stopped.load(Ordering::Acquire) {
                return;
            }
            gpu.notify();
            while watch.next().is_none() {}
        }
    }

    pub(super) fn stop(&self) {
        self.is_stopped.store(true, Ordering::Release);
        drop(self.kicks[0].write(1));
    }
}

impl Interrupt for Relay {
    fn queue_used(&self, queue: u16) {
        self.interrupt
            .lock()
            .iter()
            .for_each(|interrupt| interrupt.queue_used(queue));
    }

    fn config_changed(&self) {
        self.interrupt
            .lock()
            .iter()
            .for_each(|interrupt| interrupt.config_changed());
    }

    fn needs_reset(&self) {
        self.interrupt
            .lock()
            .iter()
            .for_each(|interrupt| interrupt.needs_reset());
    }
}
