//! The methods of device contexts that change the guest's state too, and `ID3D11Multithread`.

use alloc::sync::Arc;
use core::sync::atomic::Ordering;

use despina_wire::neptune::calls::device_context::GetData;
use despina_wire::neptune::{Bool, HResult, Interface};

use super::bindings::{clear_bindings, swap_bindings};
use super::forward;
use crate::arguments::{id_of, write, write_array};
use crate::com::{Object, Pointer, unknown_release};
use crate::host::host;
use crate::state::context::{ContextState, deferred_state, lock_context};
use crate::state::device::immediate_context;
use crate::state::sharing::has_shared_a_texture;

pub(crate) unsafe extern "system" fn device_context_clear_state(this: Pointer) {
    // SAFETY: Direct3D's contract.
    unsafe {
        forward::device_context_clear_state(this);
        clear_bindings(this.object());
    }
}

pub(crate) unsafe extern "system" fn device_context_execute_command_list(
    this: Pointer,
    list: Option<Pointer>,
    keep_state: Bool,
) {
    // SAFETY: Direct3D's contract.
    unsafe {
        forward::device_context_execute_command_list(this, list, keep_state);
        if keep_state == Bool::FALSE {
            clear_bindings(this.object());
        }
    }
}

pub(crate) unsafe extern "system" fn device_context_finish_command_list(
    this: Pointer,
    keep_state: Bool,
    list: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: Direct3D's contract.
    let result = unsafe { forward::device_context_finish_command_list(this, keep_state, list) };
    // SAFETY: Direct3D's contract.
    let context = unsafe { this.object() };
    if let Some(state) = deferred_state(context) {
        state.mappings.lock().clear();
        if keep_state == Bool::FALSE {
            clear_bindings(context);
        }
    }
    result
}

pub(crate) unsafe extern "system" fn device_context1_swap_device_context_state(
    this: Pointer,
    next: Option<Pointer>,
    output: *mut Option<Pointer>,
) {
    let mut previous = None;
    // SAFETY: Direct3D's contract, and `previous` comes with a reference.
    unsafe {
        let context = this.object();
        forward::device_context1_swap_device_context_state(this, next, &mut previous);
        if let Some((previous, next)) = previous.zip(next) {
            swap_bindings(context, previous.object(), next.object());
        }
        match previous {
            Some(unwanted) if output.is_null() => {
                unknown_release(unwanted);
            }
            _ => write(output, previous),
        }
    }
}

pub(crate) unsafe extern "system" fn device_context_flush(this: Pointer) {
    // SAFETY: Direct3D's contract.
    unsafe { forward::device_context_flush(this) };
    // The program may now tell another process to use a shared texture, and that one's ring could
    // overtake ours.
    if has_shared_a_texture() {
        host().drain();
    }
}

/// The data is left alone until the query has its result.
pub(crate) unsafe extern "system" fn device_context_get_data(
    this: Pointer,
    query: Option<Pointer>,
    data: *mut u8,
    data_size: u32,
    get_data_flags: u32,
) -> HResult {
    if data.is_null() && data_size != 0 {
        return HResult::INVALID_ARG;
    }
    // SAFETY: Direct3D's contract.
    unsafe {
        let _guard = lock_context(this.object());
        let reply = this.object().ask(&GetData {
            query: id_of(query),
            data_size,
            get_data_flags,
        });
        if reply.result == HResult::OK {
            write_array(data, data_size as usize, &reply.data.0);
        }
        reply.result
    }
}

/// Finds the context that an `ID3D11Multithread` protects. A device's is its immediate context.
fn protected_context(object: &Object) -> Option<Arc<Object>> {
    if object.is_known_as(Interface::DeviceContext) {
        return Some(object.to_arc());
    }
    immediate_context(object).ok()
}

pub(crate) unsafe extern "system" fn multithread_enter(this: Pointer) {
    // SAFETY: Direct3D's contract.
    if let Some(context) = protected_context(unsafe { this.object() })
        && let Some(state) = context.state::<ContextState>()
        && state.is_protected.load(Ordering::Relaxed)
    {
        state.lock.lock();
    }
}

pub(crate) unsafe extern "system" fn multithread_leave(this: Pointer) {
    // SAFETY: Direct3D's contract.
    if let Some(context) = protected_context(unsafe { this.object() })
        && let Some(state) = context.state::<ContextState>()
        && state.lock.is_owned_by_current_thread()
    {
        // SAFETY: this thread holds the lock.
        unsafe { state.lock.unlock() }
    }
}

/// Returns the old setting.
pub(crate) unsafe extern "system" fn multithread_set_multithread_protected(
    this: Pointer,
    protect: Bool,
) -> Bool {
    let protect = protect != Bool::FALSE;
    // SAFETY: Direct3D's contract.
    if let Some(context) = protected_context(unsafe { this.object() })
        && let Some(state) = context.state::<ContextState>()
    {
        return Bool(state.is_protected.swap(protect, Ordering::Relaxed).into());
    }
    Bool::FALSE
}

pub(crate) unsafe extern "system" fn multithread_get_multithread_protected(this: Pointer) -> Bool {
    // SAFETY: Direct3D's contract.
    if let Some(context) = protected_context(unsafe { this.object() })
        && let Some(state) = context.state::<ContextState>()
    {
        return Bool(state.is_protected.load(Ordering::Relaxed).into());
    }
    Bool::FALSE
}
