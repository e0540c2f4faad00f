//! A borrower's memory and buffers.
//!
//! New memory may hold what another program left in it, and the borrower hands it to the guest as it
//! is. So each allocation is cleared here, unless it is the guest's own memory.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use ash::vk::{self, BufferUsageFlags as Usage};
use despina_renderer::guest_warn;
use parking_lot::Mutex;

use crate::commands::CommandBuffer;
use crate::gpu::Gpu;
use crate::imported::{HANDLE_TYPE, ImportedMemory};
use crate::interposer::creation::shared_gpu;

/// A buffer of a multiple of this size needs no more memory than that.
const BUFFER_GRANULARITY: u64 = 256;

/// The imports that a borrower takes for its own allocations.
static IMPORTS: Mutex<BTreeMap<vk::DeviceMemory, ImportedMemory>> = Mutex::new(BTreeMap::new());

thread_local! {
    static NEXT_ALLOCATION: RefCell<Option<ImportedMemory>> = const { RefCell::new(None) };
    static ARE_BUFFERS_IMPORTED: Cell<bool> = const { Cell::new(false) };
}

/// Runs a call in which a borrower makes one allocation, of host-visible memory and of the size of
/// `memory`, and gives it that.
pub fn with_allocation_in<T>(memory: ImportedMemory, call: impl FnOnce() -> T) -> T {
    NEXT_ALLOCATION.set(Some(memory));
    let result = call();
    NEXT_ALLOCATION.set(None);
    result
}

/// Runs a call in which a borrower makes buffers in such an allocation.
pub fn with_imported_buffers<T>(call: impl FnOnce() -> T) -> T {
    ARE_BUFFERS_IMPORTED.set(true);
    let result = call();
    ARE_BUFFERS_IMPORTED.set(false);
    result
}

pub(super) unsafe extern "system" fn allocate_memory(
    _device: vk::Device,
    info: *const vk::MemoryAllocateInfo<'_>,
    _allocator: *const vk::AllocationCallbacks<'_>,
    output: *mut vk::DeviceMemory,
) -> vk::Result {
    let allocated = match NEXT_ALLOCATION.take() {
        Some(import) => {
            let memory = import.handle();
            IMPORTS.lock().insert(memory, import);
            Ok(memory)
        }
        // SAFETY: the create-info is the one that the caller has for the driver.
        None => unsafe { allocate_zeros(shared_gpu(), *info) },
    };
    match allocated {
        Ok(memory) => {
            // SAFETY: the caller has given room for the result.
            unsafe { *output = memory };
            vk::Result::SUCCESS
        }
        Err(error) => {
            // SAFETY: the create-info is valid.
            let size = unsafe { (*info).allocation_size };
            guest_warn!("the GPU's driver cannot allocate {size} bytes of memory: {error:?}");
            error
        }
    }
}

/// # Safety
/// The create-info is valid, and the memory is not to be dedicated.
unsafe fn allocate_zeros(
    gpu: Gpu,
    mut info: vk::MemoryAllocateInfo<'_>,
) -> Result<vk::DeviceMemory, vk::Result> {
    info.allocation_size = info.allocation_size.next_multiple_of(BUFFER_GRANULARITY);
    // SAFETY: the caller vouches for the create-info.
    let memory = unsafe { gpu.device.raw.allocate_memory(&info, None) }?;

    let memory_type =
        gpu.adapter().memory_properties().memory_types[info.memory_type_index as usize];
    let coherent = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
    // SAFETY: the memory is new, and has that size and type.
    let cleared = unsafe {
        // The GPU would clear it too late, after the host had begun to write.
        if memory_type.property_flags.contains(coherent) {
            clear_on_host(gpu, memory, info.allocation_size)
        } else {
            clear_on_gpu(gpu, memory, &info)
        }
    };
    if let Err(error) = cleared {
        free_when_idle(gpu, memory);
        return Err(error);
    }
    Ok(memory)
}

/// # Safety
/// The memory is coherent, has this size, and is not mapped.
unsafe fn clear_on_host(gpu: Gpu, memory: vk::DeviceMemory, size: u64) -> Result<(), vk::Result> {
    let length = usize::try_from(size).map_err(|_| vk::Result::ERROR_OUT_OF_HOST_MEMORY)?;
    let device = &gpu.device.raw;
    // SAFETY: the caller promises it.
    unsafe {
        let start = device.map_memory(memory, 0, size, vk::MemoryMapFlags::empty())?;
        if start.is_null() {
            return Err(vk::Result::ERROR_OUT_OF_HOST_MEMORY);
        }
        start.cast::<u8>().write_bytes(0, length);
        device.unmap_memory(memory);
    }
    Ok(())
}

/// # Safety
/// The memory was allocated with this create-info, and is not dedicated.
unsafe fn clear_on_gpu(
    gpu: Gpu,
    memory: vk::DeviceMemory,
    info: &vk::MemoryAllocateInfo<'_>,
) -> Result<(), vk::Result> {
    let device = &gpu.device.raw;
    let mut commands = CommandBuffer::new(gpu.device)?;
    let buffer_info = vk::BufferCreateInfo::default()
        .size(info.allocation_size)
        .usage(Usage::TRANSFER_DST);
    // SAFETY: the create-info is valid.
    let buffer = unsafe { device.create_buffer(&buffer_info, None) }?;
    // SAFETY: the buffer is only bound to memory that meets its requirements. It and the commands
    // are kept below until they have run.
    let submitted = unsafe {
        let requirements = device.get_buffer_memory_requirements(buffer);
        let fits = requirements.size <= info.allocation_size
            && requirements.memory_type_bits & (1 << info.memory_type_index) != 0;
        let bound = match fits {
            true => device.bind_buffer_memory(buffer, memory, 0),
            false => Err(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY),
        };
        bound.and_then(|()| {
            commands.submit(gpu.queue, |commands| {
                device.cmd_fill_buffer(commands, buffer, 0, vk::WHOLE_SIZE, 0);
            })
        })
    };
    gpu.queue.keep_until_idle(commands);
    gpu.queue.on_idle(move || {
        if !gpu.device.is_lost() {
            // SAFETY: the GPU has finished with the buffer.
            unsafe { gpu.device.raw.destroy_buffer(buffer, None) };
        }
    });
    submitted.map(|_| ())
}

pub(super) extern "system" fn free_memory(
    _device: vk::Device,
    memory: vk::DeviceMemory,
    _allocator: *const vk::AllocationCallbacks<'_>,
) {
    // An import is freed as it is dropped.
    if IMPORTS.lock().remove(&memory).is_none() && memory != vk::DeviceMemory::null() {
        free_when_idle(shared_gpu(), memory);
    }
}

/// The borrower does not know that we may still be clearing the memory.
fn free_when_idle(gpu: Gpu, memory: vk::DeviceMemory) {
    gpu.queue.on_idle(move || {
        if !gpu.device.is_lost() {
            // SAFETY: its owner has given the memory up, and the GPU has finished with it.
            unsafe { gpu.device.raw.free_memory(memory, None) };
        }
    });
}

/// Every buffer gets every usage, so that no use of one is invalid.
pub(super) unsafe extern "system" fn create_buffer(
    device: vk::Device,
    info: *const vk::BufferCreateInfo<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    output: *mut vk::Buffer,
) -> vk::Result {
    // SAFETY: the caller's create-info is valid.
    let mut info = unsafe { *info };
    info.usage |= Usage::TRANSFER_SRC
        | Usage::TRANSFER_DST
        | Usage::UNIFORM_BUFFER
        | Usage::UNIFORM_TEXEL_BUFFER
        | Usage::STORAGE_TEXEL_BUFFER
        | Usage::INDEX_BUFFER
        | Usage::VERTEX_BUFFER
        | Usage::INDIRECT_BUFFER
        | Usage::TRANSFORM_FEEDBACK_BUFFER_EXT
        | Usage::TRANSFORM_FEEDBACK_COUNTER_BUFFER_EXT;
    let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(HANDLE_TYPE);
    if ARE_BUFFERS_IMPORTED.get() {
        info = info.push_next(&mut external);
    }
    let create = shared_gpu().device.raw.fp_v1_0().create_buffer;
    // SAFETY: the device has the extensions for what was added to the caller's arguments.
    unsafe { create(device, &info, allocator, output) }
}
