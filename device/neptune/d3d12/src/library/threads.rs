//! Starts the threads that Wine's vkd3d asks for, except the one that a device starts with.
//!
//! That one writes descriptors ahead of a list's submission, which otherwise does so itself. It is
//! woken at every draw, which takes a fifth of the draw's time. It gains us little, as we only
//! record a list when it is about to be submitted.

#![expect(unsafe_code, reason = "is called by the library")]

use std::cell::Cell;
use std::ffi::c_void;
use std::{ptr, thread};

use despina_wire::neptune::HResult;

type Main = unsafe extern "C" fn(*mut c_void) -> *mut c_void;
pub(super) type Create = unsafe extern "C" fn(Main, *mut c_void) -> *mut Thread;
pub(super) type Join = unsafe extern "C" fn(*mut Thread) -> HResult;

/// It is empty if the thread was left out.
pub(super) struct Thread(Option<thread::JoinHandle<()>>);

thread_local! {
    static IS_CREATING_DEVICE: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn without_device_thread<T>(create_device: impl FnOnce() -> T) -> T {
    IS_CREATING_DEVICE.set(true);
    let result = create_device();
    IS_CREATING_DEVICE.set(false);
    result
}

/// Returns null if the thread cannot be started.
///
/// # Safety
/// `main` can be called with `data` on another thread.
pub(super) unsafe extern "C" fn create(main: Main, data: *mut c_void) -> *mut Thread {
    if IS_CREATING_DEVICE.get() {
        return Box::into_raw(Box::new(Thread(None)));
    }
    let data = data.expose_provenance();
    let started = thread::Builder::new().spawn(move || {
        // SAFETY: the caller vouches for it.
        unsafe { main(ptr::with_exposed_provenance_mut(data)) };
    });
    match started {
        Ok(handle) => Box::into_raw(Box::new(Thread(Some(handle)))),
        Err(_) => ptr::null_mut(),
    }
}

/// # Safety
/// `thread` came from [`create`], and is not used again.
pub(super) unsafe extern "C" fn join(thread: *mut Thread) -> HResult {
    // SAFETY: the caller gives up the box that `create` made.
    let Thread(handle) = *unsafe { Box::from_raw(thread) };
    match handle.map(thread::JoinHandle::join) {
        Some(Err(_)) => HResult::FAIL,
        Some(Ok(())) | None => HResult::OK,
    }
}
