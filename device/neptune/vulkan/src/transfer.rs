//! Moves pixels between images and host memory, and bounds how long that waits for the GPU.
//!
//! The queue is shared, so a transfer can be stuck behind any guest process's long shader. The
//! virtio-gpu device must answer in time all the same.

#![expect(unsafe_code, reason = "submits Vulkan commands")]

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use ash::vk;
use despina_renderer::{Error, SharedBytes};
use parking_lot::Mutex;

use crate::device::Device;
use crate::queue::{Queue, SyncPoint};
use crate::staging::{PooledBytes, StagingPool};

/// Windows resets its GPU when a request takes two seconds.
const TRANSFER_TIMEOUT: Duration = Duration::from_millis(1200);
/// A GPU that is idle copies a frame within this time. Sleeping until its interrupt would take a
/// third longer.
const POLL_DURATION: Duration = Duration::from_micros(400);
/// An upload is waited for only so that the next can have its buffer.
const UPLOAD_REUSE_TIMEOUT: Duration = Duration::from_millis(20);

/// With this much in pending uploads, the next one waits for the GPU.
const MAX_PENDING_UPLOAD_BYTES: usize = 256 << 20;
/// What a small pending upload counts as, since drivers limit the number of allocations too.
const MIN_UPLOAD_COST: usize = 256 << 10;

/// Runs transfers, and keeps what one leaves for the next.
pub(crate) struct Transfers {
    device: &'static Device,
    queue: &'static Queue,
    pool: StagingPool,
    /// The last transfer that ran out of time. Until the GPU gets there, other waits fail at once,
    /// so that their timeouts do not add up.
    overdue: Mutex<Option<SyncPoint>>,
    /// The size of the buffers of uploads that the GPU has yet to run, and that nobody waits for.
    pending_upload_bytes: AtomicUsize,
}

impl Transfers {
    pub(crate) fn new(device: &'static Device, queue: &'static Queue) -> Self {
        Self {
            device,
            queue,
            pool: StagingPool::default(),
            overdue: Mutex::new(None),
            pending_upload_bytes: AtomicUsize::new(0),
        }
    }

    /// Runs a copy into a buffer of `size` bytes, and returns them.
    ///
    /// # Safety
    /// `record` records valid commands within that size, on an image that lives until they have
    /// run.
    pub(crate) unsafe fn download(
        &'static self,
        size: usize,
        record: impl FnOnce(vk::CommandBuffer, vk::Buffer),
    ) -> Result<SharedBytes, Error> {
        self.fail_if_overdue()?;

        // SAFETY: the bytes are kept unread until the copy has run, and the caller vouches for the
        // rest.
        let (bytes, copied) = unsafe { self.start_copy(size, |_| {}, record) }?;
        if let Err(error) = self.wait_or_mark_overdue(copied) {
            self.queue.keep_until(copied, bytes);
            return Err(error);
        }
        Ok(Arc::new(bytes))
    }

    /// Queues a copy from a buffer of `size` bytes, which `fill` writes.
    ///
    /// All later work comes after the copy, so there is no need to wait for it. A busy GPU is no
    /// failure until too many uploads are pending.
    ///
    /// # Safety
    /// As for [`Self::download`].
    pub(crate) unsafe fn upload(
        &'static self,
        size: usize,
        fill: impl FnOnce(&mut [u8]),
        record: impl FnOnce(vk::CommandBuffer, vk::Buffer),
    ) -> Result<(), Error> {
        let pending = self.pending_upload_bytes.load(Ordering::Relaxed);
        if pending >= MAX_PENDING_UPLOAD_BYTES {
            self.fail_if_overdue()?;
            self.wait_or_mark_overdue(self.queue.last_point())?;
        }

        // SAFETY: the bytes are kept until the copy has run, and the caller vouches for the rest.
        let (bytes, copied) = unsafe { self.start_copy(size, fill, record) }?;

        // If earlier uploads are pending, the GPU is busy, and a wait would be wasted.
        if pending == 0 && self.wait(copied, UPLOAD_REUSE_TIMEOUT).is_ok() {
            return Ok(());
        }

        let cost = bytes.capacity().max(MIN_UPLOAD_COST);
        self.pending_upload_bytes.fetch_add(cost, Ordering::Relaxed);
        self.queue.on_completion(copied, move || {
            drop(bytes);
            self.pending_upload_bytes.fetch_sub(cost, Ordering::Relaxed);
        });
        Ok(())
    }

    /// Takes a staging buffer, has `fill` write to it, and submits the copy.
    ///
    /// # Safety
    /// As for [`Self::download`]. The bytes are neither read nor dropped until the returned point
    /// is reached.
    unsafe fn start_copy(
        &'static self,
        size: usize,
        fill: impl FnOnce(&mut [u8]),
        record: impl FnOnce(vk::CommandBuffer, vk::Buffer),
    ) -> Result<(PooledBytes, SyncPoint), Error> {
        let mut buffer = self.pool.take(self.device, size).map_err(gpu_error)?;
        fill(&mut buffer.bytes_mut()[..size]);

        // SAFETY: the caller vouches for the commands, and keeps the buffer.
        let copied = unsafe { buffer.submit_copy(self.queue, record) }.map_err(gpu_error)?;
        Ok((PooledBytes::new(buffer, size, &self.pool), copied))
    }

    /// Polls for a moment, and then sleeps until the point is reached.
    fn wait(&self, point: SyncPoint, timeout: Duration) -> Result<(), vk::Result> {
        // Polling would take a core from an adapter that draws on the CPU.
        if !self.device.adapter().is_cpu() {
            let end_of_polling = Instant::now() + POLL_DURATION;
            while Instant::now() < end_of_polling {
                if self.queue.wait(point, Duration::ZERO) != Err(vk::Result::TIMEOUT) {
                    break;
                }
            }
        }
        self.queue.wait(point, timeout)
    }

    fn wait_or_mark_overdue(&self, point: SyncPoint) -> Result<(), Error> {
        if let Err(error) = self.wait(point, TRANSFER_TIMEOUT) {
            *self.overdue.lock() = Some(point);
            return Err(gpu_error(error));
        }
        Ok(())
    }

    fn fail_if_overdue(&self) -> Result<(), Error> {
        let Some(overdue) = *self.overdue.lock() else {
            return Ok(());
        };
        self.queue.wait(overdue, Duration::ZERO).map_err(gpu_error)
    }
}

fn gpu_error(error: vk::Result) -> Error {
    match error {
        vk::Result::TIMEOUT => Error::Timeout,
        _ => Error::Gpu(format!("{error:?}")),
    }
}
