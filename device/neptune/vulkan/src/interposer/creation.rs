//! Gives each of a library's devices the same `VkDevice`.
//!
//! The library's first request creates it, so it has just the features that the library would have
//! on its own. Neither it nor its instance is ever destroyed.

use std::sync::OnceLock;

use ash::vk;
use parking_lot::Mutex;

use crate::adapter::{Adapter, graphics_queue_family, system_loader};
use crate::device::Device;
use crate::gpu::Gpu;

static INSTANCE: OnceLock<ash::Instance> = OnceLock::new();

pub(super) fn is_shared_instance(instance: vk::Instance) -> bool {
    INSTANCE
        .get()
        .is_some_and(|shared| shared.handle() == instance)
}

fn shared_instance() -> &'static ash::Instance {
    INSTANCE
        .get()
        .expect("the function was looked up on the shared instance")
}

/// The GPU, for a function that was looked up on its device.
pub(crate) fn shared_gpu() -> Gpu {
    Gpu::get().expect("the function was looked up on the shared device")
}

pub(super) unsafe extern "system" fn create_instance(
    info: *const vk::InstanceCreateInfo<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    output: *mut vk::Instance,
) -> vk::Result {
    let Ok(loader) = system_loader() else {
        return vk::Result::ERROR_INITIALIZATION_FAILED;
    };
    // SAFETY: these are the arguments that the caller has for the loader.
    unsafe {
        match loader.create_instance(&*info, allocator.as_ref()) {
            Ok(instance) => {
                *output = instance.handle();
                INSTANCE.get_or_init(|| instance);
                vk::Result::SUCCESS
            }
            Err(error) => error,
        }
    }
}

pub(crate) extern "system" fn destroy_instance(
    _: vk::Instance,
    _: *const vk::AllocationCallbacks<'_>,
) {
}

/// Leaves the families other than the first for graphics good for nothing but sparse binding. The
/// library then puts all of its commands on one queue.
fn hide_other_families(mut families: Vec<&mut vk::QueueFlags>) {
    let graphics = graphics_queue_family(families.iter().map(|flags| **flags));
    for (index, flags) in (0..).zip(&mut families) {
        if Some(index) != graphics {
            **flags &= vk::QueueFlags::SPARSE_BINDING;
        }
    }
}

/// The elements that a call which lists things has filled in.
///
/// # Safety
/// `start` is null or has `count` elements, to which nothing else refers.
unsafe fn filled<'a, T>(start: *mut T, count: u32) -> &'a mut [T] {
    if start.is_null() {
        return &mut [];
    }
    // SAFETY: the caller promises it.
    unsafe { std::slice::from_raw_parts_mut(start, count as usize) }
}

pub(crate) unsafe extern "system" fn queue_families(
    adapter: vk::PhysicalDevice,
    count: *mut u32,
    output: *mut vk::QueueFamilyProperties,
) {
    let list = shared_instance()
        .fp_v1_0()
        .get_physical_device_queue_family_properties;
    // SAFETY: these are the arguments that the caller has for the driver, which fills them in.
    let families = unsafe {
        list(adapter, count, output);
        filled(output, *count)
    };
    let flags = families.iter_mut().map(|family| &mut family.queue_flags);
    hide_other_families(flags.collect());
}

pub(super) unsafe extern "system" fn queue_families2(
    adapter: vk::PhysicalDevice,
    count: *mut u32,
    output: *mut vk::QueueFamilyProperties2<'_>,
) {
    let list = shared_instance()
        .fp_v1_1()
        .get_physical_device_queue_family_properties2;
    // SAFETY: these are the arguments that the caller has for the driver, which fills them in.
    let families = unsafe {
        list(adapter, count, output);
        filled(output, *count)
    };
    let flags = families
        .iter_mut()
        .map(|family| &mut family.queue_family_properties.queue_flags);
    hide_other_families(flags.collect());
}

pub(super) unsafe extern "system" fn create_device(
    adapter: vk::PhysicalDevice,
    info: *const vk::DeviceCreateInfo<'_>,
    _allocator: *const vk::AllocationCallbacks<'_>,
    output: *mut vk::Device,
) -> vk::Result {
    // SAFETY: these are the arguments that the caller has for the driver.
    unsafe {
        match existing_or_new_gpu(adapter, &*info) {
            Ok(gpu) => {
                *output = gpu.device.handle();
                vk::Result::SUCCESS
            }
            Err(error) => error,
        }
    }
}

/// # Safety
/// The arguments are valid for `vkCreateDevice`. The library asks for the same each time.
unsafe fn existing_or_new_gpu(
    adapter: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo<'_>,
) -> Result<Gpu, vk::Result> {
    static CREATION: Mutex<()> = Mutex::new(());
    const FAILED: vk::Result = vk::Result::ERROR_INITIALIZATION_FAILED;

    let _guard = CREATION.lock();
    if let Some(gpu) = Gpu::get() {
        let is_same_adapter = gpu.adapter().handle() == adapter;
        return is_same_adapter.then_some(gpu).ok_or(FAILED);
    }

    let adapter = Adapter::of(shared_instance().clone(), adapter).map_err(|_| FAILED)?;
    // SAFETY: the caller vouches for the create-info.
    let device = unsafe { Device::create(adapter, info) }?;
    Gpu::start(device).map_err(|_| FAILED)
}

pub(crate) extern "system" fn destroy_device(_: vk::Device, _: *const vk::AllocationCallbacks<'_>) {
}
