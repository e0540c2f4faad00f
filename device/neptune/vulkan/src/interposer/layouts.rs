//! Keeps the contents of a shared image when a device first uses it.
//!
//! A library may take an image that is new to it for one whose layout is undefined. A barrier from
//! that layout lets the driver discard the pixels, although they are another process's.

use ash::vk;

use super::creation::shared_gpu;
use crate::device::array;

/// Have a device move a shared image to this layout before any other use, and then back to
/// `GENERAL`. Nobody means to discard an image that is about to be read, so the barrier is known
/// for what it is, and gets the layout that the image really has.
pub const OPENING_LAYOUT: vk::ImageLayout = vk::ImageLayout::TRANSFER_SRC_OPTIMAL;

pub(super) unsafe extern "system" fn cmd_pipeline_barrier2(
    commands: vk::CommandBuffer,
    info: *const vk::DependencyInfo<'_>,
) {
    let gpu = shared_gpu();
    let opens_shared_image = |barrier: &vk::ImageMemoryBarrier2<'_>| {
        barrier.old_layout == vk::ImageLayout::UNDEFINED
            && barrier.new_layout == OPENING_LAYOUT
            && gpu.queue.ordering.is_shared(barrier.image)
    };

    // SAFETY: the caller's argument is valid, and has as many barriers as it says.
    let (info, barriers) = unsafe {
        let info = &*info;
        let count = info.image_memory_barrier_count;
        (info, array(info.p_image_memory_barriers, count))
    };
    if !barriers.iter().any(opens_shared_image) {
        // SAFETY: these are the arguments that the caller has for the driver.
        return unsafe { gpu.device.raw.cmd_pipeline_barrier2(commands, info) };
    }

    let mut barriers = barriers.to_vec();
    for barrier in &mut barriers {
        if opens_shared_image(barrier) {
            barrier.old_layout = vk::ImageLayout::GENERAL;
            barrier.src_stage_mask = vk::PipelineStageFlags2::ALL_COMMANDS;
            barrier.src_access_mask = vk::AccessFlags2::MEMORY_WRITE;
        }
    }
    let corrected = info.image_memory_barriers(&barriers);
    // SAFETY: between submissions, a shared image is in the layout that was put in.
    unsafe { gpu.device.raw.cmd_pipeline_barrier2(commands, &corrected) };
}
