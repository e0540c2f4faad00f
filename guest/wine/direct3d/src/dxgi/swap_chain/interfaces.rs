//! The methods of `IDXGISwapChain` to `IDXGISwapChain4`. They have DXGI's contract: each pointer is
//! null or valid.

use core::ffi::c_void;

use windows::Win32::Foundation::{E_INVALIDARG, E_NOINTERFACE, HANDLE, HWND};
use windows::Win32::Graphics::Dxgi::Common::*;
use windows::Win32::Graphics::Dxgi::*;
use windows_core::{BOOL, GUID, HRESULT, IUnknown, Interface, OutRef, Ref, Result};

use super::chain::{AnyBuffers, MAX_FRAME_LATENCY, SwapChain_Impl, fit_to_window, invalid_call};
use crate::arguments::{read, write};
use crate::calls::objects::hand_out_as;
use crate::dxgi::changes::Changes;
use crate::dxgi::object::dxgi_object;
use crate::dxgi::paint::PixelLayout;
use crate::dxgi::result::{to_error, to_windows};
use crate::dxgi::window::{monitor_of, resize_client};
use crate::system::time::from_ticks;
use crate::system::{OwnedHandle, this_process};

dxgi_object!(SwapChain_Impl);

impl IDXGIDeviceSubObject_Impl for SwapChain_Impl {
    fn GetDevice(&self, iid: *const GUID, output: *mut *mut c_void) -> Result<()> {
        // SAFETY: DXGI's contract.
        to_windows(unsafe { hand_out_as(Some(&self.device), iid.cast(), output.cast()) })
    }
}

impl IDXGISwapChain_Impl for SwapChain_Impl {
    fn Present(&self, sync_interval: u32, flags: DXGI_PRESENT) -> HRESULT {
        self.present(sync_interval, flags, None)
            .unwrap_or_else(Into::into)
    }

    fn GetBuffer(&self, index: u32, iid: *const GUID, output: *mut *mut c_void) -> Result<()> {
        let state = self.state.lock();
        let buffer = state.buffers.get(index);
        // SAFETY: DXGI's contract.
        let result = unsafe { hand_out_as(buffer, iid.cast(), output.cast()) };
        if buffer.is_some() {
            to_windows(result)
        } else {
            invalid_call()
        }
    }

    fn SetFullscreenState(&self, fullscreen: BOOL, target: Ref<'_, IDXGIOutput>) -> Result<()> {
        match (fullscreen.as_bool(), target.as_ref()) {
            (true, target) => self.enter_fullscreen(target),
            (false, Some(_)) => invalid_call(),
            (false, None) => self.leave_fullscreen(),
        }
    }

    fn GetFullscreenState(
        &self,
        is_fullscreen: *mut BOOL,
        target: OutRef<'_, IDXGIOutput>,
    ) -> Result<()> {
        let output = self.fullscreen_output();
        // SAFETY: DXGI's contract.
        unsafe { write(is_fullscreen, output.is_some().into()) };
        if !target.is_null() {
            target.write(output)?;
        }
        Ok(())
    }

    fn GetDesc(&self) -> Result<DXGI_SWAP_CHAIN_DESC> {
        let desc = self.GetDesc1()?;
        let mode = self.GetFullscreenDesc()?;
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

    /// In Direct3D 11, old buffers that the program still holds stay valid, but are no longer shown.
    fn ResizeBuffers(
        &self,
        count: u32,
        width: u32,
        height: u32,
        format: DXGI_FORMAT,
        flags: &DXGI_SWAP_CHAIN_FLAG,
    ) -> Result<()> {
        if matches!(&self.state.lock().buffers, AnyBuffers::D3d12(buffers) if buffers.are_in_use())
        {
            return invalid_call();
        }
        let old = self.GetDesc1()?;
        let desc = DXGI_SWAP_CHAIN_DESC1 {
            Width: width,
            Height: height,
            Format: if format == DXGI_FORMAT_UNKNOWN {
                old.Format
            } else {
                format
            },
            BufferCount: if count == 0 { old.BufferCount } else { count },
            Flags: flags.0.cast_unsigned(),
            ..old
        };
        let desc = fit_to_window(desc, self.window);
        let buffers = AnyBuffers::new(&self.device, &desc).map_err(to_error)?;
        let mut state = self.state.lock();
        state.desc = desc;
        state.source = [desc.Width, desc.Height];
        let old_buffers = core::mem::replace(&mut state.buffers, buffers);
        // Dropping the old buffers releases their private data, which may run the program's code.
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
        match self.fullscreen_output() {
            Some(output) => Ok(output),
            None => self.output(monitor_of(self.window)),
        }
    }

    fn GetFrameStatistics(&self, output: *mut DXGI_FRAME_STATISTICS) -> Result<()> {
        let state = self.state.lock();
        let since_start = from_ticks(state.last_present_time);
        #[expect(clippy::cast_possible_truncation, reason = "the count wraps around")]
        let refreshes = (since_start.as_nanos() / self.refresh_period.as_nanos()) as u32;
        let statistics = DXGI_FRAME_STATISTICS {
            PresentCount: state
                .presents
                .wrapping_sub(self.presenter.frames_in_flight()),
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
        Ok(DXGI_SWAP_CHAIN_FULLSCREEN_DESC {
            Windowed: state.fullscreen.is_none().into(),
            ..state.mode
        })
    }

    fn GetHwnd(&self) -> Result<HWND> {
        Ok(self.window)
    }

    fn GetCoreWindow(&self, _: *const GUID, output: *mut *mut c_void) -> Result<()> {
        // SAFETY: DXGI's contract.
        unsafe { write(output, core::ptr::null_mut()) };
        Err(E_NOINTERFACE.into())
    }

    fn Present1(
        &self,
        sync_interval: u32,
        flags: DXGI_PRESENT,
        parameters: *const DXGI_PRESENT_PARAMETERS,
    ) -> HRESULT {
        let desc = self.state.lock().desc;
        let size = [desc.Width, desc.Height];
        // SAFETY: DXGI's contract.
        let changes = unsafe { read(parameters).and_then(|given| Changes::new(&given, size)) };
        self.present(sync_interval, flags, changes)
            .unwrap_or_else(Into::into)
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
        if rotation == DXGI_MODE_ROTATION_IDENTITY {
            Ok(())
        } else {
            invalid_call()
        }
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
        self.waitable()?;
        Ok(self.frame_latency())
    }

    fn GetFrameLatencyWaitableObject(&self) -> HANDLE {
        let copy = self
            .waitable()
            .and_then(|waitable| OwnedHandle::duplicate(this_process(), waitable.0));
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
        match &self.state.lock().buffers {
            AnyBuffers::D3d11(_) => 0,
            AnyBuffers::D3d12(buffers) => buffers.current,
        }
    }

    fn CheckColorSpaceSupport(&self, space: DXGI_COLOR_SPACE_TYPE) -> Result<u32> {
        let own = match self.state.lock().buffers.layout() {
            PixelLayout::Packed(_) => DXGI_COLOR_SPACE_RGB_FULL_G22_NONE_P709,
            PixelLayout::Linear => DXGI_COLOR_SPACE_RGB_FULL_G10_NONE_P709,
        };
        if space != own {
            return Ok(0);
        }
        let support = DXGI_SWAP_CHAIN_COLOR_SPACE_SUPPORT_FLAG_PRESENT;
        Ok(support.0.cast_unsigned())
    }

    fn SetColorSpace1(&self, space: DXGI_COLOR_SPACE_TYPE) -> Result<()> {
        if self.CheckColorSpaceSupport(space)? == 0 {
            Err(E_INVALIDARG.into())
        } else {
            Ok(())
        }
    }

    /// This method is only for Direct3D 12. There is one node, and frames stay on the first queue.
    fn ResizeBuffers1(
        &self,
        count: u32,
        width: u32,
        height: u32,
        format: DXGI_FORMAT,
        flags: &DXGI_SWAP_CHAIN_FLAG,
        _node_masks: *const u32,
        _queues: *const Option<IUnknown>,
    ) -> Result<()> {
        match self.queue {
            Some(_) => self.ResizeBuffers(count, width, height, format, flags),
            None => invalid_call(),
        }
    }
}

impl IDXGISwapChain4_Impl for SwapChain_Impl {
    /// As on Windows, a monitor without HDR ignores the metadata.
    fn SetHDRMetaData(&self, _: DXGI_HDR_METADATA_TYPE, _: u32, _: *const c_void) -> Result<()> {
        Ok(())
    }
}
