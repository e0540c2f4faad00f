//! Watches one child, from its start until it must be replaced.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use despina_renderer::{ContextId, SharedMemory};
use despina_wire::gpu::PAGE_SIZE;
use rustix::event::{PollFd, PollFlags};

use super::cause::Cause;
use super::connection::Connection;
use super::incoming::take_events;
use super::launcher::Launcher;
use super::process::Process;
use super::waker::Waker;
use crate::channel::{Channel, Packet};
use crate::protocol::{Event, Offer, Request};

/// How often the child is checked. Time is counted in ticks, so that it stands still while this
/// process or the host is stopped.
const TICK: Duration = Duration::from_millis(500);
/// Loading a GPU's driver takes a fraction of a second, but far longer on an emulated host.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// The least room that a child has beyond the guest's memory, for its code and its compilers.
const MIN_MEMORY_MARGIN: u64 = 1 << 30;
/// A child that has lasted this long was of use, even if it showed no frame.
const USEFUL_LIFETIME: Duration = Duration::from_secs(10);

/// A child that is ready. Dropping this ends it.
pub(super) struct Session {
    pub(super) connection: Arc<Connection>,
    pub(super) offer: Offer,
    process: Process,
    channel: Arc<Channel>,
    running_context: Arc<SharedMemory>,
    started: Instant,
    /// For how long a ping has gone unanswered.
    silence: Duration,
}

impl Session {
    /// Starts a child, waits until it is ready, and gives it the connection.
    pub(super) fn start(
        launcher: &Launcher,
        connection: Arc<Connection>,
        waker: &Waker,
    ) -> io::Result<Self> {
        let running_context = Arc::new(SharedMemory::new(PAGE_SIZE)?);
        let start = Packet::new(&Request::Start, Some(running_context.clone()))?;
        let (mut process, channel) = launcher.launch()?;
        // If the child has ended already, it may still have said why.
        let _ = channel.send(&start);
        let offer = await_offer(&mut process, &channel, waker)?;

        let channel = Arc::new(channel);
        connection.connect(channel.clone(), process.pidfd.clone());
        Ok(Self {
            connection,
            offer,
            process,
            channel,
            running_context,
            started: Instant::now(),
            silence: Duration::ZERO,
        })
    }

    pub(super) fn process_id(&self) -> u32 {
        self.process.id()
    }

    pub(super) fn was_of_use(&self) -> bool {
        self.connection.has_given_pixels.load(Ordering::Relaxed)
            || self.started.elapsed() >= USEFUL_LIFETIME
    }

    /// Serves the child until it fails, and says how. Returns `None` if the supervisor is stopping,
    /// or has no more use for this child.
    pub(super) fn watch(&mut self, waker: &Waker) -> Option<String> {
        let mut next_tick = Instant::now() + TICK;
        while !waker.is_stopping() && !self.connection.is_closed() {
            if let Some(cause) = self.connection.take_failure() {
                return Some(self.describe(cause));
            }
            self.exchange(waker, next_tick.saturating_duration_since(Instant::now()));
            if Instant::now() >= next_tick {
                next_tick = Instant::now() + TICK;
                self.ping();
                self.check_memory();
            }
        }
        None
    }

    /// Sends what has queued, waits for something to happen, and takes the child's events.
    fn exchange(&self, waker: &Waker, timeout: Duration) {
        let mut wanted = PollFlags::IN;
        wanted.set(PollFlags::OUT, self.connection.flush());
        let files = [
            PollFd::new(&self.channel, wanted),
            PollFd::new(&self.process.pidfd, PollFlags::IN),
        ];
        let [_, process] = waker.wait(files, timeout);

        take_events(&self.connection);
        // The child's own children may keep its socket open.
        if !process.is_empty() {
            self.connection.fail(Cause::Ended(None));
        }
    }

    fn ping(&mut self) {
        if !self.connection.awaits_pong.swap(true, Ordering::Relaxed) {
            self.silence = Duration::ZERO;
            self.connection.send(&Request::Ping);
            return;
        }
        self.silence += TICK;
        if self.silence >= self.offer.time_limit {
            self.connection.fail(Cause::Silent(self.silence));
        }
    }

    /// The renderer counts what the guest holds. This catches what it cannot count, such as a leak
    /// in a driver.
    fn check_memory(&self) {
        let (Some(limit), Some(resident)) = (self.offer.memory_limit, self.process.resident_size())
        else {
            return;
        };
        let allowed = limit.saturating_add(MIN_MEMORY_MARGIN.max(limit / 4));
        if resident.total <= allowed {
            return;
        }
        // Blobs have limits of their own.
        let blobs = resident.shared.min(self.connection.lent_bytes());
        let size = resident.total.saturating_sub(blobs);
        if size > allowed {
            self.connection.fail(Cause::TooLarge { size, limit });
        }
    }

    fn describe(&mut self, mut cause: Cause) -> String {
        if let Cause::Ended(status) = &mut cause {
            *status = self.process.wait_briefly();
        }
        let word = self.running_context.whole();
        let context = word
            .atomic::<AtomicU32>(0)
            .map(|word| word.load(Ordering::Relaxed));
        cause.describe(context.filter(|&id| id != 0).map(ContextId))
    }
}

/// Waits for the child's first event.
fn await_offer(process: &mut Process, channel: &Channel, waker: &Waker) -> io::Result<Offer> {
    let deadline = Instant::now() + START_TIMEOUT;
    while !waker.is_stopping() && Instant::now() < deadline {
        waker.wait([PollFd::new(channel, PollFlags::IN)], TICK);
        match channel.try_receive() {
            Ok(None) => {}
            Ok(Some((Event::Started(offer), _))) => return offer.map_err(io::Error::other),
            // The kernel reports a request that was never read before it gives the last event.
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => {}
            Ok(Some(_)) | Err(_) => {
                let cause = Cause::Ended(process.wait_briefly());
                return Err(io::Error::other(cause.to_string()));
            }
        }
    }
    Err(io::Error::other(
        "the renderer's process did not start in time",
    ))
}
