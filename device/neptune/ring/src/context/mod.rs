//! The state of one guest process's connection that any thread may use.
//!
//! Each part that the device's control thread or the watchdog uses has a lock of its own, which is
//! never held for long. The context's objects are not here: the API's executor has
//! those, behind the execution lock.

mod activity;
mod backlog;
mod capture;
mod changes;
mod events;
mod resources;
mod rings;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use despina_renderer::{BlobId, Budget, ContextId, Exhausted, Image, Monitor, guest_warn};
use despina_wire::neptune::Command;
use parking_lot::Mutex;

use self::activity::Activity;
use self::backlog::Backlog;
pub(crate) use self::backlog::Submission;
pub use self::capture::Capture;
use self::changes::ChangeSignal;
pub(crate) use self::events::is_event_timeline;
pub use self::events::{EventTrigger, Events};
pub use self::resources::Resources;
use self::rings::Rings;
use crate::error::FatalError;
use crate::options::Options;
use crate::replies::ReplyStream;
use crate::ring::Ring;
use crate::trace::is_tracing;

/// How long a ring that has commands may take to notice that the GPU is lost.
const GPU_LOSS_TIMEOUT: Duration = Duration::from_secs(2);
/// A head that moves within a batch is not announced, so a waiting thread also looks this often.
const RECHECK_PERIOD: Duration = Duration::from_millis(20);

/// Whoever looks after the transport, once there is someone.
pub(crate) type MonitorSlot = Arc<OnceLock<Arc<dyn Monitor>>>;

/// One guest process's connection to the renderer.
pub struct Context {
    /// The id that the guest's kernel driver chose.
    pub id: ContextId,
    /// The options of the context's transport.
    pub options: Arc<Options>,
    /// The context's share of the guest's graphics memory.
    pub memory_budget: Arc<Budget>,
    /// The virtio-gpu resources that its commands may name.
    pub resources: Resources,
    /// Its events, and the virtio-gpu fences that wait for them.
    pub events: Arc<Events>,
    /// Its recording, if the user has asked for one.
    pub capture: Option<Capture>,
    pub(crate) rings: Rings,
    pub(crate) backlog: Backlog,
    /// Only the backlog's thread locks this. It is here because it outlasts that thread.
    pub(crate) control_queue_replies: Mutex<ReplyStream>,
    pub(crate) changes: ChangeSignal,
    pub(crate) activity: Activity,
    monitor: Option<Arc<dyn Monitor>>,
    has_ended: AtomicBool,
    gpu_loss: Mutex<GpuLossState>,
}

#[derive(Default)]
struct GpuLossState {
    is_acknowledged: bool,
    /// Since when a ring has had commands to run on the lost GPU, without acknowledging the loss.
    stuck_since: Option<Instant>,
}

impl Context {
    pub(crate) fn new(
        id: ContextId,
        options: Arc<Options>,
        memory_budget: Arc<Budget>,
        monitor: &MonitorSlot,
    ) -> Self {
        Self {
            id,
            capture: Capture::if_enabled(id, &options),
            control_queue_replies: Mutex::new(ReplyStream::new(options.wire_version)),
            options,
            memory_budget,
            resources: Resources::default(),
            events: Arc::default(),
            rings: Rings::default(),
            backlog: Backlog::default(),
            changes: ChangeSignal::default(),
            activity: Activity::default(),
            monitor: monitor.get().cloned(),
            has_ended: AtomicBool::new(false),
            gpu_loss: Mutex::default(),
        }
    }

    /// Whether the context has been destroyed, or has failed.
    #[inline]
    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::Acquire)
    }

    #[inline]
    pub(crate) fn check_alive(&self) -> Result<(), FatalError> {
        if self.has_ended() {
            Err(FatalError::Ended)
        } else {
            Ok(())
        }
    }

    /// Whether a [`Job`](crate::Job) would let any other ring get on.
    pub fn has_several_rings(&self) -> bool {
        self.rings.count() > 1
    }

    /// Keeps an image until the guest creates the blob that has this id.
    pub fn offer_export(&self, blob: BlobId, image: Arc<Image>) -> Result<(), Exhausted> {
        self.resources.offer_export(blob, image.clone())?;
        if let Some(monitor) = &self.monitor {
            monitor.note_export(self.id, blob, &image);
        }
        Ok(())
    }

    /// Called at the start of a batch, with the execution lock held.
    #[inline]
    pub(crate) fn note_running(&self) {
        self.activity.note_turn();
        if let Some(monitor) = &self.monitor {
            monitor.note_running(self.id);
        }
    }

    /// Ends the context, and logs why.
    pub(crate) fn fail(&self, error: &FatalError) {
        if !self.has_ended() {
            guest_warn!("Neptune context {} has stopped: {error}", self.id);
        }
        self.end();
    }

    /// Tells the guest, stops every thread and wait, and answers every request that is pending.
    pub(crate) fn end(&self) {
        self.has_ended.store(true, Ordering::SeqCst);
        self.rings.mark_all_fatal();
        self.changes.announce();
        self.backlog.fail_all();
        self.events.close();
        self.resources.clear();
    }

    pub(crate) fn remove_ring(&self, ring: &Arc<Ring>) {
        if self.rings.remove(ring) {
            self.changes.announce();
        }
    }

    /// Waits for as long as it takes, unless the context ends.
    pub(crate) fn wait_until(&self, is_over: impl Fn() -> bool) -> Result<(), FatalError> {
        loop {
            let seen = self.changes.generation();
            self.check_alive()?;
            if is_over() {
                return Ok(());
            }
            self.changes.wait(seen, RECHECK_PERIOD);
        }
    }

    /// Says that the executor knows that the GPU is lost, and so will not wait for it.
    pub fn acknowledge_gpu_loss(&self) {
        self.gpu_loss.lock().is_acknowledged = true;
    }

    /// Whether a ring seems to be inside a call that will never return, as a library may wait for
    /// ever for work that it failed to submit. Called on each tick once the GPU is lost.
    pub(crate) fn is_stuck_on_lost_gpu(&self, now: Instant) -> bool {
        let has_commands = self.rings.any_has_commands();
        let mut loss = self.gpu_loss.lock();
        if loss.is_acknowledged || !has_commands {
            loss.stuck_since = None;
            return false;
        }
        let since = *loss.stuck_since.get_or_insert(now);
        now.duration_since(since) > GPU_LOSS_TIMEOUT
    }

    /// Whether commands may run without being captured or logged one by one.
    #[inline]
    pub(crate) fn allows_fast_path(&self) -> bool {
        self.capture.is_none() && !is_tracing()
    }

    /// Adds a command that has run to the capture, if there is one.
    #[inline]
    pub fn capture_command(&self, command: Command<'_>) {
        if let Some(capture) = &self.capture {
            capture.record_command(command);
        }
    }

    #[inline]
    pub(crate) fn flush_capture(&self) {
        if let Some(capture) = &self.capture {
            capture.flush();
        }
    }
}
