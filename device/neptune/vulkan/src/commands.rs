//! Command buffers for the small batches of GPU work that we record ourselves.

#![expect(unsafe_code, reason = "calls Vulkan")]

use ash::vk::{self, AccessFlags2 as Access, PipelineStageFlags2 as Stage};

use crate::device::Device;
use crate::queue::{Queue, SyncPoint};

/// A command buffer with a pool of its own, so that any thread can record it without a lock.
///
/// Whoever submits it leaves it alone until the GPU has finished. At all other times it is idle.
pub(crate) struct CommandBuffer {
    device: &'static ash::Device,
    pool: vk::CommandPool,
    handle: vk::CommandBuffer,
}

impl CommandBuffer {
    pub(crate) fn new(device: &'static Device) -> Result<Self, vk::Result> {
        let family = device.adapter().queue_family();
        let pool_info = vk::CommandPoolCreateInfo::default().queue_family_index(family);
        // SAFETY: the device has a queue in that family.
        let pool = unsafe { device.raw.create_command_pool(&pool_info, None) }?;

        // From here on, `drop` cleans up after a failure.
        let mut commands = Self {
            device: &device.raw,
            pool,
            handle: vk::CommandBuffer::null(),
        };
        let buffer_info = vk::CommandBufferAllocateInfo::default()
            .command_pool(pool)
            .command_buffer_count(1);
        // SAFETY: the pool is this device's, and no other thread has it.
        commands.handle = unsafe { device.raw.allocate_command_buffers(&buffer_info) }?[0];
        Ok(commands)
    }

    /// Submits what `record` records, ordered against all work before and after it.
    ///
    /// # Safety
    /// The commands are valid. This buffer, and all that the commands use, are kept and left alone
    /// until the returned point is reached.
    pub(crate) unsafe fn submit(
        &mut self,
        queue: &Queue,
        record: impl FnOnce(vk::CommandBuffer),
    ) -> Result<SyncPoint, vk::Result> {
        let begin_info = vk::CommandBufferBeginInfo::default()
            .flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);

        let device = self.device;
        // SAFETY: the pool is ours alone and idle, and the caller vouches for the commands.
        unsafe {
            device.reset_command_pool(self.pool, vk::CommandPoolResetFlags::empty())?;
            device.begin_command_buffer(self.handle, &begin_info)?;
            record_full_barrier(device, self.handle);
            record(self.handle);
            record_full_barrier(device, self.handle);
            device.end_command_buffer(self.handle)?;
            queue.submit(self.handle)
        }
    }
}

/// Orders all later work, and the host's reads, after all earlier work.
///
/// # Safety
/// The command buffer is being recorded.
pub(crate) unsafe fn record_full_barrier(device: &ash::Device, commands: vk::CommandBuffer) {
    let all_memory = [vk::MemoryBarrier2::default()
        .src_stage_mask(Stage::ALL_COMMANDS)
        .src_access_mask(Access::MEMORY_WRITE)
        .dst_stage_mask(Stage::ALL_COMMANDS | Stage::HOST)
        .dst_access_mask(Access::MEMORY_READ | Access::MEMORY_WRITE | Access::HOST_READ)];
    let barrier = vk::DependencyInfo::default().memory_barriers(&all_memory);
    // SAFETY: the barrier names no object, and the caller vouches for the command buffer.
    unsafe { device.cmd_pipeline_barrier2(commands, &barrier) };
}

impl Drop for CommandBuffer {
    fn drop(&mut self) {
        // SAFETY: the caller of `submit` has kept the buffer until the GPU finished with it.
        unsafe { self.device.destroy_command_pool(self.pool, None) };
    }
}
