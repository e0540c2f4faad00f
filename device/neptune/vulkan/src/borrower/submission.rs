//! Passes a borrower's uses of the queue to our [`Queue`](crate::Queue).

use std::cell::Cell;
use std::time::Duration;

use ash::vk;
use despina_renderer::ContextId;

use crate::device::array;
use crate::interposer::creation::shared_gpu;

thread_local! {
    /// Whose work this thread is submitting.
    static SUBMITTER: Cell<Option<ContextId>> = const { Cell::new(None) };
}

/// Runs a call in which a borrower submits work. `context` is blamed if that hangs the GPU.
pub fn with_submissions_of<T>(context: Option<ContextId>, call: impl FnOnce() -> T) -> T {
    SUBMITTER.set(context);
    let result = call();
    SUBMITTER.set(None);
    result
}

/// Semaphores are refused, as a wait would hold up the work of every context.
pub(super) unsafe extern "system" fn queue_submit(
    _queue: vk::Queue,
    count: u32,
    batches: *const vk::SubmitInfo<'_>,
    fence: vk::Fence,
) -> vk::Result {
    let mut commands = Vec::new();
    // SAFETY: the caller's arrays are as long as it says.
    for batch in unsafe { array(batches, count) } {
        if batch.wait_semaphore_count > 0 || batch.signal_semaphore_count > 0 {
            return vk::Result::ERROR_FEATURE_NOT_PRESENT;
        }
        // SAFETY: as above.
        for &buffer in unsafe { array(batch.p_command_buffers, batch.command_buffer_count) } {
            commands.push(vk::CommandBufferSubmitInfo::default().command_buffer(buffer));
        }
    }
    let batch = vk::SubmitInfo2::default().command_buffer_infos(&commands);
    let queue = shared_gpu().queue;
    // SAFETY: the commands and the fence are those that the caller has for the driver.
    match unsafe { queue.submit_batches(SUBMITTER.get(), &[batch], fence) } {
        Ok(_) => vk::Result::SUCCESS,
        Err(error) => {
            // Whatever the failure, the guest's work has not been done, and never will be.
            queue.declare_loss(error);
            vk::Result::ERROR_DEVICE_LOST
        }
    }
}

pub(super) extern "system" fn queue_wait_idle(_: vk::Queue) -> vk::Result {
    let queue = shared_gpu().queue;
    queue
        .wait(queue.last_point(), Duration::MAX)
        .err()
        .unwrap_or_default()
}

/// A borrower's device is only released once the GPU has finished its work.
pub(super) extern "system" fn device_wait_idle(_: vk::Device) -> vk::Result {
    vk::Result::SUCCESS
}

pub(super) extern "system" fn queue_bind_sparse(
    _queue: vk::Queue,
    _count: u32,
    _binds: *const vk::BindSparseInfo<'_>,
    _fence: vk::Fence,
) -> vk::Result {
    vk::Result::ERROR_FEATURE_NOT_PRESENT
}
