//! The Vulkan functions that a library gets from us and not from the driver.
//!
//! A library looks each function up by name. For most, it gets the driver's own, so they cost
//! nothing more. The two tables here list the rest.
//!
//! | Module | Makes sure that |
//! |---|---|
//! | `creation` | All of the library's devices are one `VkDevice`, with one queue for commands |
//! | `submission` | The queue is used by one thread at a time, and in the right order |
//! | `layouts` | A shared image keeps its contents when a device first uses it |
//! | `buffers` | A buffer can be put in shared memory, and a failed allocation is logged |

#![expect(unsafe_code, reason = "implements Vulkan functions")]

mod buffers;
pub(crate) mod creation;
mod layouts;
mod submission;

use std::ffi::{CStr, c_char};

use ash::vk;

pub use self::buffers::with_buffer_in;
pub use self::layouts::OPENING_LAYOUT;
use crate::adapter::system_loader;
use crate::erased::erased;
use crate::error::OpenError;
use crate::gpu::Gpu;

/// What a library is to call as its `vkGetInstanceProcAddr`.
///
/// The first instance that is made through it is the shared one. Any other is left alone.
pub fn entry_point() -> Result<vk::PFN_vkGetInstanceProcAddr, OpenError> {
    system_loader()?;
    Ok(get_instance_proc_addr)
}

unsafe extern "system" fn get_instance_proc_addr(
    instance: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: these are the arguments that the caller has for the loader.
    let drivers = unsafe { system_loader().ok()?.get_instance_proc_addr(instance, name) }?;
    // SAFETY: Vulkan's names are C strings.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();

    match name {
        b"vkCreateInstance" => erased!(creation::create_instance as PFN_vkCreateInstance),
        _ if !creation::is_shared_instance(instance) => Some(drivers),
        b"vkDestroyInstance" => erased!(creation::destroy_instance as PFN_vkDestroyInstance),
        b"vkGetPhysicalDeviceQueueFamilyProperties" => {
            erased!(creation::queue_families as PFN_vkGetPhysicalDeviceQueueFamilyProperties)
        }
        b"vkGetPhysicalDeviceQueueFamilyProperties2" => {
            erased!(creation::queue_families2 as PFN_vkGetPhysicalDeviceQueueFamilyProperties2)
        }
        b"vkCreateDevice" => erased!(creation::create_device as PFN_vkCreateDevice),
        b"vkGetDeviceProcAddr" => erased!(get_device_proc_addr as PFN_vkGetDeviceProcAddr),
        _ => Some(drivers),
    }
}

unsafe extern "system" fn get_device_proc_addr(
    device: vk::Device,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    let instance = Gpu::get()?.adapter().instance();
    // SAFETY: these are the arguments that the caller has for the loader.
    let drivers = unsafe { instance.get_device_proc_addr(device, name) }?;
    // SAFETY: Vulkan's names are C strings.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();

    match name {
        b"vkDestroyDevice" => erased!(creation::destroy_device as PFN_vkDestroyDevice),
        b"vkCreateSemaphore" => erased!(submission::create_semaphore as PFN_vkCreateSemaphore),
        b"vkQueueSubmit2" => erased!(submission::queue_submit2 as PFN_vkQueueSubmit2),
        b"vkQueueBindSparse" => erased!(submission::queue_bind_sparse as PFN_vkQueueBindSparse),
        b"vkDeviceWaitIdle" => erased!(submission::device_wait_idle as PFN_vkDeviceWaitIdle),
        // These would use the queue without its lock.
        b"vkQueueSubmit" | b"vkQueueWaitIdle" => None,
        b"vkCmdPipelineBarrier2" => {
            erased!(layouts::cmd_pipeline_barrier2 as PFN_vkCmdPipelineBarrier2)
        }
        b"vkAllocateMemory" => erased!(buffers::allocate_memory as PFN_vkAllocateMemory),
        b"vkGetDeviceBufferMemoryRequirements" => {
            erased!(buffers::memory_requirements as PFN_vkGetDeviceBufferMemoryRequirements)
        }
        b"vkCreateBuffer" => erased!(buffers::create_buffer as PFN_vkCreateBuffer),
        b"vkBindBufferMemory" => erased!(buffers::bind_buffer_memory as PFN_vkBindBufferMemory),
        b"vkDestroyBuffer" => erased!(buffers::destroy_buffer as PFN_vkDestroyBuffer),
        _ => Some(drivers),
    }
}
