//! The main thread's wait for signals, and for requests from other threads.

use std::io;
use std::time::Instant;

use event_manager::{EventManager, EventOps, EventSet, Events, MutEventSubscriber, SubscriberOps};
use vmm_sys_util::eventfd::EventFd;

use crate::{MachineHandle, Request, Signals};

/// The timeout with which epoll waits for ever.
const NO_TIMEOUT: i32 = -1;

/// The two events that wake the loop.
struct WakeEvents {
    handle: MachineHandle,
    signal_event: &'static EventFd,
}

impl MutEventSubscriber for WakeEvents {
    fn init(&mut self, operations: &mut EventOps) {
        for event in [self.handle.wake_event(), self.signal_event] {
            if let Err(error) = operations.add(Events::new(event, EventSet::IN)) {
                log::error!("cannot wait for events: {error}");
            }
        }
    }

    fn process(&mut self, _: Events, _: &mut EventOps) {
        // Reading clears an event. One that has not been written fails to read, harmlessly.
        let _ = self.handle.wake_event().read();
        let _ = self.signal_event.read();
    }
}

/// Waits for requests. A terminating signal counts as one.
pub struct EventLoop {
    manager: EventManager<WakeEvents>,
    handle: MachineHandle,
    signals: Signals,
}

impl EventLoop {
    /// Takes over the terminating signals, until the loop is dropped.
    pub fn new(handle: &MachineHandle) -> io::Result<Self> {
        let signals = Signals::catch()?;
        let mut manager = EventManager::new().map_err(io::Error::other)?;
        manager.add_subscriber(WakeEvents {
            handle: handle.clone(),
            signal_event: signals.event(),
        });
        Ok(Self {
            manager,
            handle: handle.clone(),
            signals,
        })
    }

    /// Returns a request if one is waiting. Otherwise it sleeps until something may have changed,
    /// and returns `None`.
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
            .or_else(|| self.handle.take_request())
    }

    /// Returns at the deadline, or when something may have changed since it last returned.
    pub(crate) fn sleep(&mut self, deadline: Option<Instant>) -> io::Result<()> {
        let milliseconds = match deadline {
            Some(deadline) => {
                let left = deadline.saturating_duration_since(Instant::now());
                // Rounding down would wake us just before the deadline.
                i32::try_from(left.as_millis() + 1).unwrap_or(i32::MAX)
            }
            None => NO_TIMEOUT,
        };
        self.manager
            .run_with_timeout(milliseconds)
            .map_err(io::Error::other)?;
        Ok(())
    }
}
