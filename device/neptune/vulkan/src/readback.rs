//! Buffers in a reader's own memory, so that the GPU copies pixels straight to where they are
//! wanted.
//!
//! Importing memory takes longer than copying a frame. Readers use the same few pieces again and
//! again, so the last few imports are kept.

#![expect(unsafe_code, reason = "calls Vulkan")]

use std::collections::VecDeque;
use std::sync::Arc;

use ash::vk;
use despina_renderer::SharedMemory;
use parking_lot::Mutex;

use crate::commands::CommandBuffer;
use crate::device::Device;
use crate::imported::ImportedMemory;
use crate::queue::{Queue, SyncPoint};

const MAX_KEPT: usize = 4;

/// A buffer that covers some shared memory, and the command buffer that records its copies.
///
/// Whoever submits a copy keeps it until the GPU has finished.
pub(crate) struct ReadbackBuffer {
    device: &'static Device,
    handle: vk::Buffer,
    memory: ImportedMemory,
    commands: CommandBuffer,
}

impl ReadbackBuffer {
    fn new(device: &'static Device, shared: &Arc<SharedMemory>) -> Option<Self> {
        let commands = CommandBuffer::new(device).ok()?;
        let memory = ImportedMemory::new(device, shared.clone())?;
        let info = vk::BufferCreateInfo::default()
            .size(shared.size() as u64)
            .usage(vk::BufferUsageFlags::TRANSFER_DST);
        Some(Self {
            device,
            // SAFETY: the create-info is valid, and has no chain.
            handle: unsafe { memory.create_buffer(&info) }?,
            memory,
            commands,
        })
    }

    /// Submits the copy that `record` records to this buffer.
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

impl Drop for ReadbackBuffer {
    fn drop(&mut self) {
        // SAFETY: the caller of `submit_copy` has kept the buffer until the GPU finished with it.
        unsafe { self.device.raw.destroy_buffer(self.handle, None) };
    }
}

/// The buffers that were used last, the newest first.
#[derive(Default)]
pub(crate) struct ReadbackBuffers(Mutex<VecDeque<ReadbackBuffer>>);

impl ReadbackBuffers {
    /// Takes the buffer for this memory, or makes one if the driver can.
    pub(crate) fn take(
        &self,
        device: &'static Device,
        memory: &Arc<SharedMemory>,
    ) -> Option<ReadbackBuffer> {
        let mut kept = self.0.lock();
        if let Some(index) = kept.iter().position(|buffer| buffer.memory.is_of(memory)) {
            return kept.remove(index);
        }
        drop(kept);
        ReadbackBuffer::new(device, memory)
    }

    pub(crate) fn put_back(&self, buffer: ReadbackBuffer) {
        let mut kept = self.0.lock();
        kept.push_front(buffer);
        kept.truncate(MAX_KEPT);
    }
}
