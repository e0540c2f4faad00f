//! The methods of factories and adapters that concern windows, outputs and events. They have DXGI's
//! contract: `this` is one of our objects, and each pointer is null or valid.

use alloc::sync::Arc;
use core::ffi::c_void;

use despina_wire::neptune::calls::d3d12_command_queue;
use despina_wire::neptune::d3d12::CommandListType;
use despina_wire::neptune::{EventToken, HResult, Interface};
use windows::Win32::Foundation::{HANDLE, HWND};
use windows::Win32::Graphics::Dxgi::{
    DXGI_SCALING_STRETCH, DXGI_SWAP_CHAIN_DESC, DXGI_SWAP_CHAIN_DESC1,
    DXGI_SWAP_CHAIN_FULLSCREEN_DESC, IDXGIOutput, IDXGISwapChain, IDXGISwapChain1,
};
use windows::Win32::System::Threading::SetEvent;

use super::output::{Output, monitors};
use super::swap_chain::SwapChain;
use crate::arguments::{read, to_result, write};
use crate::calls::objects::from_program;
use crate::com::{Object, Pointer};

/// The method's flags turn off Alt+Enter and the like, which we do not watch for anyway.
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
    // The call description has no type for an output, so it gives that of any object.
    let output = output.cast::<Option<IDXGIOutput>>();
    let Some(&monitor) = monitors().get(index as usize) else {
        // SAFETY: DXGI's contract.
        unsafe { write(output, None) };
        return HResult::NOT_FOUND;
    };
    // SAFETY: DXGI's contract.
    unsafe {
        let adapter = this.object().to_arc();
        write(output, Some(Output::create(adapter, monitor)));
    }
    HResult::OK
}

/// Finds what a swap chain is made for: a device of Direct3D 11's, or a queue of Direct3D 12's.
///
/// # Safety
/// The pointer is null or a COM object.
unsafe fn device_of(unknown: *mut c_void) -> Result<Arc<Object>, HResult> {
    if unknown.is_null() {
        return Err(HResult::INVALID_CALL);
    }
    // SAFETY: the caller promises that this is a COM object.
    match unsafe { from_program(unknown) } {
        Some(object) if object.is_known_as(Interface::Device) => Ok(object),
        Some(object) if object.has(Interface::D3d12CommandQueue) => {
            let is_direct =
                object.ask_once(&d3d12_command_queue::GetDesc {}).0.kind == CommandListType::DIRECT;
            is_direct.then_some(object).ok_or(HResult::INVALID_CALL)
        }
        _ => Err(HResult::UNSUPPORTED),
    }
}

/// Creates a swap chain from the description of DXGI 1.0.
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
        if output.is_null() {
            return Err(HResult::INVALID_CALL);
        }
        let desc = read(desc).ok_or(HResult::INVALID_CALL)?;
        let swap_chain = create_legacy_swap_chain(this.object(), device_of(device)?, &desc)?;
        write(output, Some(swap_chain));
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
        if output.is_null() {
            return Err(HResult::INVALID_CALL);
        }
        let desc = read(desc).ok_or(HResult::INVALID_CALL)?;
        let fullscreen = read(fullscreen).unwrap_or(windowed);
        let device = device_of(device)?;
        let swap_chain = SwapChain::create(this.object(), device, window, desc, fullscreen)?;
        write(output, Some(swap_chain));
        Ok(())
    };
    to_result(create())
}
