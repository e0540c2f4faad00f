//! Stands in for SDL 2, without which DXVK will not start. It describes a system with no displays.
//!
//! The build script compiles this file by itself, to a tiny library with SDL's soname.
//! `src/dxvk/libraries.rs` embeds that, and loads it before DXVK.

#![no_std]

use core::ffi::{c_char, c_int, c_uint, c_void};

const SDL_TRUE: c_int = 1;

/// Exports functions that ignore their arguments, which the C calling convention allows.
macro_rules! return_zero {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> c_int {
            0
        }
    )*};
}

// DXVK looks all of these up. Zero means success, no displays or no surface, as the case may be.
return_zero! {
    SDL_GetClosestDisplayMode
    SDL_GetCurrentDisplayMode
    SDL_GetDesktopDisplayMode
    SDL_GetDisplayBounds
    SDL_GetDisplayMode
    SDL_GetNumVideoDisplays
    SDL_GetWindowDisplayIndex
    SDL_GetWindowFlags
    SDL_GetWindowSize
    SDL_SetWindowDisplayMode
    SDL_SetWindowFullscreen
    SDL_SetWindowSize
    SDL_Vulkan_CreateSurface
    SDL_Vulkan_LoadLibrary
}

#[unsafe(no_mangle)]
extern "C" fn SDL_GetError() -> *const c_char {
    c"there is no display".as_ptr()
}

/// Names the one extension that a swap chain needs. Without `names`, it gives only the count.
#[unsafe(no_mangle)]
extern "C" fn SDL_Vulkan_GetInstanceExtensions(
    _window: *mut c_void,
    count: &mut c_uint,
    names: Option<&mut *const c_char>,
) -> c_int {
    *count = 1;
    if let Some(first) = names {
        *first = c"VK_KHR_surface".as_ptr();
    }
    SDL_TRUE
}

#[panic_handler]
fn nothing_here_panics(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
