//! The calls that submit work to the GPU or wait for it: flushes, fences and events.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::sync::Arc;

use despina_ring::{Fence, Naming};
use despina_wire::neptune::calls::{
    device_context, device_context3, device_context4, device5, dxgi_device2, fence,
};
use despina_wire::neptune::interfaces::{self, Device5, DeviceContext, DxgiDevice2};
use despina_wire::neptune::{Done, EventToken, HResult, Interface, ObjectId, WideResult};

use super::arguments::{known_interface, present};
use super::handler::{Forward, Handle};
use super::returned::only_validated;
use crate::dxvk::Device;
use crate::dxvk::com::Com;
use crate::error::CallError;
use crate::executor::{Executor, SignalCall};
use crate::objects::{Object, Role};

const NO_EVENT: EventToken = EventToken(0);

/// The device whose immediate context has this id. A deferred context cannot submit.
fn device_of_immediate_context(
    executor: &Executor,
    id: ObjectId,
) -> Result<Arc<Device>, CallError> {
    executor.objects.target::<DeviceContext>(id)?;
    if executor.objects.recording(id).is_some() {
        return Err(HResult::INVALID_CALL.into());
    }
    executor.objects.device_of(id)
}

/// Fires the event of a call that has failed for good. Otherwise the token's next call would be
/// paired with this one's arm.
fn fire_event_on_failure<T>(
    executor: &Executor,
    event: EventToken,
    outcome: &Result<T, CallError>,
) {
    match *outcome {
        Ok(_) => {}
        Err(CallError::UnknownObject(id)) if executor.objects.may_yet_appear(id) => {}
        Err(_) => {
            let _fires_when_dropped = executor.context.events.claim(event);
        }
    }
}

/// Submits, and fires the event when the GPU has finished.
fn flush_with_event(executor: &mut Executor, device: &Device, event: EventToken) {
    let trigger = executor.context.events.claim(event);
    if let Some(trigger) = &trigger {
        trigger.lift_deadline();
    }
    executor.end_frame_if_due();
    device.submit_then(move || drop(trigger));
}

impl Handle<'_> for device_context::Flush {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let device = device_of_immediate_context(executor, target)?;

        // Triton ends each frame with a signal and then a flush. The signal has submitted all there
        // is, and the flush would wait for DXVK's threads a second time.
        let signal_just_before = SignalCall {
            device_context: target,
            command_index: executor.command_count.wrapping_sub(1),
        };
        if executor.last_signal == Some(signal_just_before) {
            return Ok(Done);
        }

        executor.end_frame_if_due();
        if device.shares_textures() {
            // A flush is how a guest hands a shared texture to another device, so the work must be
            // on the queue when it returns. DXVK's `Flush` does not promise that.
            device.submit();
            Ok(Done)
        } else {
            self.forward(executor, target)
        }
    }
}

impl Handle<'_> for device_context3::Flush1 {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let device = device_of_immediate_context(executor, target);
        fire_event_on_failure(executor, self.event, &device);
        let device = device?;

        flush_with_event(executor, &device, self.event);
        Ok(Done)
    }
}

impl Handle<'_> for dxgi_device2::EnqueueSetEvent {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        executor.objects.target::<DxgiDevice2>(target)?;
        let device = executor.objects.device_of(target)?;
        flush_with_event(executor, &device, self.event);
        Ok(HResult::OK)
    }
}

/// The fence's value is kept in a [`Fence`]. DXVK's fence only provides the object's other methods:
/// it is never signalled, and the guest's flags are never needed.
impl Handle<'_> for device5::CreateFence {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let d3d11 = executor.objects.target::<Device5>(target)?;
        let iid = present(self.returned_interface.as_ref(), "returned_interface")?;
        let interface = known_interface(iid)?;

        // SAFETY: the method stores a new reference to the interface that is asked for.
        let com = unsafe {
            Com::<interfaces::Fence>::receive(|made| {
                d3d11.create_fence(0, 0, &Interface::Fence.iid(), made)
            })
        }?;
        let device = executor.objects.device_of(target)?;
        let mut object = Object::new(com, Some(device)).query(interface)?;
        object.role = Role::Fence(Arc::new(Fence::new(self.initial_value)));

        let id = self.fence;
        executor
            .objects
            .insert(id.erase(), object, Naming::AsOffered);
        Ok(only_validated(HResult::OK, id))
    }
}

/// Submits the device's work, and raises the fence when the GPU has finished that.
impl Handle<'_> for device_context4::Signal {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let device = device_of_immediate_context(executor, target)?;
        let fence = executor.objects.fence(self.fence.erase())?.clone();
        executor.end_frame_if_due();

        let value = self.value;
        let loss = executor.backend.loss();
        fence.note_submitted(value);
        device.submit_then(move || {
            if loss.has_happened() {
                fence.abandon();
            } else {
                fence.complete(value);
            }
        });

        executor.last_signal = Some(SignalCall {
            device_context: target,
            command_index: executor.command_count,
        });
        Ok(HResult::OK)
    }
}

/// There is nothing to wait for. All devices share one queue, so work that was signalled is already
/// ahead of whatever follows this, and a signal that is yet to come could only come from behind it.
impl Handle<'_> for device_context4::Wait {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        device_of_immediate_context(executor, target)?;
        executor.objects.fence(self.fence.erase())?;
        Ok(HResult::OK)
    }
}

impl Handle<'_> for fence::GetCompletedValue {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<WideResult, CallError> {
        Ok(executor.objects.fence(target)?.completed_value().into())
    }
}

impl Handle<'_> for fence::SetEventOnCompletion {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let fence = executor.objects.fence(target);
        fire_event_on_failure(executor, self.event, &fence);
        let fence = fence?;

        let events = &executor.context.events;
        if let Some(trigger) = events.claim(self.event) {
            if events.has_too_many_triggers() {
                return Err(CallError::Limit("events that wait for a fence"));
            }
            fence.fire_at(self.value, trigger)?;
        } else if self.event == NO_EVENT && fence.completed_value() < self.value {
            // With no event the call itself waits, which here means that it is tried again for a
            // while.
            return Err(CallError::FenceNotReached);
        }
        Ok(HResult::OK)
    }
}
