//! The one Vulkan queue, and the callbacks that run as its work finishes.
//!
//! The libraries that borrow the device submit to this queue too. Each submission of ours signals
//! the next value of a timeline semaphore, so that value also stands for all their work before it.
//! The `gpu-progress` thread waits for those values in turn, and runs the callbacks.

#![expect(unsafe_code, reason = "calls Vulkan")]

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use ash::vk;
use despina_renderer::{InFlight, guest_warn};
use parking_lot::Mutex;

use crate::device::Device;
use crate::loss::Loss;

/// The pause before a wait that has failed for lack of memory is tried again.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// A point in the queue. When it is reached, everything submitted before it has finished.
///
/// The default is the queue's start, which has always been reached.
#[derive(Clone, Copy, Debug, Default)]
pub struct SyncPoint(u64);

/// Something to do once the GPU has reached a point.
struct CompletionCallback {
    point: SyncPoint,
    run: Box<dyn FnOnce() + Send>,
}

/// The device's one `VkQueue`, on which all work runs in the order of its submission.
pub struct Queue {
    handle: vk::Queue,
    /// Vulkan lets one thread at a time use a queue. Borrowers take this lock from threads of their
    /// own, so they must never be called while it is held.
    lock: Mutex<()>,
    timeline: Arc<Timeline>,
    /// The value that our last submission signals.
    last_submitted: AtomicU64,
    callbacks: Sender<CompletionCallback>,
    callbacks_in_flight: InFlight,
}

impl Queue {
    /// Takes the device's queue, and starts the thread that runs callbacks.
    pub(crate) fn start(device: &Device) -> io::Result<Self> {
        let timeline = Arc::new(Timeline::new(device).map_err(io::Error::other)?);
        let family = device.adapter().queue_family();
        // SAFETY: the device was created with one queue in this family.
        let handle = unsafe { device.raw.get_device_queue(family, 0) };

        let (callbacks, pending) = mpsc::channel();
        let watched = timeline.clone();
        thread::Builder::new()
            .name("gpu-progress".to_owned())
            .spawn(move || run_callbacks(&watched, pending))?;

        Ok(Self {
            handle,
            lock: Mutex::new(()),
            timeline,
            last_submitted: AtomicU64::new(0),
            callbacks,
            callbacks_in_flight: InFlight::default(),
        })
    }

    /// The Vulkan handle. Use it only between [`Self::lock`] and [`Self::unlock`].
    pub fn handle(&self) -> vk::Queue {
        self.handle
    }

    /// Locks the queue for a borrower, which is foreign code and cannot hold a guard.
    pub fn lock(&self) {
        mem::forget(self.lock.lock());
    }

    /// Ends a borrower's use of the queue.
    ///
    /// # Safety
    /// This thread has called [`Self::lock`], and has not unlocked the queue since.
    pub unsafe fn unlock(&self) {
        // SAFETY: the caller's `lock` forgot its guard, so this thread owns the lock.
        unsafe { self.lock.force_unlock() };
    }

    /// Whether the device is lost, which failed submissions and waits find out.
    #[inline]
    pub fn loss(&self) -> &Loss {
        &self.timeline.loss
    }

    /// Submits command buffers, and returns the point at which they have run.
    ///
    /// # Safety
    /// The commands are recorded, and all that they use lives until the returned point is reached.
    pub(crate) unsafe fn submit(
        &self,
        commands: &[vk::CommandBuffer],
    ) -> Result<SyncPoint, vk::Result> {
        let _guard = self.lock.lock();
        let value = self.last_point().0 + 1;

        let values = [value];
        let semaphores = [self.timeline.semaphore];
        let mut signal =
            vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&values);
        let batch = vk::SubmitInfo::default()
            .command_buffers(commands)
            .signal_semaphores(&semaphores)
            .push_next(&mut signal);

        let device = &self.timeline.device;
        // SAFETY: we hold the queue's lock, under which the value only rises. The caller vouches
        // for the commands.
        let result = unsafe { device.queue_submit(self.handle, &[batch], vk::Fence::null()) };
        self.timeline.check(result)?;

        self.last_submitted.store(value, Ordering::Release);
        Ok(SyncPoint(value))
    }

    /// Returns a point after everything that is on the queue, the borrowers' work included.
    pub fn insert_point(&self) -> SyncPoint {
        // SAFETY: there are no commands.
        if let Ok(point) = unsafe { self.submit(&[]) } {
            return point;
        }

        // No point stands for the work since the last one, so the guest must not take it for done.
        // That work may still be running, and callers free what it uses, so we wait for it here.
        self.loss().declare();
        retry_while_out_of_memory(|| {
            let _guard = self.lock.lock();
            // SAFETY: we hold the queue's lock.
            unsafe { self.timeline.device.queue_wait_idle(self.handle) }
        });
        self.last_point()
    }

    /// Returns the point after our own last submission. This never waits.
    pub fn last_point(&self) -> SyncPoint {
        SyncPoint(self.last_submitted.load(Ordering::Acquire))
    }

    /// Waits until the point is reached. Running out of time is `Err(vk::Result::TIMEOUT)`.
    pub fn wait(&self, point: SyncPoint, timeout: Duration) -> Result<(), vk::Result> {
        self.timeline.wait(point, timeout)
    }

    /// Runs `callback` once the point is reached, or the device is lost.
    ///
    /// Callbacks run in the order of these calls, all on one thread, so they must not block.
    pub fn on_completion(&self, point: SyncPoint, callback: impl FnOnce() + Send + 'static) {
        let run = Box::new(self.callbacks_in_flight.track(callback));
        self.callbacks
            .send(CompletionCallback { point, run })
            .expect("the progress thread lives as long as the queue");
    }

    /// Keeps `value` until the point is reached, for the sake of the work that uses it.
    pub fn keep_until(&self, point: SyncPoint, value: impl Send + 'static) {
        self.on_completion(point, move || drop(value));
    }

    /// Returns whether every callback has run by the deadline.
    pub fn wait_for_callbacks(&self, deadline: Instant) -> bool {
        self.callbacks_in_flight.wait_for_all(deadline)
    }
}

/// The timeline semaphore that counts our submissions as they finish.
struct Timeline {
    device: ash::Device,
    semaphore: vk::Semaphore,
    loss: Loss,
}

impl Timeline {
    fn new(device: &Device) -> Result<Self, vk::Result> {
        let mut kind =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let info = vk::SemaphoreCreateInfo::default().push_next(&mut kind);
        // SAFETY: timeline semaphores are a part of Vulkan 1.2, and are enabled.
        let semaphore = unsafe { device.raw.create_semaphore(&info, None) }?;
        Ok(Self {
            device: device.raw.clone(),
            semaphore,
            loss: Loss::default(),
        })
    }

    fn wait(&self, point: SyncPoint, timeout: Duration) -> Result<(), vk::Result> {
        let semaphores = [self.semaphore];
        let values = [point.0];
        let info = vk::SemaphoreWaitInfo::default()
            .semaphores(&semaphores)
            .values(&values);
        let nanoseconds = timeout.as_nanos().try_into().unwrap_or(u64::MAX);

        // SAFETY: the semaphore is this device's, and neither is ever destroyed.
        let result = unsafe { self.device.wait_semaphores(&info, nanoseconds) };
        self.check(result)
    }

    /// Passes on the result of a submission or a wait, after acting on its failure.
    fn check(&self, result: Result<(), vk::Result>) -> Result<(), vk::Result> {
        match result {
            Ok(()) | Err(vk::Result::TIMEOUT) => {}
            Err(error) if is_out_of_memory(error) => guest_warn!("the GPU's queue fails: {error}"),
            Err(_) => self.loss.declare(),
        }
        result
    }
}

/// The body of the `gpu-progress` thread.
fn run_callbacks(timeline: &Timeline, callbacks: Receiver<CompletionCallback>) {
    for CompletionCallback { point, run } in callbacks {
        retry_while_out_of_memory(|| timeline.wait(point, Duration::MAX));
        run();
    }
}

/// A wait that fails for lack of memory says nothing of the work, so it is repeated. Any other
/// failure is a loss, which ends all work.
fn retry_while_out_of_memory(wait: impl Fn() -> Result<(), vk::Result>) {
    while wait().is_err_and(is_out_of_memory) {
        thread::sleep(RETRY_INTERVAL);
    }
}

fn is_out_of_memory(error: vk::Result) -> bool {
    matches!(
        error,
        vk::Result::ERROR_OUT_OF_HOST_MEMORY | vk::Result::ERROR_OUT_OF_DEVICE_MEMORY
    )
}
