//! Images that we own, so that any context can use them and the screen can show them.

#![expect(unsafe_code, reason = "calls Vulkan")]

use ash::vk::{self, Format, ImageAspectFlags, ImageLayout};
use despina_renderer::{Charge, Error, Rect, SharedBytes, Texture};

use crate::commands::CommandBuffer;
use crate::gpu::Gpu;

/// A two-dimensional image with memory of its own.
///
/// Between submissions it is always in the `GENERAL` layout, as its users cannot tell each other of
/// a change. Each user keeps it until its last use has been submitted, and the image is destroyed
/// once the GPU has finished that work.
pub struct SharedImage {
    gpu: Gpu,
    handle: vk::Image,
    memory: vk::DeviceMemory,
    extent: vk::Extent3D,
    bytes_per_pixel: Option<usize>,
    /// Only `drop` takes it out.
    charge: Option<Charge>,
}

impl SharedImage {
    /// Creates an image whose contents are undefined. `charge` is kept until its memory is freed.
    ///
    /// Without `bytes_per_pixel`, the image cannot be read or written as a [`Texture`].
    ///
    /// # Safety
    /// `info` is valid, and describes an image that the adapter supports. With `bytes_per_pixel`,
    /// that is a colour image that allows transfers, with one sample and texels of that size.
    pub unsafe fn new(
        gpu: Gpu,
        info: &vk::ImageCreateInfo<'_>,
        bytes_per_pixel: Option<usize>,
        charge: Charge,
    ) -> Result<Self, vk::Result> {
        // SAFETY: the caller vouches for the create-info.
        let handle = unsafe { gpu.device.raw.create_image(info, None) }?;

        // From here on, `drop` cleans up after a failure.
        let mut image = Self {
            gpu,
            handle,
            memory: vk::DeviceMemory::null(),
            extent: info.extent,
            bytes_per_pixel,
            charge: Some(charge),
        };
        image.bind_memory()?;
        image.enter_general_layout(format_aspects(info.format))?;
        Ok(image)
    }

    /// The Vulkan handle.
    pub fn handle(&self) -> vk::Image {
        self.handle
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
        let finished = unsafe {
            commands.submit(queue, |commands| {
                device.raw.cmd_pipeline_barrier2(commands, &barrier);
            })
        }?;
        queue.keep_until(finished, commands);
        Ok(())
    }

    fn plan_copy(&self, rect: Rect) -> Result<RectCopy, Error> {
        let bytes_per_pixel = self.bytes_per_pixel.ok_or(Error::OpaqueImage)?;
        if rect.is_empty() || !rect.fits(self.extent.width, self.extent.height) {
            return Err(Error::OutsideImage(rect));
        }

        let first_subresource = vk::ImageSubresourceLayers::default()
            .aspect_mask(ImageAspectFlags::COLOR)
            .layer_count(1);
        let region = vk::BufferImageCopy::default()
            .image_subresource(first_subresource)
            .image_offset(vk::Offset3D {
                x: rect.x.cast_signed(),
                y: rect.y.cast_signed(),
                z: 0,
            })
            .image_extent(vk::Extent3D {
                width: rect.width,
                height: rect.height,
                depth: 1,
            });
        Ok(RectCopy {
            region,
            buffer_size: rect.width as usize * rect.height as usize * bytes_per_pixel,
        })
    }
}

/// A copy between a rectangle of an image's first subresource and a tightly packed buffer.
struct RectCopy {
    region: vk::BufferImageCopy,
    buffer_size: usize,
}

impl Texture for SharedImage {
    fn read(&self, rect: Rect) -> Result<SharedBytes, Error> {
        let copy = self.plan_copy(rect)?;
        let device = &self.gpu.device.raw;
        // SAFETY: the region is within the image and fills the buffer, and `drop` keeps the image
        // until the copy has run.
        unsafe {
            let record = |commands, buffer| {
                device.cmd_copy_image_to_buffer(
                    commands,
                    self.handle,
                    ImageLayout::GENERAL,
                    buffer,
                    &[copy.region],
                );
            };
            self.gpu.transfers.download(copy.buffer_size, record)
        }
    }

    fn write(&self, rect: Rect, fill: &mut dyn FnMut(&mut [u8])) -> Result<(), Error> {
        let copy = self.plan_copy(rect)?;
        let device = &self.gpu.device.raw;
        // SAFETY: as in `read`.
        unsafe {
            let record = |commands, buffer| {
                device.cmd_copy_buffer_to_image(
                    commands,
                    buffer,
                    self.handle,
                    ImageLayout::GENERAL,
                    &[copy.region],
                );
            };
            self.gpu.transfers.upload(copy.buffer_size, fill, record)
        }
    }
}

impl Drop for SharedImage {
    fn drop(&mut self) {
        let Gpu { device, queue, .. } = self.gpu;
        let Self { handle, memory, .. } = *self;
        let charge = self.charge.take();

        queue.on_completion(queue.last_point(), move || {
            // SAFETY: each user kept the image until its last use was submitted, so every use came
            // before the point that has now been reached.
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
