//! The methods of factories and adapters that concern windows, outputs and events. They have DXGI's
//! contract: `this` is one of our objects, and each pointer is null or valid.

use alloc::sync::Arc;
use core::ffi::c_void;

use despina_wire::neptune::{EventToken, HResult, Interface};
use windows::Win32::Foundation::{HANDLE, HWND};
use windows::Win32::Graphics::Dxgi::{
    DXGI_SCALING_STRETCH, DXGI_SWAP_CHAIN_DESC, DXGI_SWAP_CHAIN_DESC1,
    DXGI_SWAP_CHAIN_FULLSCREEN_DESC, IDXGIOutput, IDXGISwapChain, IDXGISwapChain1,
};
use windows::Win32::System::Threading::SetEvent;

use super::output::{Output, monitors};
use super::swap_chain::SwapChain;
use crate::calls::{from_program, read, to_result, write};
use crate::com::{Object, Pointer};

/// Its flags turn off Alt+Enter and the like, which we do not watch for anyway.
pub(crate) extern "system" fn dxgi_factory_make_window_association() -> HResult {
    HResult::OK
}

/// Windows too names no window, whatever has been associated.
pub(crate) unsafe extern "system" fn dxgi_factory_get_window_association(
    _: Pointer,
    output: *mut HWND,
) -> HResult {
    // SAFETY: DXGI's contract.
    unsafe { write(output, HWND::default()) };
    if output.is_null() {
        HResult::INVALID_CALL
    } else {
        HResult::OK
    }
}

/// The event is set at once, so that the program reads its budget. The host tells of no later
/// change.
pub(crate) unsafe extern "system" fn register_budget_event(
    _: Pointer,
    event: EventToken,
    cookie: *mut u32,
) -> HResult {
    // SAFETY: Windows checks the handle.
    if cookie.is_null() || unsafe { SetEvent(HANDLE(event.0 as _)) }.is_err() {
        return HResult::INVALID_CALL;
    }
    // SAFETY: DXGI's contract.
    unsafe { write(cookie, 1) };
    HResult::OK
}

/// Nothing is kept of the event.
pub(crate) extern "system" fn unregister_budget_event() {}

pub(crate) unsafe extern "system" fn dxgi_adapter_enum_outputs(
    this: Pointer,
    index: u32,
    output: *mut Option<Pointer>,
) -> HResult {
    if output.is_null() {
        return HResult::INVALID_ARG;
    }
    // SAFETY: DXGI's contract. The call description has no type for an output, so it gives that of
    // any object.
    unsafe {
        let found = monitors()
            .get(index as usize)
            .map(|&monitor| Output::create(this.object().to_arc(), monitor));
        let result = if found.is_some() {
            HResult::OK
        } else {
            HResult::NOT_FOUND
        };
        write(output.cast::<Option<IDXGIOutput>>(), found);
        result
    }
}

/// # Safety
/// The pointer is null or a COM object.
unsafe fn device_of(unknown: *mut c_void) -> Result<Arc<Object>, HResult> {
    if unknown.is_null() {
        return Err(HResult::INVALID_CALL);
    }
    // SAFETY: the caller promises it.
    unsafe { from_program(unknown) }
        .filter(|object| object.is_known_as(Interface::Device))
        .ok_or(HResult::UNSUPPORTED)
}

pub(crate) fn create_legacy_swap_chain(
    factory: &Object,
    device: Arc<Object>,
    desc: &DXGI_SWAP_CHAIN_DESC,
) -> Result<IDXGISwapChain, HResult> {
    let mode = desc.BufferDesc;
    let buffers = DXGI_SWAP_CHAIN_DESC1 {
        Width: mode.Width,
        Height: mode.Height,
        Format: mode.Format,
        SampleDesc: desc.SampleDesc,
        BufferUsage: desc.BufferUsage,
        BufferCount: desc.BufferCount,
        Scaling: DXGI_SCALING_STRETCH,
        SwapEffect: desc.SwapEffect,
        Flags: desc.Flags,
        ..Default::default()
    };
    let fullscreen = DXGI_SWAP_CHAIN_FULLSCREEN_DESC {
        RefreshRate: mode.RefreshRate,
        ScanlineOrdering: mode.ScanlineOrdering,
        Scaling: mode.Scaling,
        Windowed: desc.Windowed,
    };
    SwapChain::create(factory, device, desc.OutputWindow, buffers, fullscreen).map(Into::into)
}

pub(crate) unsafe extern "system" fn dxgi_factory_create_swap_chain(
    this: Pointer,
    device: *mut c_void,
    desc: *const DXGI_SWAP_CHAIN_DESC,
    output: *mut Option<IDXGISwapChain>,
) -> HResult {
    // SAFETY: DXGI's contract.
    let create = || unsafe {
        write(output, None);
        let desc = read(desc)
            .filter(|_| !output.is_null())
            .ok_or(HResult::INVALID_CALL)?;
        write(
            output,
            Some(create_legacy_swap_chain(
                this.object(),
                device_of(device)?,
                &desc,
            )?),
        );
        Ok(())
    };
    to_result(create())
}

pub(crate) unsafe extern "system" fn dxgi_factory2_create_swap_chain_for_hwnd(
    this: Pointer,
    device: *mut c_void,
    window: HWND,
    desc: *const DXGI_SWAP_CHAIN_DESC1,
    fullscreen: *const DXGI_SWAP_CHAIN_FULLSCREEN_DESC,
    _only_on_output: *mut c_void,
    output: *mut Option<IDXGISwapChain1>,
) -> HResult {
    let windowed = DXGI_SWAP_CHAIN_FULLSCREEN_DESC {
        Windowed: true.into(),
        ..Default::default()
    };
    // SAFETY: DXGI's contract.
    let create = || unsafe {
        write(output, None);
        let desc = read(desc)
            .filter(|_| !output.is_null())
            .ok_or(HResult::INVALID_CALL)?;
        let fullscreen = read(fullscreen).unwrap_or(windowed);
        write(
            output,
            Some(SwapChain::create(
                this.object(),
                device_of(device)?,
                window,
                desc,
                fullscreen,
            )?),
        );
        Ok(())
    };
    to_result(create())
}
