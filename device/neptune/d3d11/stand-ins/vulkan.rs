//! Stands in for the Vulkan loader, so that DXVK gets its Vulkan functions from `despina-vulkan`.
//!
//! DXVK opens `libvulkan.so` before the loader's real name, `libvulkan.so.1`. The build script
//! compiles this file by itself, to a tiny library with that soname. `src/dxvk/libraries.rs` embeds
//! that, and loads it before DXVK.

#![no_std]

use core::ffi::{c_char, c_void};
use core::sync::atomic::{AtomicPtr, Ordering};
use core::{mem, ptr};

type Lookup = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

static LOOKUP: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

/// Names the function that takes every lookup.
#[unsafe(no_mangle)]
extern "C" fn despina_set_lookup(lookup: Lookup) {
    LOOKUP.store(lookup as *mut (), Ordering::Release);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn vkGetInstanceProcAddr(
    instance: *mut c_void,
    name: *const c_char,
) -> *mut c_void {
    // SAFETY: the pointer is null, or a function of this type, which takes these arguments.
    unsafe {
        match mem::transmute::<*mut (), Option<Lookup>>(LOOKUP.load(Ordering::Acquire)) {
            Some(lookup) => lookup(instance, name),
            None => ptr::null_mut(),
        }
    }
}

#[panic_handler]
fn nothing_here_panics(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
