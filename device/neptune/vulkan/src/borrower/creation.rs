//! Gives a borrower the instance and the device that exist, whatever it asks for.

use std::ffi::{CStr, c_char};

use ash::vk;

use crate::features::LENT_EXTENSIONS;
use crate::interposer::creation::shared_gpu;

pub(super) unsafe extern "system" fn create_instance(
    _info: *const vk::InstanceCreateInfo<'_>,
    _allocator: *const vk::AllocationCallbacks<'_>,
    output: *mut vk::Instance,
) -> vk::Result {
    // SAFETY: the caller has given room for the result.
    unsafe { *output = shared_gpu().adapter().instance().handle() };
    vk::Result::SUCCESS
}

pub(super) unsafe extern "system" fn create_device(
    adapter: vk::PhysicalDevice,
    _info: *const vk::DeviceCreateInfo<'_>,
    _allocator: *const vk::AllocationCallbacks<'_>,
    output: *mut vk::Device,
) -> vk::Result {
    let gpu = shared_gpu();
    if adapter != gpu.adapter().handle() {
        return vk::Result::ERROR_INITIALIZATION_FAILED;
    }
    // SAFETY: the caller has given room for the result.
    unsafe { *output = gpu.device.handle() };
    vk::Result::SUCCESS
}

/// Lists only what the device has enabled for a borrower.
pub(super) unsafe extern "system" fn extensions(
    _adapter: vk::PhysicalDevice,
    _layer: *const c_char,
    count: *mut u32,
    output: *mut vk::ExtensionProperties,
) -> vk::Result {
    let adapter = shared_gpu().adapter();
    let mut listed = 0;
    // With this, vkd3d gives every null view the type of a null buffer, on which lavapipe crashes.
    let is_safe =
        |name: &CStr| name != ash::ext::mutable_descriptor_type::NAME || !adapter.is_cpu();
    for extension in LENT_EXTENSIONS
        .iter()
        .filter(|name| is_safe(name))
        .filter_map(|name| adapter.extension(name))
    {
        // SAFETY: the output is null, or has room for as many as `count` says.
        unsafe {
            if !output.is_null() {
                if listed == *count {
                    return vk::Result::INCOMPLETE;
                }
                output.add(listed as usize).write(*extension);
            }
        }
        listed += 1;
    }
    // SAFETY: the caller has given room for the count.
    unsafe { *count = listed };
    vk::Result::SUCCESS
}
