//! A Vulkan image of our own, from its creation until the GPU has finished with it.

#![expect(unsafe_code, reason = "calls Vulkan")]

use ash::vk::{self, Format, ImageAspectFlags, ImageLayout};
use despina_renderer::Charge;

use crate::commands::CommandBuffer;
use crate::gpu::Gpu;

/// An image with memory of its own.
///
/// Between submissions it is always in the `GENERAL` layout, as its users cannot tell each other of
/// a change. Each user keeps it until its last use has been submitted, and the image is destroyed
/// once the GPU has finished that work.
pub(crate) struct OwnedImage {
    pub(crate) gpu: Gpu,
    pub(crate) handle: vk::Image,
    pub(crate) format: Format,
    pub(crate) extent: vk::Extent3D,
    memory: vk::DeviceMemory,
    charge: Option<Charge>,
}

impl OwnedImage {
    /// Creates an image whose contents are undefined. `charge` is kept until its memory is freed.
    ///
    /// # Safety
    /// `info` is valid, and describes an image that the adapter supports.
    pub(crate) unsafe fn new(
        gpu: Gpu,
        info: &vk::ImageCreateInfo<'_>,
        charge: Option<Charge>,
    ) -> Result<Self, vk::Result> {
        // SAFETY: the caller vouches for the create-info.
        let handle = unsafe { gpu.device.raw.create_image(info, None) }?;

        // From here on, `drop` cleans up after a failure.
        let mut image = Self {
            gpu,
            handle,
            format: info.format,
            extent: info.extent,
            memory: vk::DeviceMemory::null(),
            charge,
        };
        image.bind_memory()?;
        image.enter_general_layout(format_aspects(info.format))?;
        Ok(image)
    }

    fn bind_memory(&mut self) -> Result<(), vk::Result> {
        let device = self.gpu.device;
        // SAFETY: the image is this device's.
        let requirements = unsafe { device.raw.get_image_memory_requirements(self.handle) };
        let preferences = [
            vk::MemoryPropertyFlags::DEVICE_LOCAL,
            vk::MemoryPropertyFlags::empty(),
        ];
        let owner = vk::MemoryDedicatedAllocateInfo::default().image(self.handle);
        self.memory = device.allocate_dedicated(requirements, &preferences, owner)?;

        // SAFETY: the memory was allocated for this image, which has none yet.
        unsafe { device.raw.bind_image_memory(self.handle, self.memory, 0) }
    }

    fn enter_general_layout(&self, aspects: ImageAspectFlags) -> Result<(), vk::Result> {
        let whole_image = vk::ImageSubresourceRange::default()
            .aspect_mask(aspects)
            .level_count(vk::REMAINING_MIP_LEVELS)
            .layer_count(vk::REMAINING_ARRAY_LAYERS);
        let transition = [vk::ImageMemoryBarrier2::default()
            .dst_stage_mask(vk::PipelineStageFlags2::ALL_COMMANDS)
            .new_layout(ImageLayout::GENERAL)
            .image(self.handle)
            .subresource_range(whole_image)];
        let barrier = vk::DependencyInfo::default().image_memory_barriers(&transition);

        let Gpu { device, queue, .. } = self.gpu;
        let mut commands = CommandBuffer::new(device)?;
        // SAFETY: the barrier is valid for a new image. The command buffer is kept below until the
        // barrier has run, and `drop` keeps the image for as long.
        unsafe {
            commands.submit(queue, |commands| {
                device.raw.cmd_pipeline_barrier2(commands, &barrier);
            })
        }?;
        queue.keep_until_idle(commands);
        Ok(())
    }
}

impl Drop for OwnedImage {
    fn drop(&mut self) {
        let Gpu { device, queue, .. } = self.gpu;
        let Self { handle, memory, .. } = *self;
        let charge = self.charge.take();

        queue.on_idle(move || {
            if device.is_lost() {
                return;
            }
            // SAFETY: each user kept the image until its last use was submitted, and the queue has
            // since finished all that it had.
            unsafe {
                device.raw.destroy_image(handle, None);
                device.raw.free_memory(memory, None);
            }
            drop(charge);
        });
    }
}

/// The aspects that an image of this format has, when it is addressed as a whole.
pub fn format_aspects(format: Format) -> ImageAspectFlags {
    match format {
        Format::D16_UNORM | Format::D32_SFLOAT | Format::X8_D24_UNORM_PACK32 => {
            ImageAspectFlags::DEPTH
        }
        Format::D24_UNORM_S8_UINT | Format::D32_SFLOAT_S8_UINT => {
            ImageAspectFlags::DEPTH | ImageAspectFlags::STENCIL
        }
        _ => ImageAspectFlags::COLOR,
    }
}
