//! Staging buffers: host-visible memory through which pixels move to and from images.
//!
//! Allocating one takes longer than copying a frame, so a few are pooled.

#![expect(
    unsafe_code,
    reason = "calls Vulkan, and touches the memory that it maps"
)]

use std::ptr::NonNull;

use ash::vk::{self, MemoryPropertyFlags};
use parking_lot::Mutex;

use crate::commands::CommandBuffer;
use crate::device::Device;
use crate::queue::{Queue, SyncPoint};

const MAX_POOLED_BUFFERS: usize = 2;

/// A mapped buffer, and the command buffer that records its copies.
///
/// Whoever submits a copy leaves it alone until the GPU has finished. At all other times it is
/// idle.
pub(crate) struct StagingBuffer {
    device: &'static ash::Device,
    handle: vk::Buffer,
    memory: vk::DeviceMemory,
    mapping: NonNull<[u8]>,
    commands: CommandBuffer,
}

// SAFETY: nothing else refers to the mapping, which belongs to no thread.
unsafe impl Send for StagingBuffer {}
// SAFETY: a shared reference only reads the mapping.
unsafe impl Sync for StagingBuffer {}

impl StagingBuffer {
    fn new(device: &'static Device, size: usize) -> Result<Self, vk::Result> {
        let commands = CommandBuffer::new(device)?;
        let info = vk::BufferCreateInfo::default()
            .size(size as u64)
            .usage(vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST);
        // SAFETY: the create-info is valid.
        let handle = unsafe { device.raw.create_buffer(&info, None) }?;

        // From here on, `drop` cleans up after a failure.
        let mut buffer = Self {
            device: &device.raw,
            handle,
            memory: vk::DeviceMemory::null(),
            mapping: NonNull::slice_from_raw_parts(NonNull::dangling(), 0),
            commands,
        };

        // The CPU reads whole frames from the buffer, which is far faster if it is cached.
        let mappable = MemoryPropertyFlags::HOST_VISIBLE | MemoryPropertyFlags::HOST_COHERENT;
        let preferences = [mappable | MemoryPropertyFlags::HOST_CACHED, mappable];
        // SAFETY: the buffer is this device's.
        let requirements = unsafe { device.raw.get_buffer_memory_requirements(handle) };
        let owner = vk::MemoryDedicatedAllocateInfo::default().buffer(handle);
        buffer.memory = device.allocate_dedicated(requirements, &preferences, owner)?;

        let no_flags = vk::MemoryMapFlags::empty();
        // SAFETY: the memory was allocated for this buffer, is host-visible, and is not yet mapped.
        let start = unsafe {
            device.raw.bind_buffer_memory(handle, buffer.memory, 0)?;
            device
                .raw
                .map_memory(buffer.memory, 0, vk::WHOLE_SIZE, no_flags)?
        };
        let start = NonNull::new(start.cast()).ok_or(vk::Result::ERROR_MEMORY_MAP_FAILED)?;
        buffer.mapping = NonNull::slice_from_raw_parts(start, size);
        Ok(buffer)
    }

    fn capacity(&self) -> usize {
        self.mapping.len()
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping lives as long as `self`, and the GPU is not writing to it.
        unsafe { self.mapping.as_ref() }
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the mapping lives as long as `self`, and the GPU is not using it.
        unsafe { self.mapping.as_mut() }
    }

    /// Submits the copy that `record` records to or from this buffer.
    ///
    /// # Safety
    /// The commands are valid. This buffer, and all else that they use, are kept and left alone
    /// until the returned point is reached.
    pub(crate) unsafe fn submit_copy(
        &mut self,
        queue: &Queue,
        record: impl FnOnce(vk::CommandBuffer, vk::Buffer),
    ) -> Result<SyncPoint, vk::Result> {
        let buffer = self.handle;
        // SAFETY: the command buffer is kept with `self`, and the caller vouches for the rest.
        unsafe {
            self.commands
                .submit(queue, |commands| record(commands, buffer))
        }
    }
}

impl Drop for StagingBuffer {
    fn drop(&mut self) {
        // SAFETY: the caller of `submit_copy` has kept the buffer until the GPU finished with it.
        unsafe {
            self.device.destroy_buffer(self.handle, None);
            self.device.free_memory(self.memory, None);
        }
    }
}

/// The largest few staging buffers that are not in use.
#[derive(Default)]
pub(crate) struct StagingPool {
    /// Smallest first.
    idle: Mutex<Vec<StagingBuffer>>,
}

impl StagingPool {
    /// Takes the smallest buffer that has room for `size` bytes, or makes one.
    pub(crate) fn take(
        &self,
        device: &'static Device,
        size: usize,
    ) -> Result<StagingBuffer, vk::Result> {
        {
            let mut idle = self.idle.lock();
            if let Some(index) = idle.iter().position(|buffer| buffer.capacity() >= size) {
                return Ok(idle.remove(index));
            }
        }
        StagingBuffer::new(device, size)
    }

    fn put_back(&self, buffer: StagingBuffer) {
        let mut idle = self.idle.lock();
        idle.push(buffer);
        idle.sort_by_key(StagingBuffer::capacity);

        if idle.len() > MAX_POOLED_BUFFERS {
            let smallest = idle.remove(0);
            // Freeing can be slow, so it is not done under the lock.
            drop(idle);
            drop(smallest);
        }
    }
}

/// The first bytes of a staging buffer, which goes back to its pool when this is dropped.
pub(crate) struct PooledBytes {
    /// Only `drop` takes it out.
    buffer: Option<StagingBuffer>,
    size: usize,
    pool: &'static StagingPool,
}

impl PooledBytes {
    pub(crate) fn new(buffer: StagingBuffer, size: usize, pool: &'static StagingPool) -> Self {
        Self {
            buffer: Some(buffer),
            size,
            pool,
        }
    }

    /// The size of the whole buffer.
    pub(crate) fn capacity(&self) -> usize {
        self.buffer.as_ref().map_or(0, StagingBuffer::capacity)
    }
}

impl AsRef<[u8]> for PooledBytes {
    fn as_ref(&self) -> &[u8] {
        match &self.buffer {
            Some(buffer) => &buffer.bytes()[..self.size],
            None => &[],
        }
    }
}

impl Drop for PooledBytes {
    fn drop(&mut self) {
        if let Some(buffer) = self.buffer.take() {
            self.pool.put_back(buffer);
        }
    }
}
