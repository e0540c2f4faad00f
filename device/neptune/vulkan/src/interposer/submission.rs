//! Passes a library's uses of the queue to our [`Queue`](crate::Queue).

use ash::vk;

use super::creation::shared_gpu;
use crate::client::use_of_new_semaphore;
use crate::device::array;

pub(super) unsafe extern "system" fn create_semaphore(
    device: vk::Device,
    info: *const vk::SemaphoreCreateInfo<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    output: *mut vk::Semaphore,
) -> vk::Result {
    let gpu = shared_gpu();
    let create = gpu.device.raw.fp_v1_0().create_semaphore;
    // SAFETY: these are the arguments that the caller has for the driver.
    let result = unsafe { create(device, info, allocator, output) };

    if result == vk::Result::SUCCESS
        && let Some(used) = use_of_new_semaphore()
    {
        // SAFETY: the driver has stored the semaphore.
        let semaphore = unsafe { *output };
        gpu.queue.ordering.add_semaphore(semaphore, used);
    }
    result
}

/// Any failure is reported as a loss, which it is by then. Libraries handle that one best.
fn success_or_loss(result: Result<(), vk::Result>) -> vk::Result {
    match result {
        Ok(()) => vk::Result::SUCCESS,
        Err(_) => vk::Result::ERROR_DEVICE_LOST,
    }
}

/// The library has only one queue that takes commands.
pub(super) unsafe extern "system" fn queue_submit2(
    _queue: vk::Queue,
    count: u32,
    batches: *const vk::SubmitInfo2<'_>,
    fence: vk::Fence,
) -> vk::Result {
    let queue = shared_gpu().queue;
    // SAFETY: these are the arguments that the caller has for the driver.
    success_or_loss(unsafe { queue.submit_for_client(array(batches, count), fence) })
}

pub(super) unsafe extern "system" fn queue_bind_sparse(
    handle: vk::Queue,
    count: u32,
    binds: *const vk::BindSparseInfo<'_>,
    fence: vk::Fence,
) -> vk::Result {
    let queue = shared_gpu().queue;
    // SAFETY: these are the arguments that the caller has for the driver.
    success_or_loss(unsafe { queue.bind_sparse(handle, array(binds, count), fence) })
}

/// A library calls this when it has already waited for each of its own submissions. Those of other
/// clients are not its concern, and waiting for them would hold the queue's lock.
pub(super) extern "system" fn device_wait_idle(_: vk::Device) -> vk::Result {
    vk::Result::SUCCESS
}
