//! The Vulkan image behind a shared texture. It stays in the `GENERAL` layout, where every device
//! expects it.

#![expect(unsafe_code, reason = "calls Vulkan")]

use ash::vk;
use despina_renderer::{Error, LentBytes, Rect, Texture};
use despina_wire::neptune::types::{MiscFlags, Texture2dDesc};

use super::Backend;
use crate::budget::Charge;

pub(crate) struct SharedImage {
    backend: &'static Backend,
    pub(super) handle: vk::Image,
    memory: vk::DeviceMemory,
    desc: Texture2dDesc,
    charge: Option<Charge>,
}

impl SharedImage {
    /// `like` is what DXVK made of `desc` for an ordinary texture. The new image's contents are
    /// undefined.
    pub(super) fn new(
        backend: &'static Backend,
        desc: Texture2dDesc,
        like: vk::ImageCreateInfo<'_>,
        charge: Charge,
    ) -> Result<Self, vk::Result> {
        use vk::ImageCreateFlags as Flags;
        let device = &backend.vulkan.device;
        let aspects = aspects(like.format);
        let mut flags = Flags::empty();
        if aspects == vk::ImageAspectFlags::COLOR {
            // Triton makes sRGB views of UNORM textures.
            flags |= Flags::MUTABLE_FORMAT;
        }
        let is_planar = desc
            .format
            .packing()
            .is_some_and(|packing| packing.has_chroma_plane);
        if is_planar || like.usage.contains(vk::ImageUsageFlags::STORAGE) {
            flags |= Flags::EXTENDED_USAGE;
        }
        if desc.misc_flags.contains(MiscFlags::TEXTURECUBE) {
            flags |= Flags::CUBE_COMPATIBLE;
        }
        let preferences = [
            vk::MemoryPropertyFlags::DEVICE_LOCAL,
            vk::MemoryPropertyFlags::empty(),
        ];
        // SAFETY: DXVK has checked that the adapter can make such an image. `drop` waits for the
        // barrier.
        unsafe {
            let handle = device.create_image(&like.flags(flags), None)?;
            let mut image = Self {
                backend,
                handle,
                memory: vk::DeviceMemory::null(),
                desc,
                charge: Some(charge),
            };
            let dedication = vk::MemoryDedicatedAllocateInfo::default().image(handle);
            image.memory = backend.vulkan.allocate(
                device.get_image_memory_requirements(handle),
                &preferences,
                dedication,
            )?;
            device.bind_image_memory(handle, image.memory, 0)?;
            let whole = vk::ImageSubresourceRange::default()
                .aspect_mask(aspects)
                .level_count(vk::REMAINING_MIP_LEVELS)
                .layer_count(vk::REMAINING_ARRAY_LAYERS);
            let to_general = [vk::ImageMemoryBarrier2::default()
                .dst_stage_mask(vk::PipelineStageFlags2::ALL_COMMANDS)
                .new_layout(vk::ImageLayout::GENERAL)
                .image(handle)
                .subresource_range(whole)];
            let barrier = vk::DependencyInfo::default().image_memory_barriers(&to_general);
            backend.submit(|commands| device.cmd_pipeline_barrier2(commands, &barrier))?;
            Ok(image)
        }
    }

    pub(crate) fn desc(&self) -> &Texture2dDesc {
        &self.desc
    }

    /// The copy between a rectangle of the first level and a tightly packed buffer, and that
    /// buffer's size.
    fn copy_of(&self, rect: Rect) -> Result<(vk::BufferImageCopy, usize), Error> {
        let format = self
            .desc
            .format
            .pixel_format()
            .filter(|_| self.desc.sample_desc.count == 1);
        let pixel_size = format
            .and_then(|format| format.bytes_per_pixel())
            .ok_or(Error::OpaqueImage)?;
        if rect.is_empty() || !rect.fits(self.desc.width, self.desc.height) {
            return Err(Error::OutsideImage(rect));
        }
        let first = vk::ImageSubresourceLayers::default()
            .aspect_mask(vk::ImageAspectFlags::COLOR)
            .layer_count(1);
        let copy = vk::BufferImageCopy::default()
            .image_subresource(first)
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
        Ok((
            copy,
            rect.width as usize * rect.height as usize * pixel_size,
        ))
    }
}

fn aspects(format: vk::Format) -> vk::ImageAspectFlags {
    use vk::{Format, ImageAspectFlags as Aspect};
    match format {
        Format::D16_UNORM | Format::D32_SFLOAT | Format::X8_D24_UNORM_PACK32 => Aspect::DEPTH,
        Format::D24_UNORM_S8_UINT | Format::D32_SFLOAT_S8_UINT => Aspect::DEPTH | Aspect::STENCIL,
        _ => Aspect::COLOR,
    }
}

impl Texture for SharedImage {
    fn read(&self, rect: Rect) -> Result<LentBytes, Error> {
        let (region, size) = self.copy_of(rect)?;
        let device = &self.backend.vulkan.device;
        // SAFETY: the region is within the image and fills the buffer, and `drop` waits for the
        // copy.
        unsafe {
            let copy = |commands, buffer| {
                device.cmd_copy_image_to_buffer(
                    commands,
                    self.handle,
                    vk::ImageLayout::GENERAL,
                    buffer,
                    &[region],
                );
            };
            self.backend.download(size, copy)
        }
    }

    fn write(&self, rect: Rect, fill: &mut dyn FnMut(&mut [u8])) -> Result<(), Error> {
        let (region, size) = self.copy_of(rect)?;
        let device = &self.backend.vulkan.device;
        // SAFETY: as in `read`.
        unsafe {
            let copy = |commands, buffer| {
                device.cmd_copy_buffer_to_image(
                    commands,
                    buffer,
                    self.handle,
                    vk::ImageLayout::GENERAL,
                    &[region],
                );
            };
            self.backend.upload(size, fill, copy)
        }
    }
}

impl Drop for SharedImage {
    fn drop(&mut self) {
        let Self {
            backend,
            handle,
            memory,
            ..
        } = *self;
        let charge = self.charge.take();
        // SAFETY: a device keeps its reference until its last use is submitted, so every use is
        // before this point.
        backend.queue.then(backend.queue.latest(), move || unsafe {
            backend.vulkan.device.destroy_image(handle, None);
            backend.vulkan.device.free_memory(memory, None);
            drop(charge);
        });
    }
}
