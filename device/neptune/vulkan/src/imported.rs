//! Shared memory that the GPU reads and writes in place, through `VK_EXT_external_memory_host`.
//!
//! A driver may refuse such memory, as amdgpu does that of a memfd. So every user has another way.

#![expect(unsafe_code, reason = "calls Vulkan")]

use std::sync::Arc;

use ash::vk::{self, MemoryPropertyFlags};
use despina_renderer::SharedMemory;

use crate::device::Device;

pub(crate) const HANDLE_TYPE: vk::ExternalMemoryHandleTypeFlags =
    vk::ExternalMemoryHandleTypeFlags::HOST_ALLOCATION_EXT;

/// A `VkDeviceMemory` whose pages are those of some shared memory.
///
/// Whoever makes a buffer in it keeps it until that buffer has been destroyed.
pub struct ImportedMemory {
    device: &'static Device,
    handle: vk::DeviceMemory,
    memory_type: u32,
    memory: Arc<SharedMemory>,
}

impl ImportedMemory {
    /// Returns `None` if the driver cannot use the memory.
    pub fn new(device: &'static Device, memory: Arc<SharedMemory>) -> Option<Self> {
        let extension = device.host_memory.as_ref()?;
        let alignment = import_alignment(device);
        let pointer = memory.as_ptr();
        if !pointer.addr().is_multiple_of(alignment) || !memory.size().is_multiple_of(alignment) {
            return None;
        }

        let mut properties = vk::MemoryHostPointerPropertiesEXT::default();
        let query = extension.fp().get_memory_host_pointer_properties_ext;
        // SAFETY: the pointer is to mapped memory, and is aligned as the driver asks.
        let queried = unsafe {
            query(
                device.handle(),
                HANDLE_TYPE,
                pointer.cast(),
                &mut properties,
            )
        };
        queried.result().ok()?;

        // Neither the guest nor a viewer flushes its caches.
        let coherent = MemoryPropertyFlags::HOST_VISIBLE | MemoryPropertyFlags::HOST_COHERENT;
        let preferences = [coherent | MemoryPropertyFlags::HOST_CACHED, coherent];
        let memory_type = device.find_memory_type(properties.memory_type_bits, &preferences)?;

        let mut import = vk::ImportMemoryHostPointerInfoEXT::default()
            .handle_type(HANDLE_TYPE)
            .host_pointer(pointer.cast());
        let mut flags = vk::MemoryAllocateFlagsInfo::default();
        if device.has_buffer_addresses {
            flags.flags = vk::MemoryAllocateFlags::DEVICE_ADDRESS;
        }
        let info = vk::MemoryAllocateInfo::default()
            .allocation_size(memory.size() as u64)
            .memory_type_index(memory_type)
            .push_next(&mut import)
            .push_next(&mut flags);
        // SAFETY: the type suits the pointer, and `self` keeps the pages until it frees the import.
        let handle = unsafe { device.raw.allocate_memory(&info, None) }.ok()?;
        Some(Self {
            device,
            handle,
            memory_type,
            memory,
        })
    }

    pub(crate) fn handle(&self) -> vk::DeviceMemory {
        self.handle
    }

    pub(crate) fn is_of(&self, memory: &Arc<SharedMemory>) -> bool {
        Arc::ptr_eq(&self.memory, memory)
    }

    /// Creates a buffer at the start of the memory, if the driver can have it there.
    ///
    /// # Safety
    /// The create-info is valid, and has no external memory in its chain.
    pub(crate) unsafe fn create_buffer(
        &self,
        info: &vk::BufferCreateInfo<'_>,
    ) -> Option<vk::Buffer> {
        let device = &self.device.raw;
        let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(HANDLE_TYPE);
        let info = info.push_next(&mut external);
        // SAFETY: the caller vouches for the create-info, and the extension is enabled.
        let buffer = unsafe { device.create_buffer(&info, None) }.ok()?;

        // SAFETY: the buffer is new, and is only bound to memory that meets its requirements.
        unsafe {
            let requirements = device.get_buffer_memory_requirements(buffer);
            let fits = requirements.size <= self.memory.size() as u64
                && requirements.memory_type_bits & (1 << self.memory_type) != 0;
            if fits && device.bind_buffer_memory(buffer, self.handle, 0).is_ok() {
                return Some(buffer);
            }
            device.destroy_buffer(buffer, None);
        }
        None
    }
}

impl Drop for ImportedMemory {
    fn drop(&mut self) {
        // SAFETY: every buffer in the memory has been destroyed.
        unsafe { self.device.raw.free_memory(self.handle, None) };
    }
}

fn import_alignment(device: &Device) -> usize {
    let mut limits = vk::PhysicalDeviceExternalMemoryHostPropertiesEXT::default();
    let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut limits);
    let adapter = device.adapter();
    // SAFETY: the adapter is its instance's, and has the extension.
    unsafe {
        adapter
            .instance()
            .get_physical_device_properties2(adapter.handle(), &mut properties);
    }
    let alignment = limits.min_imported_host_pointer_alignment;
    alignment.try_into().unwrap_or(usize::MAX)
}
