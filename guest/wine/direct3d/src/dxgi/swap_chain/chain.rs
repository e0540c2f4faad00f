//! A swap chain in a window of Wine's: what it keeps, how it presents, and how it goes to full
//! screen.

mod interfaces;

use alloc::sync::Arc;
use core::sync::atomic::{AtomicBool, Ordering};
use core::time::Duration;

use despina_wire::neptune::HResult;
use despina_wire::neptune::calls::{device, dxgi_device1};
use windows::Win32::Foundation::{
    DXGI_STATUS_MODE_CHANGE_IN_PROGRESS, DXGI_STATUS_OCCLUDED, HWND, S_OK,
};
use windows::Win32::Graphics::Dxgi::*;
use windows::Win32::Graphics::Gdi::{HMONITOR, MONITOR_DEFAULTTOPRIMARY, MonitorFromWindow};
use windows::Win32::System::Threading::CreateSemaphoreW;
use windows::Win32::UI::WindowsAndMessaging::{IsIconic, IsWindow};
use windows_core::{HRESULT, Result, implement};

use super::buffers::Buffers;
use super::changes::Changes;
use super::fullscreen::Fullscreen;
use super::output::Output;
use super::paint::{Target, client_size};
use super::presenter::Presenter;
use super::{error, gamma, modes, to_windows};
use crate::calls::{immediate_context, take_turn};
use crate::com::{Object, PrivateData, Public};
use crate::system::OwnedHandle;
use crate::system::sync::Mutex;
use crate::system::time::performance_counter;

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
    let side = |given, client| {
        [given, client]
            .into_iter()
            .find(|&side| side != 0)
            .unwrap_or(EMPTY_WINDOW_SIDE)
    };
    DXGI_SWAP_CHAIN_DESC1 {
        Width: side(desc.Width, client_width),
        Height: side(desc.Height, client_height),
        ..desc
    }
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
        let is_waitable = desc.Flags
            & DXGI_SWAP_CHAIN_FLAG_FRAME_LATENCY_WAITABLE_OBJECT
                .0
                .cast_unsigned()
            != 0;
        // SAFETY: the semaphore has no attributes and no name.
        let waitable = is_waitable
            .then(|| unsafe { CreateSemaphoreW(None, 1, MAX_FRAME_LATENCY.cast_signed(), None) });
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
            presenter: Presenter::new(
                waitable
                    .transpose()
                    .map_err(|_| HResult::OUT_OF_MEMORY)?
                    .map(OwnedHandle),
            ),
            state: Mutex::new(state),
            is_switching: AtomicBool::new(false),
            private_data: PrivateData::default(),
            device: Public::new(device),
        };
        if !mode.Windowed.as_bool() {
            swap_chain
                .enter_fullscreen(None)
                .map_err(|_| HResult::INVALID_CALL)?;
        }
        Ok(IDXGISwapChain4::from(swap_chain).into())
    }

    /// With no target, the window stays on its monitor.
    fn enter_fullscreen(&self, target: Option<&IDXGIOutput>) -> Result<()> {
        let before = self
            .state
            .lock()
            .fullscreen
            .as_ref()
            .map(|fullscreen| fullscreen.monitor);
        let output = target
            .cloned()
            .map_or_else(|| self.output(monitor_of(self.window)), Ok)?;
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
        let Some(fullscreen) = self.state.lock().fullscreen.clone() else {
            return Ok(());
        };
        self.switch(|| {
            self.state.lock().fullscreen = None;
            fullscreen.leave(self.window);
        })
    }

    /// The work runs the program's window procedure. That may use the swap chain, but not start
    /// another switch.
    fn switch(&self, work: impl FnOnce()) -> Result<()> {
        if self.is_switching.swap(true, Ordering::Acquire) {
            return Err(DXGI_STATUS_MODE_CHANGE_IN_PROGRESS.into());
        }
        work();
        self.is_switching.store(false, Ordering::Release);
        Ok(())
    }

    fn fullscreen_output(&self) -> Option<IDXGIOutput> {
        self.state
            .lock()
            .fullscreen
            .as_ref()
            .map(|fullscreen| fullscreen.output.clone())
    }

    /// Only the swap chains that do not flip report it.
    fn is_occluded(&self) -> bool {
        let effect = self.state.lock().desc.SwapEffect;
        // SAFETY: Windows checks the handle.
        [DXGI_SWAP_EFFECT_DISCARD, DXGI_SWAP_EFFECT_SEQUENTIAL].contains(&effect)
            && unsafe { IsIconic(self.window) }.as_bool()
    }

    fn output(&self, monitor: HMONITOR) -> Result<IDXGIOutput> {
        Ok(Output::create(
            self.device.source.clone().ok_or(DXGI_ERROR_INVALID_CALL)?,
            monitor,
        ))
    }

    fn frame_latency(&self) -> u32 {
        match self.presenter.waitable {
            Some(_) => self.state.lock().frame_latency,
            None => self
                .device
                .ask(&dxgi_device1::GetMaximumFrameLatency {})
                .max_latency
                .0
                .max(1),
        }
    }

    fn present(
        &self,
        sync_interval: u32,
        flags: DXGI_PRESENT,
        changes: Option<Changes>,
    ) -> Result<HRESULT> {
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
        if flags.contains(DXGI_PRESENT_DO_NOT_WAIT) && self.presenter.frames_in_flight() >= latency
        {
            return Err(DXGI_ERROR_WAS_STILL_DRAWING.into());
        }
        self.presenter.wait_until_at_most(latency - 1);

        let context = immediate_context(&self.device).map_err(error)?;
        let turn = take_turn(&context);
        let mut state = self.state.lock();
        if let Some(changes) = &changes {
            state.buffers.complete_frame(&context, changes);
        }
        let staging = state
            .buffers
            .copy_frame(&self.device, &context)
            .map_err(error)?;
        if !flags.contains(DXGI_PRESENT_DO_NOT_SEQUENCE) {
            state.buffers.rotate(&context);
        }
        let target = Target {
            window: self.window,
            layout: state.buffers.layout,
            buffer_width: state.desc.Width,
            source: state.source,
            stretches: state.desc.Scaling != DXGI_SCALING_NONE,
            ramp: state
                .fullscreen
                .as_ref()
                .and_then(|fullscreen| gamma::ramp_of(fullscreen.monitor)),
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
        Ok(self
            .presenter
            .waitable
            .as_ref()
            .ok_or(DXGI_ERROR_INVALID_CALL)?)
    }
}

impl Drop for SwapChain {
    fn drop(&mut self) {
        // The program may next draw in the window by other means.
        self.presenter.wait_until_at_most(0);
        let _ = self.leave_fullscreen();
    }
}
