//! Stands in for SDL 2, without which DXVK will not start. It describes a system with no displays.

#![no_std]

use core::ffi::{c_char, c_int, c_uint, c_void};

macro_rules! return_zero {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> c_int {
            0
        }
    )*};
}

return_zero! {
    SDL_GetClosestDisplayMode SDL_GetCurrentDisplayMode SDL_GetDesktopDisplayMode SDL_GetDisplayBounds
    SDL_GetDisplayMode SDL_GetNumVideoDisplays SDL_GetWindowDisplayIndex SDL_GetWindowFlags SDL_GetWindowSize
    SDL_SetWindowDisplayMode SDL_SetWindowFullscreen SDL_SetWindowSize SDL_Vulkan_CreateSurface SDL_Vulkan_LoadLibrary
}

#[unsafe(no_mangle)]
extern "C" fn SDL_GetError() -> *const c_char {
    c"there is no display".as_ptr()
}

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
    1
}

#[panic_handler]
fn nothing_here_panics(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
