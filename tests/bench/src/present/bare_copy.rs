//! The least that Vulkan needs to bring an image into host memory: submit a recorded copy, and wait
//! for it.

#![expect(unsafe_code, reason = "calls Vulkan")]

use std::ptr;

use anyhow::{Context, Result};
use ash::vk;

/// The process ends soon after, so nothing is destroyed.
pub(super) struct BareCopy {
    _loader: ash::Entry,
    device: ash::Device,
    queue: vk::Queue,
    fence: vk::Fence,
    image: vk::Image,
    clearing: vk::CommandBuffer,
    copying: vk::CommandBuffer,
    bytes: *const [u8],
}

const WHOLE: vk::ImageSubresourceRange = vk::ImageSubresourceRange {
    aspect_mask: vk::ImageAspectFlags::COLOR,
    base_mip_level: 0,
    level_count: 1,
    base_array_layer: 0,
    layer_count: 1,
};

impl BareCopy {
    pub(super) fn new(adapter_name: &str, [width, height]: [u32; 2]) -> Result<Self> {
        use vk::MemoryPropertyFlags as Memory;
        let extent = vk::Extent3D {
            width,
            height,
            depth: 1,
        };
        let size = 4 * width as usize * height as usize;
        // SAFETY: each call gets a valid description, or objects that the ones before it made.
        unsafe {
            let loader = ash::Entry::load()?;
            let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
            let instance = loader.create_instance(
                &vk::InstanceCreateInfo::default().application_info(&application),
                None,
            )?;
            let is_ours = |&adapter: &vk::PhysicalDevice| {
                let properties = instance.get_physical_device_properties(adapter);
                properties
                    .device_name_as_c_str()
                    .is_ok_and(|name| name.to_bytes() == adapter_name.as_bytes())
            };
            let adapter = instance
                .enumerate_physical_devices()?
                .into_iter()
                .find(is_ours)
                .context("no adapter")?;
            let families = instance.get_physical_device_queue_family_properties(adapter);
            let family = (0..)
                .zip(families)
                .find(|(_, family)| family.queue_flags.contains(vk::QueueFlags::GRAPHICS));
            let family = family.context("the adapter cannot draw")?.0;
            let queues = [vk::DeviceQueueCreateInfo::default()
                .queue_family_index(family)
                .queue_priorities(&[1.0])];
            let device = instance.create_device(
                adapter,
                &vk::DeviceCreateInfo::default().queue_create_infos(&queues),
                None,
            )?;
            let kinds = instance.get_physical_device_memory_properties(adapter);
            let allocate = |needs: vk::MemoryRequirements, flags| {
                let suits = |&kind: &u32| {
                    needs.memory_type_bits >> kind & 1 == 1
                        && kinds.memory_types[kind as usize]
                            .property_flags
                            .contains(flags)
                };
                let kind = (0..kinds.memory_type_count)
                    .find(suits)
                    .context("no memory suits")?;
                let wanted = vk::MemoryAllocateInfo::default()
                    .allocation_size(needs.size)
                    .memory_type_index(kind);
                anyhow::Ok(device.allocate_memory(&wanted, None)?)
            };

            let image = vk::ImageCreateInfo::default()
                .image_type(vk::ImageType::TYPE_2D)
                .format(vk::Format::B8G8R8A8_UNORM)
                .extent(extent)
                .mip_levels(1)
                .array_layers(1)
                .samples(vk::SampleCountFlags::TYPE_1)
                .usage(vk::ImageUsageFlags::TRANSFER_SRC | vk::ImageUsageFlags::TRANSFER_DST);
            let image = device.create_image(&image, None)?;
            let memory = allocate(
                device.get_image_memory_requirements(image),
                Memory::DEVICE_LOCAL,
            )?;
            device.bind_image_memory(image, memory, 0)?;
            let buffer = vk::BufferCreateInfo::default()
                .size(size as u64)
                .usage(vk::BufferUsageFlags::TRANSFER_DST);
            let buffer = device.create_buffer(&buffer, None)?;
            let cached = Memory::HOST_VISIBLE | Memory::HOST_COHERENT | Memory::HOST_CACHED;
            let memory = allocate(device.get_buffer_memory_requirements(buffer), cached)?;
            device.bind_buffer_memory(buffer, memory, 0)?;
            let start =
                device.map_memory(memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty())?;

            let pool = vk::CommandPoolCreateInfo::default()
                .queue_family_index(family)
                .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER);
            let pool = device.create_command_pool(&pool, None)?;
            let two = vk::CommandBufferAllocateInfo::default()
                .command_pool(pool)
                .command_buffer_count(2);
            let buffers = device.allocate_command_buffers(&two)?;
            let copy = Self {
                _loader: loader,
                queue: device.get_device_queue(family, 0),
                fence: device.create_fence(&vk::FenceCreateInfo::default(), None)?,
                device,
                image,
                clearing: buffers[0],
                copying: buffers[1],
                bytes: ptr::slice_from_raw_parts(start.cast(), size),
            };
            let first = vk::ImageSubresourceLayers::default()
                .aspect_mask(WHOLE.aspect_mask)
                .layer_count(1);
            let region = vk::BufferImageCopy::default()
                .image_subresource(first)
                .image_extent(extent);
            copy.record(copy.copying, |device, commands| {
                device.cmd_copy_image_to_buffer(
                    commands,
                    image,
                    vk::ImageLayout::GENERAL,
                    buffer,
                    &[region],
                );
            })?;
            Ok(copy)
        }
    }

    /// # Safety
    /// `record` records valid transfers.
    unsafe fn record(
        &self,
        commands: vk::CommandBuffer,
        record: impl FnOnce(&ash::Device, vk::CommandBuffer),
    ) -> Result<()> {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
        let written = [vk::MemoryBarrier::default()
            .src_access_mask(Access::TRANSFER_WRITE)
            .dst_access_mask(Access::TRANSFER_READ | Access::HOST_READ)];
        let from = Stage::TRANSFER;
        let to = Stage::TRANSFER | Stage::HOST;
        let flags = vk::DependencyFlags::empty();
        // SAFETY: the buffer is ours and not in use, as `run` waits.
        unsafe {
            self.device
                .begin_command_buffer(commands, &vk::CommandBufferBeginInfo::default())?;
            record(&self.device, commands);
            self.device
                .cmd_pipeline_barrier(commands, from, to, flags, &written, &[], &[]);
            Ok(self.device.end_command_buffer(commands)?)
        }
    }

    fn run(&self, commands: vk::CommandBuffer) -> Result<()> {
        // SAFETY: the commands are recorded, and the queue and the fence are idle.
        unsafe {
            self.device.queue_submit(
                self.queue,
                &[vk::SubmitInfo::default().command_buffers(&[commands])],
                self.fence,
            )?;
            self.device.wait_for_fences(&[self.fence], true, u64::MAX)?;
            Ok(self.device.reset_fences(&[self.fence])?)
        }
    }

    pub(super) fn clear(&self, float32: [f32; 4]) -> Result<()> {
        let image = self.image;
        let layout = vk::ImageLayout::GENERAL;
        let stage = vk::PipelineStageFlags::TRANSFER;
        let to_general = [vk::ImageMemoryBarrier::default()
            .dst_access_mask(vk::AccessFlags::TRANSFER_WRITE)
            .new_layout(layout)
            .image(image)
            .subresource_range(WHOLE)];
        // SAFETY: the image can be written by transfers, and the barrier puts it in that layout.
        unsafe {
            self.record(self.clearing, |device, commands| {
                device.cmd_pipeline_barrier(
                    commands,
                    stage,
                    stage,
                    vk::DependencyFlags::empty(),
                    &[],
                    &[],
                    &to_general,
                );
                device.cmd_clear_color_image(
                    commands,
                    image,
                    layout,
                    &vk::ClearColorValue { float32 },
                    &[WHOLE],
                );
            })?;
        }
        self.run(self.clearing)
    }

    pub(super) fn copy(&mut self) -> Result<()> {
        self.run(self.copying)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: the memory stays mapped, and the GPU only writes to it during `copy`.
        unsafe { &*self.bytes }
    }
}
