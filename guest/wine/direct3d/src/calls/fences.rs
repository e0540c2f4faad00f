//! Windows events that are set when the GPU has done something.
//!
//! The host shares no fences, so only this process can signal one. An event for a value that nobody
//! has signalled yet therefore waits here, and goes to the completion thread with the signal.

use alloc::vec::Vec;

use despina_wire::neptune::calls::device_context3::Flush1;
use despina_wire::neptune::calls::fence::GetCompletedValue;
use despina_wire::neptune::types::ContextType;
use despina_wire::neptune::{EventToken, Guid, HResult};
use windows::Win32::System::Threading::{CreateEventW, INFINITE, WaitForSingleObject};

use super::forward;
use crate::arguments::{read, to_result};
use crate::com::{Object, Pointer};
use crate::host::host;
use crate::state::context::{deferred_state, lock_context};
use crate::state::device::immediate_context;
use crate::state::sharing::has_shared_a_texture;
use crate::system::sync::Mutex;
use crate::system::{OwnedHandle, PendingEvent};

const NO_EVENT: EventToken = EventToken(0);

#[derive(Default)]
struct FenceState(Mutex<Signals>);

#[derive(Default)]
struct Signals {
    /// The fence's value once the GPU has caught up.
    latest: u64,
    waiting: Vec<AwaitedValue>,
}

/// An event for a value that nobody has signalled yet.
struct AwaitedValue {
    value: u64,
    event: PendingEvent,
}

pub(crate) unsafe extern "system" fn device5_create_fence(
    this: Pointer,
    initial_value: u64,
    flags: u32,
    iid: *const Guid,
    output: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: Direct3D's contract, and the output has been written.
    unsafe {
        let result = forward::device5_create_fence(this, initial_value, flags, iid, output);
        if let Some(fence) = read(output).flatten()
            && let Some(state) = fence.object().state::<FenceState>()
        {
            state.0.lock().latest = initial_value;
        }
        result
    }
}

pub(crate) unsafe extern "system" fn device_context4_signal(
    this: Pointer,
    fence: Option<Pointer>,
    value: u64,
) -> HResult {
    // SAFETY: Direct3D's contract.
    let context = unsafe { this.object() };
    // SAFETY: Direct3D's contract.
    let state = fence.and_then(|fence| unsafe { fence.object() }.state::<FenceState>());
    let Some(state) = state else {
        return HResult::INVALID_ARG;
    };
    let _guard = lock_context(context);
    let mut signals = state.0.lock();
    // SAFETY: Direct3D's contract.
    let result = unsafe { forward::device_context4_signal(this, fence, value) };
    // The fence of a removed device has reached every value.
    let reached = match result {
        HResult::OK => value,
        HResult::DEVICE_REMOVED => u64::MAX,
        _ => return result,
    };
    signals.latest = reached;

    let due: Vec<_> = signals
        .waiting
        .extract_if(.., |awaited| awaited.value <= reached)
        .collect();
    if !due.is_empty() {
        host().after_gpu(context.id, move || {
            for awaited in due {
                awaited.event.set();
            }
        });
    }
    result
}

/// With no event, the call itself waits.
pub(crate) unsafe extern "system" fn fence_set_event_on_completion(
    this: Pointer,
    value: u64,
    event: EventToken,
) -> HResult {
    // SAFETY: Direct3D's contract.
    let fence = unsafe { this.object() };
    if event != NO_EVENT {
        return to_result(set_event_at(fence, value, event));
    }
    // SAFETY: the event has no attributes and no name.
    let Ok(own) = unsafe { CreateEventW(None, false, false, None) }.map(OwnedHandle) else {
        return HResult::OUT_OF_MEMORY;
    };
    let result = set_event_at(fence, value, EventToken(own.0.0 as u64));
    if result.is_ok() {
        // SAFETY: the handle is an event of ours.
        unsafe { WaitForSingleObject(own.0, INFINITE) };
    }
    to_result(result)
}

/// Has an event set when a fence reaches a value.
fn set_event_at(fence: &Object, value: u64, event: EventToken) -> Result<(), HResult> {
    let state = fence.state::<FenceState>().ok_or(HResult::INVALID_ARG)?;
    let mut signals = state.0.lock();
    let context = immediate_context(fence)?;
    let event = PendingEvent::new(event)?;
    if fence.ask(&GetCompletedValue {}).0 >= value {
        event.set();
    } else if signals.latest >= value {
        host().after_gpu(context.id, move || event.set());
    } else {
        signals.waiting.push(AwaitedValue { value, event });
    }
    Ok(())
}

/// Has an event set when the GPU has finished all that a context has been given.
fn flush_and_set(context: &Object, event: EventToken) -> Result<(), HResult> {
    let event = PendingEvent::new(event)?;
    let _guard = lock_context(context);
    host().after_gpu(context.id, move || event.set());
    Ok(())
}

pub(crate) unsafe extern "system" fn device_context3_flush1(
    this: Pointer,
    context_type: ContextType,
    event: EventToken,
) {
    // SAFETY: Direct3D's contract.
    let context = unsafe { this.object() };
    if deferred_state(context).is_some() {
        return;
    }
    if event == NO_EVENT || flush_and_set(context, event).is_err() {
        let _guard = lock_context(context);
        context.send(&Flush1 {
            context_type,
            event: NO_EVENT,
        });
    }
    if has_shared_a_texture() {
        host().drain();
    }
}

pub(crate) unsafe extern "system" fn dxgi_device2_enqueue_set_event(
    this: Pointer,
    event: EventToken,
) -> HResult {
    // SAFETY: Direct3D's contract.
    let device = unsafe { this.object() };
    match immediate_context(device) {
        Ok(context) => to_result(flush_and_set(&context, event)),
        Err(result) => result,
    }
}
