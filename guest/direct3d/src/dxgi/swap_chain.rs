//! `IDXGISwapChain`, for a window of Wine's.

use alloc::sync::Arc;
use core::ffi::c_void;
use core::sync::atomic::{AtomicBool, Ordering};
use core::time::Duration;

use despina_wire::neptune::HResult;
use despina_wire::neptune::calls::{device, dxgi_device1};
use windows::Win32::Foundation::{
    DXGI_STATUS_MODE_CHANGE_IN_PROGRESS, DXGI_STATUS_OCCLUDED, E_INVALIDARG, E_NOINTERFACE, HANDLE, HWND, S_OK,
};
use windows::Win32::Graphics::Dxgi::Common::*;
use windows::Win32::Graphics::Dxgi::*;
use windows::Win32::Graphics::Gdi::{HMONITOR, MONITOR_DEFAULTTOPRIMARY, MonitorFromWindow};
use windows::Win32::System::Threading::CreateSemaphoreW;
use windows::Win32::UI::WindowsAndMessaging::{IsIconic, IsWindow};
use windows_core::{BOOL, GUID, HRESULT, IUnknown, Interface, OutRef, Ref, Result, implement};

use super::buffers::Buffers;
use super::changes::Changes;
use super::fullscreen::{Fullscreen, resize_client};
use super::output::Output;
use super::paint::{PixelLayout, Target, client_size};
use super::presenter::Presenter;
use super::{dxgi_object, error, gamma, modes, to_windows};
use crate::calls::{hand_out_as, immediate_context, read, take_turn, write};
use crate::com::{Object, PrivateData, Public};
use crate::system::sync::Mutex;
use crate::system::time::{from_ticks, performance_counter};
use crate::system::{OwnedHandle, this_process};

const MAX_SYNC_INTERVAL: u32 = 4;
const MAX_FRAME_LATENCY: u32 = 16;
/// What Windows gives a buffer whose window has no area.
const EMPTY_WINDOW_SIDE: u32 = 8;

#[implement(IDXGISwapChain4)]
pub(super) struct SwapChain {
    /// Its factory.
    parent: Public,
    window: HWND,
    refresh_period: Duration,
    presenter: Arc<Presenter>,
    state: Mutex<State>,
    /// Set on the way into or out of full screen.
    is_switching: AtomicBool,
    private_data: PrivateData,
    device: Public,
}

struct State {
    desc: DXGI_SWAP_CHAIN_DESC1,
    mode: DXGI_SWAP_CHAIN_FULLSCREEN_DESC,
    buffers: Buffers,
    source: [u32; 2],
    fullscreen: Option<Fullscreen>,
    /// Only for a swap chain with a waitable object. The others follow their device's.
    frame_latency: u32,
    presents: u32,
    last_present_time: i64,
    background: DXGI_RGBA,
}

/// A side of zero stands for the window's.
fn fit_to_window(desc: DXGI_SWAP_CHAIN_DESC1, window: HWND) -> DXGI_SWAP_CHAIN_DESC1 {
    let [client_width, client_height] = client_size(window).map(i32::cast_unsigned);
    let side = |given, client| [given, client].into_iter().find(|&side| side != 0).unwrap_or(EMPTY_WINDOW_SIDE);
    DXGI_SWAP_CHAIN_DESC1 { Width: side(desc.Width, client_width), Height: side(desc.Height, client_height), ..desc }
}

fn monitor_of(window: HWND) -> HMONITOR {
    // SAFETY: Windows checks the handle.
    unsafe { MonitorFromWindow(window, MONITOR_DEFAULTTOPRIMARY) }
}

fn exists(window: HWND) -> bool {
    // SAFETY: Windows checks the handle.
    unsafe { IsWindow(Some(window)) }.as_bool()
}

fn invalid_call<T>() -> Result<T> {
    Err(DXGI_ERROR_INVALID_CALL.into())
}

impl SwapChain {
    pub(super) fn create(
        factory: &Object,
        device: Arc<Object>,
        window: HWND,
        desc: DXGI_SWAP_CHAIN_DESC1,
        mode: DXGI_SWAP_CHAIN_FULLSCREEN_DESC,
    ) -> core::result::Result<IDXGISwapChain1, HResult> {
        if !exists(window) {
            return Err(HResult::INVALID_CALL);
        }
        let desc = fit_to_window(desc, window);
        let is_waitable = desc.Flags & DXGI_SWAP_CHAIN_FLAG_FRAME_LATENCY_WAITABLE_OBJECT.0.cast_unsigned() != 0;
        // SAFETY: the semaphore has no attributes and no name.
        let waitable = is_waitable.then(|| unsafe { CreateSemaphoreW(None, 1, MAX_FRAME_LATENCY.cast_signed(), None) });
        let state = State {
            desc,
            mode,
            buffers: Buffers::new(&device, &desc)?,
            source: [desc.Width, desc.Height],
            fullscreen: None,
            frame_latency: 1,
            presents: 0,
            last_present_time: 0,
            background: DXGI_RGBA::default(),
        };
        let swap_chain = Self {
            parent: Public::new(factory.to_arc()),
            window,
            refresh_period: modes::refresh_period(monitor_of(window)),
            presenter: Presenter::new(waitable.transpose().map_err(|_| HResult::OUT_OF_MEMORY)?.map(OwnedHandle)),
            state: Mutex::new(state),
            is_switching: AtomicBool::new(false),
            private_data: PrivateData::default(),
            device: Public::new(device),
        };
        if !mode.Windowed.as_bool() {
            swap_chain.enter_fullscreen(None).map_err(|_| HResult::INVALID_CALL)?;
        }
        Ok(IDXGISwapChain4::from(swap_chain).into())
    }

    /// With no target, the window stays on its monitor.
    fn enter_fullscreen(&self, target: Option<&IDXGIOutput>) -> Result<()> {
        let before = self.state.lock().fullscreen.as_ref().map(|fullscreen| fullscreen.monitor);
        let output = target.cloned().map_or_else(|| self.output(monitor_of(self.window)), Ok)?;
        // SAFETY: the method only describes the output.
        let monitor = unsafe { output.GetDesc() }?.Monitor;
        if before.is_some_and(|before| before == monitor || target.is_none()) {
            return Ok(());
        }
        if !exists(self.window) {
            return Err(DXGI_ERROR_NOT_CURRENTLY_AVAILABLE.into());
        }
        self.leave_fullscreen()?;
        self.switch(|| {
            let fullscreen = Fullscreen::remember(self.window, output, monitor);
            self.state.lock().fullscreen = Some(fullscreen.clone());
            fullscreen.enter(self.window);
        })
    }

    fn leave_fullscreen(&self) -> Result<()> {
        let Some(fullscreen) = self.state.lock().fullscreen.clone() else { return Ok(()) };
        self.switch(|| {
            self.state.lock().fullscreen = None;
            fullscreen.leave(self.window);
        })
    }

    /// The work runs the program's window procedure. That may use the swap chain, but not start another switch.
    fn switch(&self, work: impl FnOnce()) -> Result<()> {
        if self.is_switching.swap(true, Ordering::Acquire) {
            return Err(DXGI_STATUS_MODE_CHANGE_IN_PROGRESS.into());
        }
        work();
        self.is_switching.store(false, Ordering::Release);
        Ok(())
    }

    fn fullscreen_output(&self) -> Option<IDXGIOutput> {
        self.state.lock().fullscreen.as_ref().map(|fullscreen| fullscreen.output.clone())
    }

    /// Only the swap chains that do not flip report it.
    fn is_occluded(&self) -> bool {
        let effect = self.state.lock().desc.SwapEffect;
        // SAFETY: Windows checks the handle.
        [DXGI_SWAP_EFFECT_DISCARD, DXGI_SWAP_EFFECT_SEQUENTIAL].contains(&effect)
            && unsafe { IsIconic(self.window) }.as_bool()
    }

    fn output(&self, monitor: HMONITOR) -> Result<IDXGIOutput> {
        Ok(Output::create(self.device.source.clone().ok_or(DXGI_ERROR_INVALID_CALL)?, monitor))
    }

    fn frame_latency(&self) -> u32 {
        match self.presenter.waitable {
            Some(_) => self.state.lock().frame_latency,
            None => self.device.ask(&dxgi_device1::GetMaximumFrameLatency {}).max_latency.0.max(1),
        }
    }

    fn present(&self, sync_interval: u32, flags: DXGI_PRESENT, changes: Option<Changes>) -> Result<HRESULT> {
        if sync_interval > MAX_SYNC_INTERVAL {
            return invalid_call();
        }
        to_windows(self.device.ask(&device::GetDeviceRemovedReason {}))?;
        if self.is_occluded() {
            // A program that ignores the status must not run free.
            if !flags.contains(DXGI_PRESENT_TEST) {
                self.presenter.pace(self.refresh_period * sync_interval);
            }
            return Ok(DXGI_STATUS_OCCLUDED);
        }
        if flags.contains(DXGI_PRESENT_TEST) {
            return Ok(S_OK);
        }
        let latency = self.frame_latency();
        if flags.contains(DXGI_PRESENT_DO_NOT_WAIT) && self.presenter.frames_in_flight() >= latency {
            return Err(DXGI_ERROR_WAS_STILL_DRAWING.into());
        }
        self.presenter.wait_until_at_most(latency - 1);

        let context = immediate_context(&self.device).map_err(error)?;
        let turn = take_turn(&context);
        let mut state = self.state.lock();
        if let Some(changes) = &changes {
            state.buffers.complete_frame(&context, changes);
        }
        let staging = state.buffers.copy_frame(&self.device, &context).map_err(error)?;
        if !flags.contains(DXGI_PRESENT_DO_NOT_SEQUENCE) {
            state.buffers.rotate(&context);
        }
        let target = Target {
            window: self.window,
            layout: state.buffers.layout,
            buffer_width: state.desc.Width,
            source: state.source,
            stretches: state.desc.Scaling != DXGI_SCALING_NONE,
            ramp: state.fullscreen.as_ref().and_then(|fullscreen| gamma::ramp_of(fullscreen.monitor)),
        };
        state.presents = state.presents.wrapping_add(1);
        state.last_present_time = performance_counter();
        drop(state);
        self.presenter.queue(context.clone(), staging, target);
        drop(turn);

        if sync_interval > 0 {
            self.presenter.pace(self.refresh_period * sync_interval);
        }
        Ok(S_OK)
    }

    fn waitable(&self) -> Result<&OwnedHandle> {
        Ok(self.presenter.waitable.as_ref().ok_or(DXGI_ERROR_INVALID_CALL)?)
    }
}

impl Drop for SwapChain {
    fn drop(&mut self) {
        // The program may next draw in the window by other means.
        self.presenter.wait_until_at_most(0);
        let _ = self.leave_fullscreen();
    }
}

dxgi_object!(SwapChain_Impl);

impl IDXGIDeviceSubObject_Impl for SwapChain_Impl {
    fn GetDevice(&self, iid: *const GUID, output: *mut *mut c_void) -> Result<()> {
        // SAFETY: DXGI's contract.
        to_windows(unsafe { hand_out_as(Some(&self.device), iid.cast(), output.cast()) })
    }
}

impl IDXGISwapChain_Impl for SwapChain_Impl {
    fn Present(&self, sync_interval: u32, flags: DXGI_PRESENT) -> HRESULT {
        self.present(sync_interval, flags, None).unwrap_or_else(Into::into)
    }

    fn GetBuffer(&self, index: u32, iid: *const GUID, output: *mut *mut c_void) -> Result<()> {
        let state = self.state.lock();
        let buffer = state.buffers.get(index);
        // SAFETY: DXGI's contract.
        let result = unsafe { hand_out_as(buffer, iid.cast(), output.cast()) };
        if buffer.is_some() { to_windows(result) } else { invalid_call() }
    }

    fn SetFullscreenState(&self, fullscreen: BOOL, target: Ref<'_, IDXGIOutput>) -> Result<()> {
        match (fullscreen.as_bool(), target.as_ref()) {
            (true, target) => self.enter_fullscreen(target),
            (false, Some(_)) => invalid_call(),
            (false, None) => self.leave_fullscreen(),
        }
    }

    fn GetFullscreenState(&self, is_fullscreen: *mut BOOL, target: OutRef<'_, IDXGIOutput>) -> Result<()> {
        let output = self.fullscreen_output();
        // SAFETY: DXGI's contract.
        unsafe { write(is_fullscreen, output.is_some().into()) };
        if !target.is_null() {
            target.write(output)?;
        }
        Ok(())
    }

    fn GetDesc(&self) -> Result<DXGI_SWAP_CHAIN_DESC> {
        let (desc, mode) = (self.GetDesc1()?, self.GetFullscreenDesc()?);
        Ok(DXGI_SWAP_CHAIN_DESC {
            BufferDesc: DXGI_MODE_DESC {
                Width: desc.Width,
                Height: desc.Height,
                RefreshRate: mode.RefreshRate,
                Format: desc.Format,
                ScanlineOrdering: mode.ScanlineOrdering,
                Scaling: mode.Scaling,
            },
            SampleDesc: desc.SampleDesc,
            BufferUsage: desc.BufferUsage,
            BufferCount: desc.BufferCount,
            OutputWindow: self.window,
            Windowed: mode.Windowed,
            SwapEffect: desc.SwapEffect,
            Flags: desc.Flags,
        })
    }

    /// Old buffers that the program still holds stay valid, but are no longer shown.
    fn ResizeBuffers(
        &self,
        count: u32,
        width: u32,
        height: u32,
        format: DXGI_FORMAT,
        flags: &DXGI_SWAP_CHAIN_FLAG,
    ) -> Result<()> {
        let old = self.GetDesc1()?;
        let desc = DXGI_SWAP_CHAIN_DESC1 {
            Width: width,
            Height: height,
            Format: if format == DXGI_FORMAT_UNKNOWN { old.Format } else { format },
            BufferCount: if count == 0 { old.BufferCount } else { count },
            Flags: flags.0.cast_unsigned(),
            ..old
        };
        let desc = fit_to_window(desc, self.window);
        let buffers = Buffers::new(&self.device, &desc).map_err(error)?;
        let mut state = self.state.lock();
        state.desc = desc;
        state.source = [desc.Width, desc.Height];
        let old_buffers = core::mem::replace(&mut state.buffers, buffers);
        // Their private data may run the program's code.
        drop(state);
        drop(old_buffers);
        Ok(())
    }

    fn ResizeTarget(&self, mode: *const DXGI_MODE_DESC) -> Result<()> {
        // SAFETY: DXGI's contract.
        let mode = unsafe { read(mode) }.ok_or(DXGI_ERROR_INVALID_CALL)?;
        let is_windowed = self.state.lock().fullscreen.is_none();
        if is_windowed && mode.Width != 0 && mode.Height != 0 {
            resize_client(self.window, mode.Width, mode.Height)?;
        }
        Ok(())
    }

    fn GetContainingOutput(&self) -> Result<IDXGIOutput> {
        self.fullscreen_output().map_or_else(|| self.output(monitor_of(self.window)), Ok)
    }

    fn GetFrameStatistics(&self, output: *mut DXGI_FRAME_STATISTICS) -> Result<()> {
        let state = self.state.lock();
        let since_start = from_ticks(state.last_present_time);
        #[expect(clippy::cast_possible_truncation, reason = "the count wraps around")]
        let refreshes = (since_start.as_nanos() / self.refresh_period.as_nanos()) as u32;
        let statistics = DXGI_FRAME_STATISTICS {
            PresentCount: state.presents.wrapping_sub(self.presenter.frames_in_flight()),
            PresentRefreshCount: refreshes,
            SyncRefreshCount: refreshes,
            SyncQPCTime: state.last_present_time,
            SyncGPUTime: 0,
        };
        // SAFETY: DXGI's contract.
        unsafe { write(output, statistics) };
        Ok(())
    }

    fn GetLastPresentCount(&self) -> Result<u32> {
        Ok(self.state.lock().presents)
    }
}

impl IDXGISwapChain1_Impl for SwapChain_Impl {
    fn GetDesc1(&self) -> Result<DXGI_SWAP_CHAIN_DESC1> {
        Ok(self.state.lock().desc)
    }

    fn GetFullscreenDesc(&self) -> Result<DXGI_SWAP_CHAIN_FULLSCREEN_DESC> {
        let state = self.state.lock();
        Ok(DXGI_SWAP_CHAIN_FULLSCREEN_DESC { Windowed: state.fullscreen.is_none().into(), ..state.mode })
    }

    fn GetHwnd(&self) -> Result<HWND> {
        Ok(self.window)
    }

    fn GetCoreWindow(&self, _: *const GUID, output: *mut *mut c_void) -> Result<()> {
        // SAFETY: DXGI's contract.
        unsafe { write(output, core::ptr::null_mut()) };
        Err(E_NOINTERFACE.into())
    }

    fn Present1(&self, sync_interval: u32, flags: DXGI_PRESENT, parameters: *const DXGI_PRESENT_PARAMETERS) -> HRESULT {
        let desc = self.state.lock().desc;
        // SAFETY: DXGI's contract.
        let changes = unsafe { read(parameters).and_then(|it| Changes::new(&it, [desc.Width, desc.Height])) };
        self.present(sync_interval, flags, changes).unwrap_or_else(Into::into)
    }

    fn IsTemporaryMonoSupported(&self) -> BOOL {
        false.into()
    }

    fn GetRestrictToOutput(&self) -> Result<IDXGIOutput> {
        invalid_call()
    }

    fn SetBackgroundColor(&self, colour: *const DXGI_RGBA) -> Result<()> {
        // SAFETY: DXGI's contract.
        self.state.lock().background = unsafe { read(colour) }.ok_or(E_INVALIDARG)?;
        Ok(())
    }

    fn GetBackgroundColor(&self) -> Result<DXGI_RGBA> {
        Ok(self.state.lock().background)
    }

    fn SetRotation(&self, rotation: DXGI_MODE_ROTATION) -> Result<()> {
        if rotation == DXGI_MODE_ROTATION_IDENTITY { Ok(()) } else { invalid_call() }
    }

    fn GetRotation(&self) -> Result<DXGI_MODE_ROTATION> {
        Ok(DXGI_MODE_ROTATION_IDENTITY)
    }
}

impl IDXGISwapChain2_Impl for SwapChain_Impl {
    fn SetSourceSize(&self, width: u32, height: u32) -> Result<()> {
        let mut state = self.state.lock();
        if !(1..=state.desc.Width).contains(&width) || !(1..=state.desc.Height).contains(&height) {
            return Err(E_INVALIDARG.into());
        }
        state.source = [width, height];
        Ok(())
    }

    fn GetSourceSize(&self, width: *mut u32, height: *mut u32) -> Result<()> {
        let source = self.state.lock().source;
        // SAFETY: DXGI's contract.
        unsafe {
            write(width, source[0]);
            write(height, source[1]);
        }
        Ok(())
    }

    fn SetMaximumFrameLatency(&self, latency: u32) -> Result<()> {
        self.waitable()?;
        if !(1..=MAX_FRAME_LATENCY).contains(&latency) {
            return invalid_call();
        }
        let old = core::mem::replace(&mut self.state.lock().frame_latency, latency);
        self.presenter.allow_frames(latency.saturating_sub(old));
        Ok(())
    }

    fn GetMaximumFrameLatency(&self) -> Result<u32> {
        self.waitable().map(|_| self.frame_latency())
    }

    fn GetFrameLatencyWaitableObject(&self) -> HANDLE {
        let copy = self.waitable().and_then(|waitable| OwnedHandle::duplicate(this_process(), waitable.0));
        copy.map(OwnedHandle::give_away).unwrap_or_default()
    }

    // These two are for swap chains that have no window.

    fn SetMatrixTransform(&self, _: *const DXGI_MATRIX_3X2_F) -> Result<()> {
        invalid_call()
    }

    fn GetMatrixTransform(&self, _: *mut DXGI_MATRIX_3X2_F) -> Result<()> {
        invalid_call()
    }
}

impl IDXGISwapChain3_Impl for SwapChain_Impl {
    /// In Direct3D 11 the program always draws in the first.
    fn GetCurrentBackBufferIndex(&self) -> u32 {
        0
    }

    fn CheckColorSpaceSupport(&self, space: DXGI_COLOR_SPACE_TYPE) -> Result<u32> {
        let own = match self.state.lock().buffers.layout {
            PixelLayout::Packed(_) => DXGI_COLOR_SPACE_RGB_FULL_G22_NONE_P709,
            PixelLayout::Linear => DXGI_COLOR_SPACE_RGB_FULL_G10_NONE_P709,
        };
        Ok(if space == own { DXGI_SWAP_CHAIN_COLOR_SPACE_SUPPORT_FLAG_PRESENT.0.cast_unsigned() } else { 0 })
    }

    fn SetColorSpace1(&self, space: DXGI_COLOR_SPACE_TYPE) -> Result<()> {
        if self.CheckColorSpaceSupport(space)? == 0 { Err(E_INVALIDARG.into()) } else { Ok(()) }
    }

    /// It is for Direct3D 12.
    fn ResizeBuffers1(
        &self,
        _: u32,
        _: u32,
        _: u32,
        _: DXGI_FORMAT,
        _: &DXGI_SWAP_CHAIN_FLAG,
        _: *const u32,
        _: *const Option<IUnknown>,
    ) -> Result<()> {
        invalid_call()
    }
}

impl IDXGISwapChain4_Impl for SwapChain_Impl {
    /// As on Windows, a monitor without HDR ignores it.
    fn SetHDRMetaData(&self, _: DXGI_HDR_METADATA_TYPE, _: u32, _: *const c_void) -> Result<()> {
        Ok(())
    }
}
