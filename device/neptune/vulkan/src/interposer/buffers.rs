//! Puts one of a library's buffers in shared memory, so that the GPU reads what the guest writes.
//!
//! A library cuts most buffers out of a few large `VkBuffer`s, with no call to Vulkan. But first it
//! asks which usages those can have, and we say that transform feedback is not among them. So a
//! buffer with that usage gets a `VkBuffer` of its own, which we can bind to other memory.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use ash::vk::{self, BufferUsageFlags as Usage};
use despina_renderer::guest_warn;
use parking_lot::Mutex;

use super::creation::shared_gpu;
use crate::imported::ImportedMemory;

const OWN_BUFFER_USAGE: Usage = Usage::TRANSFORM_FEEDBACK_BUFFER_EXT;

/// The buffers that are in imported memory, each with a reference to it.
static PLACED: Mutex<BTreeMap<vk::Buffer, Arc<ImportedMemory>>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// Where this thread's next buffer with that usage is to be.
    static NEXT_PLACE: RefCell<Option<Arc<ImportedMemory>>> = const { RefCell::new(None) };
}

/// Runs a call in which a library creates a buffer for transform feedback, and puts that buffer in
/// `memory`. Returns whether it is there, and the call's result.
///
/// The buffer has a reference to the memory until the library destroys it, which is after the GPU's
/// last use. The library's own pointer to the buffer's contents leads to memory that nothing reads.
pub fn with_buffer_in<T>(memory: &Arc<ImportedMemory>, call: impl FnOnce() -> T) -> (bool, T) {
    NEXT_PLACE.set(Some(memory.clone()));
    let result = call();
    let is_placed = NEXT_PLACE.take().is_none();
    (is_placed, result)
}

pub(super) unsafe extern "system" fn memory_requirements(
    device: vk::Device,
    info: *const vk::DeviceBufferMemoryRequirements<'_>,
    output: *mut vk::MemoryRequirements2<'_>,
) {
    let shared = shared_gpu().device;
    let query = shared.raw.fp_v1_3().get_device_buffer_memory_requirements;
    // SAFETY: these are the arguments that the caller has for the driver.
    unsafe {
        query(device, info, output);
        let usage = (*(*info).p_create_info).usage;
        if shared.can_import_memory() && usage.contains(OWN_BUFFER_USAGE) {
            (*output).memory_requirements.memory_type_bits = 0;
        }
    }
}

pub(super) unsafe extern "system" fn create_buffer(
    device: vk::Device,
    info: *const vk::BufferCreateInfo<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    output: *mut vk::Buffer,
) -> vk::Result {
    let create = shared_gpu().device.raw.fp_v1_0().create_buffer;
    // SAFETY: these are the arguments that the caller has for the driver.
    unsafe {
        if let Some(buffer) = create_in_next_place(&*info) {
            *output = buffer;
            return vk::Result::SUCCESS;
        }
        create(device, info, allocator, output)
    }
}

/// # Safety
/// The create-info is valid.
unsafe fn create_in_next_place(info: &vk::BufferCreateInfo<'_>) -> Option<vk::Buffer> {
    // If the library has not believed us, one of its large buffers has this usage, with all others.
    let is_wanted = info.usage.contains(OWN_BUFFER_USAGE)
        && !info
            .usage
            .contains(Usage::TRANSFORM_FEEDBACK_COUNTER_BUFFER_EXT)
        && info.p_next.is_null();
    if !is_wanted {
        return None;
    }

    let memory = NEXT_PLACE.with_borrow(Clone::clone)?;
    // SAFETY: the caller vouches for the create-info, which has no chain.
    let buffer = unsafe { memory.create_buffer(info) }?;
    NEXT_PLACE.set(None);
    PLACED.lock().insert(buffer, memory);
    Some(buffer)
}

pub(super) unsafe extern "system" fn bind_buffer_memory(
    device: vk::Device,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    offset: vk::DeviceSize,
) -> vk::Result {
    if PLACED.lock().contains_key(&buffer) {
        return vk::Result::SUCCESS;
    }
    let bind = shared_gpu().device.raw.fp_v1_0().bind_buffer_memory;
    // SAFETY: these are the arguments that the caller has for the driver.
    unsafe { bind(device, buffer, memory, offset) }
}

pub(super) unsafe extern "system" fn destroy_buffer(
    device: vk::Device,
    buffer: vk::Buffer,
    allocator: *const vk::AllocationCallbacks<'_>,
) {
    // The entry goes first, as a new buffer can have the handle as soon as it is free.
    let memory = PLACED.lock().remove(&buffer);
    let destroy = shared_gpu().device.raw.fp_v1_0().destroy_buffer;
    // SAFETY: these are the arguments that the caller has for the driver.
    unsafe { destroy(device, buffer, allocator) };
    drop(memory);
}

pub(super) unsafe extern "system" fn allocate_memory(
    device: vk::Device,
    info: *const vk::MemoryAllocateInfo<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    output: *mut vk::DeviceMemory,
) -> vk::Result {
    let allocate = shared_gpu().device.raw.fp_v1_0().allocate_memory;
    // SAFETY: these are the arguments that the caller has for the driver.
    let (result, info) = unsafe { (allocate(device, info, allocator, output), &*info) };
    if result != vk::Result::SUCCESS {
        guest_warn!(
            "the GPU's driver cannot allocate {} bytes of memory type {}: {result:?}",
            info.allocation_size,
            info.memory_type_index
        );
    }
    result
}
