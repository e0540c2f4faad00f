//! Our own small batches of GPU work, and the host-visible buffers through which they move pixels.

#![expect(unsafe_code, reason = "calls Vulkan")]

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use ash::vk;
use despina_renderer::{Error, LentBytes};
use parking_lot::Mutex;

use super::Backend;
use super::queue::{Progress, Queue};

/// Windows resets its GPU when a request takes two seconds.
const TIMEOUT: Duration = Duration::from_millis(1200);
/// A GPU that is idle copies a frame within this. Sleeping until its interrupt would take a third
/// longer.
const TIME_TO_POLL: Duration = Duration::from_micros(400);
/// An upload is waited for only so that the next can have its buffer.
const TIME_TO_REUSE: Duration = Duration::from_millis(20);

const MAX_LATE_BYTES: usize = 256 << 20;
/// What a small buffer counts as, since drivers limit the number of allocations too.
const LEAST_LATE_BYTES: usize = 256 << 10;

/// One for the frame on the screen, one for the next, and one for a frame that a viewer still
/// holds.
const MAX_SPARES: usize = 3;

pub(super) fn gpu_error(error: vk::Result) -> Error {
    if error == vk::Result::TIMEOUT {
        Error::Timeout
    } else {
        Error::Gpu(format!("{error:?}"))
    }
}

/// What one transfer leaves for the next.
#[derive(Default)]
pub(super) struct Transfers {
    /// Smallest first.
    spares: Mutex<Vec<Staging>>,
    /// The last that ran out of time. Until the GPU gets there, other waits fail at once, so that
    /// they do not add up.
    overdue: Mutex<Option<Progress>>,
    /// In the buffers of uploads that nobody waits for.
    late_bytes: AtomicUsize,
}

/// A command buffer. While it is in our hands, the GPU is not using it.
struct Recorder {
    device: &'static ash::Device,
    pool: vk::CommandPool,
    commands: vk::CommandBuffer,
}

impl Recorder {
    fn new(backend: &'static Backend) -> Result<Self, vk::Result> {
        let device = &backend.vulkan.device;
        let pool =
            vk::CommandPoolCreateInfo::default().queue_family_index(backend.vulkan.queue_family);
        // SAFETY: the descriptions are valid.
        unsafe {
            let pool = device.create_command_pool(&pool, None)?;
            let mut recorder = Self {
                device,
                pool,
                commands: vk::CommandBuffer::null(),
            };
            let one_buffer = vk::CommandBufferAllocateInfo::default()
                .command_pool(pool)
                .command_buffer_count(1);
            recorder.commands = device.allocate_command_buffers(&one_buffer)?[0];
            Ok(recorder)
        }
    }

    /// Submits what `record` records, ordered against all work before and after it.
    ///
    /// # Safety
    /// The commands are valid. They, and all that they use, are kept until the returned point is
    /// reached.
    unsafe fn submit(
        &mut self,
        queue: &Queue,
        record: impl FnOnce(vk::CommandBuffer),
    ) -> Result<Progress, vk::Result> {
        use vk::{AccessFlags2 as Access, PipelineStageFlags2 as Stage};
        let Self {
            device,
            pool,
            commands,
        } = *self;
        let everything = [vk::MemoryBarrier2::default()
            .src_stage_mask(Stage::ALL_COMMANDS)
            .src_access_mask(Access::MEMORY_WRITE)
            .dst_stage_mask(Stage::ALL_COMMANDS | Stage::HOST)
            .dst_access_mask(Access::MEMORY_READ | Access::MEMORY_WRITE | Access::HOST_READ)];
        let barrier = vk::DependencyInfo::default().memory_barriers(&everything);
        let once = vk::CommandBufferBeginInfo::default()
            .flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        // SAFETY: the pool is ours alone and idle, and the caller vouches for the commands.
        unsafe {
            device.reset_command_pool(pool, vk::CommandPoolResetFlags::empty())?;
            device.begin_command_buffer(commands, &once)?;
            device.cmd_pipeline_barrier2(commands, &barrier);
            record(commands);
            device.cmd_pipeline_barrier2(commands, &barrier);
            device.end_command_buffer(commands)?;
            queue.submit(&[commands])
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        // SAFETY: the GPU is not using it.
        unsafe { self.device.destroy_command_pool(self.pool, None) };
    }
}

/// A mapped buffer, and what records its copies. While it is in our hands, the GPU is not using it.
struct Staging {
    device: &'static ash::Device,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    bytes: NonNull<[u8]>,
    recorder: Recorder,
}

// SAFETY: it alone refers to its mapping.
unsafe impl Send for Staging {}
// SAFETY: a shared reference only reads the mapping.
unsafe impl Sync for Staging {}

impl Staging {
    fn new(backend: &'static Backend, size: usize) -> Result<Self, vk::Result> {
        use vk::MemoryPropertyFlags as Memory;
        let device = &backend.vulkan.device;
        let usage = vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST;
        let mappable = Memory::HOST_VISIBLE | Memory::HOST_COHERENT;
        let recorder = Recorder::new(backend)?;
        // SAFETY: each call gets a valid description, or objects of this device that the one before
        // it made.
        unsafe {
            let buffer = device.create_buffer(
                &vk::BufferCreateInfo::default()
                    .size(size as u64)
                    .usage(usage),
                None,
            )?;
            let bytes = NonNull::slice_from_raw_parts(NonNull::dangling(), 0);
            let mut staging = Self {
                device,
                buffer,
                memory: vk::DeviceMemory::null(),
                bytes,
                recorder,
            };
            let needs = device.get_buffer_memory_requirements(buffer);
            let dedication = vk::MemoryDedicatedAllocateInfo::default().buffer(buffer);
            staging.memory = backend.vulkan.allocate(
                needs,
                &[mappable | Memory::HOST_CACHED, mappable],
                dedication,
            )?;
            device.bind_buffer_memory(buffer, staging.memory, 0)?;
            let start = device.map_memory(
                staging.memory,
                0,
                vk::WHOLE_SIZE,
                vk::MemoryMapFlags::empty(),
            )?;
            let start = NonNull::new(start.cast()).ok_or(vk::Result::ERROR_MEMORY_MAP_FAILED)?;
            staging.bytes = NonNull::slice_from_raw_parts(start, size);
            Ok(staging)
        }
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the mapping lives as long as we do, and nothing else uses it now.
        unsafe { self.bytes.as_mut() }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // SAFETY: the GPU is not using them.
        unsafe {
            self.device.destroy_buffer(self.buffer, None);
            self.device.free_memory(self.memory, None);
        }
    }
}

/// The start of a buffer, which becomes a spare when this is dropped.
struct Filled {
    staging: Option<Staging>,
    size: usize,
    transfers: &'static Transfers,
}

impl Filled {
    fn capacity(&self) -> usize {
        self.staging
            .as_ref()
            .map_or(0, |staging| staging.bytes.len())
    }
}

impl AsRef<[u8]> for Filled {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the mapping lives as long as we do, and nothing writes to it meanwhile.
        self.staging.as_ref().map_or(&[], |staging| unsafe {
            &staging.bytes.as_ref()[..self.size]
        })
    }
}

impl Drop for Filled {
    fn drop(&mut self) {
        let mut spares = self.transfers.spares.lock();
        spares.extend(self.staging.take());
        spares.sort_by_key(|spare| spare.bytes.len());
        let smallest = (spares.len() > MAX_SPARES).then(|| spares.remove(0));
        drop(spares);
        drop(smallest);
    }
}

impl Transfers {
    fn take_spare(&self, size: usize) -> Option<Staging> {
        self.spares
            .lock()
            .extract_if(.., |spare| spare.bytes.len() >= size)
            .next()
    }
}

impl Backend {
    /// Submits what `record` records, ordered against all work before and after it.
    ///
    /// # Safety
    /// The commands are valid, and all that they use lives until they have run.
    pub(super) unsafe fn submit(
        &'static self,
        record: impl FnOnce(vk::CommandBuffer),
    ) -> Result<(), vk::Result> {
        let mut recorder = Recorder::new(self)?;
        // SAFETY: the recorder is kept until the commands have run, and the caller vouches for the
        // rest.
        let finished = unsafe { recorder.submit(&self.queue, record) }?;
        self.queue.then(finished, move || drop(recorder));
        Ok(())
    }

    /// Runs a copy into a buffer of `size` bytes, and returns them.
    ///
    /// # Safety
    /// `copy` records valid commands within that size, on an image that lives until they have run.
    pub(super) unsafe fn download(
        &'static self,
        size: usize,
        copy: impl FnOnce(vk::CommandBuffer, vk::Buffer),
    ) -> Result<LentBytes, Error> {
        self.check_overdue()?;
        // SAFETY: the buffer is kept until the copy has run, and the caller vouches for the rest.
        let (filled, copied) = unsafe { self.start_copy(size, |_| (), copy) }.map_err(gpu_error)?;
        match self.await_or_give_up(copied) {
            Ok(()) => Ok(Arc::new(filled)),
            Err(error) => {
                self.queue.then(copied, move || drop(filled));
                Err(error)
            }
        }
    }

    /// Queues a copy from a buffer of `size` bytes, which `fill` writes. All later work comes after
    /// it, so a busy GPU is no failure until too many such buffers wait for it.
    ///
    /// # Safety
    /// As for `download`.
    pub(super) unsafe fn upload(
        &'static self,
        size: usize,
        fill: impl FnOnce(&mut [u8]),
        copy: impl FnOnce(vk::CommandBuffer, vk::Buffer),
    ) -> Result<(), Error> {
        let late_bytes = &self.transfers.late_bytes;
        let already_late = late_bytes.load(Ordering::Relaxed);
        if already_late >= MAX_LATE_BYTES {
            self.check_overdue()?;
            self.await_or_give_up(self.queue.latest())?;
        }
        // SAFETY: as in `download`.
        let (filled, copied) = unsafe { self.start_copy(size, fill, copy) }.map_err(gpu_error)?;
        if already_late > 0 || self.await_copy(copied, TIME_TO_REUSE).is_err() {
            let cost = filled.capacity().max(LEAST_LATE_BYTES);
            late_bytes.fetch_add(cost, Ordering::Relaxed);
            self.queue.then(copied, move || {
                drop(filled);
                late_bytes.fetch_sub(cost, Ordering::Relaxed);
            });
        }
        Ok(())
    }

    /// # Safety
    /// As for `download`. The buffer is neither read nor dropped until the returned point is
    /// reached.
    unsafe fn start_copy(
        &'static self,
        size: usize,
        fill: impl FnOnce(&mut [u8]),
        copy: impl FnOnce(vk::CommandBuffer, vk::Buffer),
    ) -> Result<(Filled, Progress), vk::Result> {
        let transfers = &self.transfers;
        let mut staging = transfers
            .take_spare(size)
            .map_or_else(|| Staging::new(self, size), Ok)?;
        fill(&mut staging.bytes()[..size]);
        let buffer = staging.buffer;
        // SAFETY: the recorder goes with the buffer, and the caller vouches for the rest.
        let copied = unsafe {
            staging
                .recorder
                .submit(&self.queue, |commands| copy(commands, buffer))
        }?;
        Ok((
            Filled {
                staging: Some(staging),
                size,
                transfers,
            },
            copied,
        ))
    }

    fn await_copy(&self, copied: Progress, timeout: Duration) -> Result<(), vk::Result> {
        let polling_ends = Instant::now()
            + if self.draws_on_cpu() {
                Duration::ZERO
            } else {
                TIME_TO_POLL
            };
        while Instant::now() < polling_ends
            && self.queue.wait(copied, Duration::ZERO) == Err(vk::Result::TIMEOUT)
        {}
        self.queue.wait(copied, timeout)
    }

    fn await_or_give_up(&self, copied: Progress) -> Result<(), Error> {
        self.await_copy(copied, TIMEOUT)
            .inspect_err(|_| *self.transfers.overdue.lock() = Some(copied))
            .map_err(gpu_error)
    }

    fn check_overdue(&self) -> Result<(), Error> {
        let overdue = *self.transfers.overdue.lock();
        overdue
            .map_or(Ok(()), |overdue| self.queue.wait(overdue, Duration::ZERO))
            .map_err(gpu_error)
    }
}
