//! The functions through which virglrenderer reports fences and writes its log.

#![expect(unsafe_code, reason = "is called by virglrenderer")]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::{mem, ptr};

use despina_renderer::guest_warn;
use parking_lot::Mutex;

use super::bindings::{Callbacks, LOG_LEVEL_ERROR, Library};

pub(super) static CALLBACKS: Callbacks = Callbacks {
    version: 3,
    write_fence,
    window_system: [None; 4],
    write_context_fence,
    get_server_fd: None,
};

static RETIRED_FENCES: Mutex<Vec<u64>> = Mutex::new(Vec::new());

/// Returns the fences that the library has reported since the last call.
pub(super) fn take_retired_fences() -> Vec<u64> {
    mem::take(&mut *RETIRED_FENCES.lock())
}

/// The library requires this, but every fence that we make belongs to a context.
extern "C" fn write_fence(_cookie: *mut c_void, _fence: u32) {}

extern "C" fn write_context_fence(_cookie: *mut c_void, _context: u32, _timeline: u32, fence: u64) {
    RETIRED_FENCES.lock().push(fence);
}

/// Keeps the library from printing its messages, which can contain a guest's text. They are escaped
/// and logged, or dropped if the library is too old to pass them on.
pub(super) fn redirect_log(library: &Library) {
    if let Some(set_log_callback) = library.set_log_callback {
        // SAFETY: the callback has the type that is expected, and needs no data.
        unsafe { set_log_callback(log_message, ptr::null_mut(), ptr::null_mut()) };
    } else {
        // SAFETY: the callback ignores its arguments, which the C calling convention allows.
        unsafe { (library.set_debug_callback)(discard_message) };
    }
}

/// # Safety
/// The message is a C string.
unsafe extern "C" fn log_message(level: c_int, message: *const c_char, _user_data: *mut c_void) {
    // SAFETY: the library passes a C string that lasts for the call.
    let message = unsafe { CStr::from_ptr(message) };
    let message = message.to_bytes().trim_ascii().escape_ascii();
    if level == LOG_LEVEL_ERROR {
        guest_warn!("virglrenderer: {message}");
    } else {
        log::debug!("virglrenderer: {message}");
    }
}

extern "C" fn discard_message() {}
