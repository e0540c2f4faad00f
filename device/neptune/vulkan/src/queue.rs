//! The one Vulkan queue, and the callbacks that run as its work finishes.
//!
//! Every submission, ours or a library's, signals the next value of a timeline semaphore. The
//! `gpu-progress` thread waits for those values in turn, and runs the callbacks.

#![expect(unsafe_code, reason = "calls Vulkan")]

use std::collections::VecDeque;
use std::sync::atomic::{self, AtomicU64};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use ash::vk;
use despina_renderer::{ContextId, InFlight, PendingWork};
use parking_lot::Mutex;

use crate::device::{Device, array};
use crate::ordering::{Callback, Marker, Ordering};

/// How often a long wait looks whether the device has been given up. It is also the pause before a
/// wait that has failed for lack of memory is tried again.
const RECHECK_PERIOD: Duration = Duration::from_millis(100);

/// A point in the queue. When it is reached, everything submitted before it has finished.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SyncPoint(u64);

/// Submissions of one context that follow each other.
struct Run {
    context: Option<ContextId>,
    last: SyncPoint,
}

/// The device's one `VkQueue`, on which all work runs in the order of its submission.
pub struct Queue {
    device: &'static Device,
    handle: vk::Queue,
    /// Vulkan lets one thread at a time use a queue.
    lock: Mutex<()>,
    timeline: vk::Semaphore,
    /// The value that the last submission signals.
    last_submitted: AtomicU64,
    /// Whose the submissions are that may not have finished, oldest first.
    runs: Mutex<VecDeque<Run>>,
    pub(crate) ordering: Ordering,
    callbacks: Sender<(SyncPoint, Callback)>,
    callbacks_in_flight: InFlight,
}

impl Queue {
    /// Takes the device's queue, and starts the thread that runs callbacks.
    pub(crate) fn start(device: &'static Device) -> io::Result<&'static Self> {
        let mut kind =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let info = vk::SemaphoreCreateInfo::default().push_next(&mut kind);
        // SAFETY: every library for Vulkan 1.3 enables timeline semaphores.
        let timeline = unsafe { device.raw.create_semaphore(&info, None) };
        let family = device.adapter().queue_family();
        // SAFETY: this is the only family that the library was shown for drawing.
        let handle = unsafe { device.raw.get_device_queue(family, 0) };

        let (callbacks, pending) = mpsc::channel();
        let queue: &Self = Box::leak(Box::new(Self {
            device,
            handle,
            lock: Mutex::new(()),
            timeline: timeline.map_err(io::Error::other)?,
            last_submitted: AtomicU64::new(0),
            runs: Mutex::default(),
            ordering: Ordering::default(),
            callbacks,
            callbacks_in_flight: InFlight::default(),
        }));
        thread::Builder::new()
            .name("gpu-progress".to_owned())
            .spawn(move || queue.run_callbacks(pending))?;
        Ok(queue)
    }

    /// Gives the device up. Nothing more is submitted, and every callback and wait ends. Returns
    /// whether the device was lost already.
    pub fn abandon(&self) -> bool {
        let was_lost = self.device.mark_lost();
        for callback in self.ordering.close() {
            self.on_idle(callback);
        }
        was_lost
    }

    /// Gives the device up because Vulkan has failed, and tells the user the first time.
    pub fn declare_loss(&self, error: vk::Result) {
        if !self.abandon() {
            log::error!(
                "the GPU has been lost, with {error:?}. The kernel's log (dmesg) may say why"
            );
        }
    }

    /// Submits a command buffer of our own, and returns the point at which it has run.
    ///
    /// # Safety
    /// The commands are recorded, and all that they use lives until the returned point is reached.
    pub(crate) unsafe fn submit(
        &self,
        commands: vk::CommandBuffer,
    ) -> Result<SyncPoint, vk::Result> {
        let commands = [vk::CommandBufferSubmitInfo::default().command_buffer(commands)];
        let batch = vk::SubmitInfo2::default().command_buffer_infos(&commands);
        // SAFETY: the caller vouches for the commands.
        let point = unsafe { self.submit_batches(None, &[batch], vk::Fence::null()) };
        point.inspect_err(|&error| self.check(error))
    }

    /// Makes a library's submission, once it is that client's turn.
    ///
    /// # Safety
    /// The arguments are valid for `vkQueueSubmit2`.
    pub(crate) unsafe fn submit_for_client(
        &self,
        batches: &[vk::SubmitInfo2<'_>],
        fence: vk::Fence,
    ) -> Result<(), vk::Result> {
        // SAFETY: the batches are valid.
        let signals = batches
            .iter()
            .flat_map(|batch| unsafe { signals_of(batch) });
        let semaphores = signals.map(|signal| signal.semaphore);
        let origin = self.ordering.wait_for_turn(semaphores);

        // SAFETY: the caller vouches for the arguments.
        let point = unsafe { self.submit_batches(origin.context, batches, fence) };
        // Whatever the failure, the guest's work has not been done, and never will be.
        let point = point.inspect_err(|&error| self.declare_loss(error))?;
        self.ordering
            .note_queued(&origin, |callback| self.send(point, callback));
        Ok(())
    }

    /// Submits batches, with the last one signalling our timeline too.
    ///
    /// # Safety
    /// The arguments are valid for `vkQueueSubmit2`.
    pub(crate) unsafe fn submit_batches(
        &self,
        context: Option<ContextId>,
        batches: &[vk::SubmitInfo2<'_>],
        fence: vk::Fence,
    ) -> Result<SyncPoint, vk::Result> {
        let _guard = self.lock.lock();
        if self.device.is_lost() {
            return Err(vk::Result::ERROR_DEVICE_LOST);
        }
        let point = SyncPoint(self.last_point().0 + 1);

        let mut batches = batches.to_vec();
        let last = batches.pop().unwrap_or_default();
        // SAFETY: the batch is valid.
        let mut signals = unsafe { signals_of(&last) }.to_vec();
        let our_signal = vk::SemaphoreSubmitInfo::default()
            .semaphore(self.timeline)
            .value(point.0)
            .stage_mask(vk::PipelineStageFlags2::ALL_COMMANDS);
        signals.push(our_signal);
        batches.push(last.signal_semaphore_infos(&signals));

        // A driver may do the work within the call, so the work counts as pending from here on.
        self.note_run(context, point);
        // SAFETY: we hold the queue's lock, under which the value only rises. The caller vouches
        // for the rest.
        let submitted = unsafe { self.device.raw.queue_submit2(self.handle, &batches, fence) };
        if submitted.is_err() {
            self.note_run(context, self.last_point());
        }
        submitted?;
        self.last_submitted
            .store(point.0, atomic::Ordering::Release);
        Ok(point)
    }

    fn note_run(&self, context: Option<ContextId>, last: SyncPoint) {
        let mut runs = self.runs.lock();
        match runs.back_mut() {
            Some(run) if run.context == context => run.last = last,
            _ => runs.push_back(Run { context, last }),
        }
    }

    /// Binds sparse memory for a library, which orders that by its own semaphores.
    ///
    /// # Safety
    /// The arguments are valid for `vkQueueBindSparse`.
    pub(crate) unsafe fn bind_sparse(
        &self,
        queue: vk::Queue,
        binds: &[vk::BindSparseInfo<'_>],
        fence: vk::Fence,
    ) -> Result<(), vk::Result> {
        let guard = self.lock.lock();
        if self.device.is_lost() {
            return Err(vk::Result::ERROR_DEVICE_LOST);
        }
        // SAFETY: every queue is used under this lock, and the caller vouches for the rest.
        let bound = unsafe { self.device.raw.queue_bind_sparse(queue, binds, fence) };
        drop(guard);
        bound.inspect_err(|&error| self.declare_loss(error))
    }

    /// Says whether a marker is a hand-over. While one is pending, later work on the client's
    /// shared images waits for it, whoever submits that.
    pub fn set_hand_over(&self, marker: Marker, is_hand_over: bool) {
        self.ordering.set_hand_over(marker, is_hand_over);
    }

    /// Waits until the work before a marker is on the queue, or the device is lost.
    pub fn wait_until_queued(&self, marker: Marker) {
        self.ordering.wait_until_queued(marker);
    }

    /// The oldest work that a library has yet to put on the queue.
    pub fn oldest_unqueued(&self) -> Option<PendingWork> {
        self.ordering.oldest_pending()
    }

    /// The submission that the GPU is working on. Asking also finds out whether the device is lost.
    pub fn oldest_unfinished(&self) -> Option<PendingWork> {
        // SAFETY: the semaphore is this device's, and neither is ever destroyed.
        let finished = unsafe { self.device.raw.get_semaphore_counter_value(self.timeline) };
        let finished = finished.inspect_err(|&error| self.check(error));

        let mut runs = self.runs.lock();
        if let Ok(finished) = finished
            && !self.device.is_lost()
        {
            runs.retain(|run| run.last.0 > finished);
        }
        Some(PendingWork {
            serial: finished.unwrap_or(0),
            context: runs.front()?.context,
        })
    }

    /// Returns the point after the last submission. This never waits.
    pub(crate) fn last_point(&self) -> SyncPoint {
        SyncPoint(self.last_submitted.load(atomic::Ordering::Acquire))
    }

    /// Waits until the point is reached. Running out of time is `Err(vk::Result::TIMEOUT)`.
    pub(crate) fn wait(&self, point: SyncPoint, timeout: Duration) -> Result<(), vk::Result> {
        if self.device.is_lost() {
            return Err(vk::Result::ERROR_DEVICE_LOST);
        }
        let semaphores = [self.timeline];
        let values = [point.0];
        let info = vk::SemaphoreWaitInfo::default()
            .semaphores(&semaphores)
            .values(&values);
        let nanoseconds = timeout.as_nanos().try_into().unwrap_or(u64::MAX);

        // SAFETY: the semaphore is this device's, and neither is ever destroyed.
        let result = unsafe { self.device.raw.wait_semaphores(&info, nanoseconds) };
        result.inspect_err(|&error| self.check(error))
    }

    /// Acts on the failure of one of our own calls. A lack of time or memory leaves the device as
    /// it was.
    fn check(&self, error: vk::Result) {
        if error != vk::Result::TIMEOUT && !is_out_of_memory(error) {
            self.declare_loss(error);
        }
    }

    /// Runs `callback` once all that is on the queue has finished, or the device is lost.
    ///
    /// Callbacks run in order, all on one thread, so they must not block.
    pub fn on_idle(&self, callback: impl FnOnce() + Send + 'static) {
        self.send(self.last_point(), self.track(callback));
    }

    /// Keeps `value` for the sake of the work that is on the queue: until that has finished, or for
    /// good if the device is lost.
    pub(crate) fn keep_until_idle(&self, value: impl Send + 'static) {
        let device = self.device;
        self.on_idle(move || {
            if device.is_lost() {
                mem::forget(value);
            }
        });
    }

    /// Makes [`Self::wait_for_callbacks`] wait for this one.
    pub(crate) fn track(&self, callback: impl FnOnce() + Send + 'static) -> Callback {
        Box::new(self.callbacks_in_flight.track(callback))
    }

    fn send(&self, point: SyncPoint, callback: Callback) {
        self.callbacks
            .send((point, callback))
            .expect("the progress thread lives as long as the queue");
    }

    /// Returns whether every callback has run by the deadline.
    pub fn wait_for_callbacks(&self, deadline: Instant) -> bool {
        self.callbacks_in_flight.wait_for_all(deadline)
    }

    /// The body of the `gpu-progress` thread.
    fn run_callbacks(&self, callbacks: Receiver<(SyncPoint, Callback)>) {
        for (point, callback) in callbacks {
            while let Err(error) = self.wait(point, RECHECK_PERIOD)
                && !self.device.is_lost()
            {
                if is_out_of_memory(error) {
                    thread::sleep(RECHECK_PERIOD);
                }
            }
            callback();
        }
    }
}

/// # Safety
/// The batch is valid.
unsafe fn signals_of<'a>(batch: &vk::SubmitInfo2<'a>) -> &'a [vk::SemaphoreSubmitInfo<'a>] {
    // SAFETY: a valid batch has as many signals as it says.
    unsafe {
        array(
            batch.p_signal_semaphore_infos,
            batch.signal_semaphore_info_count,
        )
    }
}

fn is_out_of_memory(error: vk::Result) -> bool {
    matches!(
        error,
        vk::Result::ERROR_OUT_OF_HOST_MEMORY | vk::Result::ERROR_OUT_OF_DEVICE_MEMORY
    )
}
