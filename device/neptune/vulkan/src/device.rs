//! The logical device, and allocation of its memory.

#![expect(unsafe_code, reason = "calls Vulkan")]

use std::ptr;

use ash::vk;

use crate::adapter::{Adapter, name_pointers};

/// The one `VkDevice`. It is never destroyed.
pub struct Device {
    adapter: Adapter,
    pub(crate) raw: ash::Device,
}

impl Device {
    pub(crate) fn create(adapter: Adapter) -> Result<Self, vk::Result> {
        let queues = [vk::DeviceQueueCreateInfo::default()
            .queue_family_index(adapter.queue_family())
            .queue_priorities(&[1.0])];
        let extensions = name_pointers(adapter.extensions());
        let mut info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions);
        info.p_next = ptr::from_ref(adapter.features()).cast();

        let instance = adapter.instance();
        // SAFETY: the adapter offers every extension and feature that is asked for.
        let raw = unsafe { instance.create_device(adapter.handle(), &info, None) }?;
        Ok(Self { adapter, raw })
    }

    /// The adapter that the device was created on.
    pub fn adapter(&self) -> &Adapter {
        &self.adapter
    }

    /// The Vulkan handle.
    pub fn handle(&self) -> vk::Device {
        self.raw.handle()
    }

    /// Allocates memory for the one image or buffer that `owner` names.
    ///
    /// `preferences` lists sets of properties, best first. The first set that a suitable memory
    /// type has decides the type.
    pub(crate) fn allocate_dedicated(
        &self,
        requirements: vk::MemoryRequirements,
        preferences: &[vk::MemoryPropertyFlags],
        mut owner: vk::MemoryDedicatedAllocateInfo<'_>,
    ) -> Result<vk::DeviceMemory, vk::Result> {
        let memory_type = self
            .find_memory_type(requirements.memory_type_bits, preferences)
            .ok_or(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)?;
        let info = vk::MemoryAllocateInfo::default()
            .allocation_size(requirements.size)
            .memory_type_index(memory_type)
            .push_next(&mut owner);
        // SAFETY: the size and type are those that the driver asked for.
        unsafe { self.raw.allocate_memory(&info, None) }
    }

    /// `suitable_types` has a bit for each memory type that may be used.
    fn find_memory_type(
        &self,
        suitable_types: u32,
        preferences: &[vk::MemoryPropertyFlags],
    ) -> Option<u32> {
        let memory = self.adapter.memory_properties();
        for &wanted in preferences {
            for (index, memory_type) in (0..).zip(memory.memory_types_as_slice()) {
                let is_suitable = suitable_types & (1 << index) != 0;
                if is_suitable && memory_type.property_flags.contains(wanted) {
                    return Some(index);
                }
            }
        }
        None
    }
}
