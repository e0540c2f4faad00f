//! Windows events that are set when the GPU has done something.
//!
//! The host shares no fences, so only this process can signal one. An event for a value that nobody
//! has signalled yet therefore waits here, and goes to the completion thread with the signal.

use alloc::vec::Vec;

use despina_wire::neptune::calls::device_context3::Flush1;
use despina_wire::neptune::calls::fence::GetCompletedValue;
use despina_wire::neptune::types::ContextType;
use despina_wire::neptune::{EventToken, Guid, HResult};
use windows::Win32::Foundation::HANDLE;
use windows::Win32::System::Threading::{CreateEventW, INFINITE, SetEvent, WaitForSingleObject};

use super::arguments::{read, to_result};
use super::contexts::{deferred_state, take_turn};
use super::forward;
use super::objects::immediate_context;
use crate::com::{Object, Pointer};
use crate::host::host;
use crate::system::sync::Mutex;
use crate::system::{OwnedHandle, this_process};

/// An event that is set when this is dropped. It has its own handle, as the program may close its
/// one at any time.
struct PendingEvent(OwnedHandle);

impl PendingEvent {
    fn new(event: EventToken) -> Result<Self, HResult> {
        OwnedHandle::duplicate(this_process(), HANDLE(event.0 as _))
            .map(Self)
            .map_err(|_| HResult::INVALID_ARG)
    }
}

impl Drop for PendingEvent {
    fn drop(&mut self) {
        // SAFETY: Windows checks the handle.
        let _ = unsafe { SetEvent(self.0.0) };
    }
}

#[derive(Default)]
struct FenceState(Mutex<Signals>);

#[derive(Default)]
struct Signals {
    /// The fence's value once the GPU has caught up.
    latest: u64,
    waiting: Vec<(u64, PendingEvent)>,
}

pub(super) unsafe extern "system" fn device5_create_fence(
    this: Pointer,
    initial_value: u64,
    flags: u32,
    iid: *const Guid,
    output: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: Direct3D's contract, and the output has been written.
    unsafe {
        let result = forward::device5_create_fence(this, initial_value, flags, iid, output);
        if let Some(state) = read(output)
            .flatten()
            .and_then(|fence| fence.object().state::<FenceState>())
        {
            state.0.lock().latest = initial_value;
        }
        result
    }
}

pub(super) unsafe extern "system" fn device_context4_signal(
    this: Pointer,
    fence: Option<Pointer>,
    value: u64,
) -> HResult {
    // SAFETY: Direct3D's contract.
    let (context, state) = unsafe {
        (
            this.object(),
            fence.and_then(|fence| fence.object().state::<FenceState>()),
        )
    };
    let Some(state) = state else {
        return HResult::INVALID_ARG;
    };
    let _turn = take_turn(context);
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
        .extract_if(.., |(awaited, _)| *awaited <= reached)
        .collect();
    if !due.is_empty() {
        host().after_gpu(context.id, move || drop(due));
    }
    result
}

/// With no event, the call itself waits.
pub(super) unsafe extern "system" fn fence_set_event_on_completion(
    this: Pointer,
    value: u64,
    event: EventToken,
) -> HResult {
    // SAFETY: Direct3D's contract.
    let fence = unsafe { this.object() };
    if event != EventToken(0) {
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

fn set_event_at(fence: &Object, value: u64, event: EventToken) -> Result<(), HResult> {
    let mut signals = fence
        .state::<FenceState>()
        .ok_or(HResult::INVALID_ARG)?
        .0
        .lock();
    let context = immediate_context(fence)?;
    let event = PendingEvent::new(event)?;
    if fence.ask(&GetCompletedValue {}).0 >= value {
        drop(event);
    } else if signals.latest >= value {
        host().after_gpu(context.id, move || drop(event));
    } else {
        signals.waiting.push((value, event));
    }
    Ok(())
}

fn flush_and_set(context: &Object, event: EventToken) -> Result<(), HResult> {
    let event = PendingEvent::new(event)?;
    let _turn = take_turn(context);
    host().after_gpu(context.id, move || drop(event));
    Ok(())
}

pub(super) unsafe extern "system" fn device_context3_flush1(
    this: Pointer,
    context_type: ContextType,
    event: EventToken,
) {
    // SAFETY: Direct3D's contract.
    let context = unsafe { this.object() };
    if deferred_state(context).is_some() {
        return;
    }
    if event == EventToken(0) || flush_and_set(context, event).is_err() {
        let _turn = take_turn(context);
        context.send(&Flush1 {
            context_type,
            event: EventToken(0),
        });
    }
    if super::sharing::is_in_use() {
        host().drain();
    }
}

pub(super) unsafe extern "system" fn dxgi_device2_enqueue_set_event(
    this: Pointer,
    event: EventToken,
) -> HResult {
    // SAFETY: Direct3D's contract.
    to_result(
        immediate_context(unsafe { this.object() })
            .and_then(|context| flush_and_set(&context, event)),
    )
}
