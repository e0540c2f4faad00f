//! How the user-mode driver learns that the GPU has finished a frame.
//!
//! The driver signals a Direct3D fence after each frame, and asks for an event when the fence gets
//! there. The host cannot set a guest's event. So the event is tied to a virtio-gpu fence, whose
//! reply interrupts the guest.

use core::sync::atomic::Ordering;

use despina_wire::gpu::Timeline;
use despina_wire::neptune::calls::{device_context, device_context4, device5, fence};
use despina_wire::neptune::interfaces::{Device5, DeviceContext4, Fence};
use despina_wire::neptune::transport::{ArmFence, ArmFlags, EventRegister, RegisterFence};
use despina_wire::neptune::{EventToken, Id, Interface, ObjectId};

use super::ring::Ring;
use crate::Result;
use crate::error::check_hresult;
use crate::kernel::{RequestId, Shmem};

/// The value of the event's handle, which is the same for every frame.
const EVENT: EventToken = EventToken(0x2c8);
const FEEDBACK_POOL_SIZE: usize = 16 << 10;
/// The offset in the feedback pool at which the host publishes the fence's value.
const FEEDBACK_SLOT: u32 = 0;

/// The fence that counts a device's frames.
pub(super) struct FrameFence {
    fence: Id<Fence>,
    feedback_pool: Shmem,
    submitted_frames: u64,
}

impl FrameFence {
    pub(super) fn new(ring: &mut Ring, device: Id<Device5>) -> Result<Self> {
        let fence = ring.process.new_id();
        let create = device5::CreateFence {
            returned_interface: Some(Interface::Fence.iid()),
            fence,
            ..Default::default()
        };
        ring.send(device, &create)?;

        let fence = fence.erase();
        let feedback_pool = ring.new_pool(FEEDBACK_POOL_SIZE)?;
        let register = RegisterFence {
            blob: feedback_pool.resource,
            offset: FEEDBACK_SLOT,
        };
        ring.post(fence, &register)?;
        ring.post(ObjectId::NULL, &EventRegister { token: EVENT })?;

        Ok(Self {
            fence: Id::new(fence),
            feedback_pool,
            submitted_frames: 0,
        })
    }

    /// Submits a frame. Returns a request that is answered when the GPU has finished it.
    pub(super) fn submit_frame(
        &mut self,
        ring: &mut Ring,
        context: Id<DeviceContext4>,
    ) -> Result<RequestId> {
        self.submitted_frames += 1;
        let fence = self.fence;
        let value = self.submitted_frames;
        ring.send(context, &device_context4::Signal { fence, value })?;
        ring.send(context, &device_context::Flush {})?;

        // The next virtio-gpu fence on this timeline is held back until the event is set.
        let timeline = ring.process.next_event_timeline();
        let arm = ArmFence {
            token: EVENT,
            timeline: Timeline(timeline.into()),
            flags: ArmFlags::empty(),
        };
        check_hresult("Arming a fence", ring.request(ObjectId::NULL, &arm)?)?;
        let request = ring.process.transport.submit(timeline, &[])?;

        let set_event = fence::SetEventOnCompletion {
            value,
            event: EVENT,
        };
        check_hresult("SetEventOnCompletion", ring.ask(fence, &set_event)?)?;
        Ok(request)
    }

    /// Whether the value that the host has published is that of the last frame.
    pub(super) fn is_published(&self) -> bool {
        let published = self.feedback_pool.memory.u64_at(FEEDBACK_SLOT as usize);
        published.load(Ordering::Acquire) == self.submitted_frames
    }
}
