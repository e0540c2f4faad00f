//! A swap chain in a window of Wine's: what it keeps, how it presents, and how it goes to full
//! screen.

use alloc::sync::Arc;
use core::sync::atomic::{AtomicBool, Ordering};
use core::time::Duration;

use despina_wire::neptune::calls::{d3d12_device, device, dxgi_device1};
use despina_wire::neptune::{HResult, Interface};
use windows::Win32::Foundation::{
    DXGI_STATUS_MODE_CHANGE_IN_PROGRESS, DXGI_STATUS_OCCLUDED, HWND, S_OK,
};
use windows::Win32::Graphics::Dxgi::*;
use windows::Win32::Graphics::Gdi::HMONITOR;
use windows::Win32::System::Threading::CreateSemaphoreW;
use windows_core::{HRESULT, Result, implement};

use crate::com::{Object, PrivateData, PublicRef};
use crate::dxgi::back_buffers::BackBuffers;
use crate::dxgi::buffers::Buffers;
use crate::dxgi::changes::Changes;
use crate::dxgi::fullscreen::Fullscreen;
use crate::dxgi::output::Output;
use crate::dxgi::paint::{PixelLayout, Target};
use crate::dxgi::presenter::Presenter;
use crate::dxgi::result::{to_error, to_windows};
use crate::dxgi::window::{self, client_size, monitor_of};
use crate::dxgi::{gamma, modes};
use crate::state::context::lock_context;
use crate::state::device::immediate_context;
use crate::system::OwnedHandle;
use crate::system::sync::Mutex;
use crate::system::time::performance_counter;

const MAX_SYNC_INTERVAL: u32 = 4;
const DEFAULT_FRAME_LATENCY: u32 = 3;
pub(super) const MAX_FRAME_LATENCY: u32 = 16;
/// What Windows gives a buffer whose window has no area.
const EMPTY_WINDOW_SIDE: u32 = 8;

#[implement(IDXGISwapChain4)]
pub(crate) struct SwapChain {
    /// The swap chain's factory.
    pub(super) parent: PublicRef,
    pub(super) window: HWND,
    pub(super) refresh_period: Duration,
    pub(super) presenter: Arc<Presenter>,
    pub(super) state: Mutex<State>,
    /// Whether the window is on its way into or out of full screen.
    is_switching: AtomicBool,
    pub(super) private_data: PrivateData,
    pub(super) device: PublicRef,
    /// Only Direct3D 12 has one.
    pub(super) queue: Option<PublicRef>,
}

pub(super) enum AnyBuffers {
    D3d11(Buffers),
    D3d12(BackBuffers),
}

impl AnyBuffers {
    pub(super) fn new(
        device: &Object,
        desc: &DXGI_SWAP_CHAIN_DESC1,
    ) -> core::result::Result<Self, HResult> {
        if device.is_known_as(Interface::D3d12Device) {
            BackBuffers::new(device, desc).map(Self::D3d12)
        } else {
            Buffers::new(device, desc).map(Self::D3d11)
        }
    }

    pub(super) fn get(&self, index: u32) -> Option<&Object> {
        match self {
            Self::D3d11(buffers) => buffers.get(index),
            Self::D3d12(buffers) => buffers.get(index),
        }
    }

    pub(super) fn layout(&self) -> PixelLayout {
        match self {
            Self::D3d11(buffers) => buffers.layout,
            Self::D3d12(buffers) => buffers.layout,
        }
    }
}

pub(super) struct State {
    pub(super) desc: DXGI_SWAP_CHAIN_DESC1,
    pub(super) mode: DXGI_SWAP_CHAIN_FULLSCREEN_DESC,
    pub(super) buffers: AnyBuffers,
    /// The size of the part of the buffers that is shown.
    pub(super) source: [u32; 2],
    pub(super) fullscreen: Option<Fullscreen>,
    /// This latency is only for a swap chain with a waitable object. The others follow their
    /// device's.
    pub(super) frame_latency: u32,
    pub(super) presents: u32,
    pub(super) last_present_time: i64,
    pub(super) background: DXGI_RGBA,
}

/// Fills in each side that is zero, which stands for the window's.
pub(super) fn fit_to_window(desc: DXGI_SWAP_CHAIN_DESC1, window: HWND) -> DXGI_SWAP_CHAIN_DESC1 {
    let [client_width, client_height] = client_size(window).map(i32::cast_unsigned);
    let side = |given, client| match (given, client) {
        (0, 0) => EMPTY_WINDOW_SIDE,
        (0, _) => client,
        _ => given,
    };
    DXGI_SWAP_CHAIN_DESC1 {
        Width: side(desc.Width, client_width),
        Height: side(desc.Height, client_height),
        ..desc
    }
}

pub(super) fn invalid_call<T>() -> Result<T> {
    Err(DXGI_ERROR_INVALID_CALL.into())
}

/// Makes the frame latency semaphore, if the description asks for one.
fn create_waitable(
    desc: &DXGI_SWAP_CHAIN_DESC1,
) -> core::result::Result<Option<OwnedHandle>, HResult> {
    let flags = DXGI_SWAP_CHAIN_FLAG(desc.Flags.cast_signed());
    if !flags.contains(DXGI_SWAP_CHAIN_FLAG_FRAME_LATENCY_WAITABLE_OBJECT) {
        return Ok(None);
    }
    // SAFETY: the semaphore has no attributes and no name.
    match unsafe { CreateSemaphoreW(None, 1, MAX_FRAME_LATENCY.cast_signed(), None) } {
        Ok(semaphore) => Ok(Some(OwnedHandle(semaphore))),
        Err(_) => Err(HResult::OUT_OF_MEMORY),
    }
}

impl State {
    fn fullscreen_monitor(&self) -> Option<HMONITOR> {
        Some(self.fullscreen.as_ref()?.monitor)
    }
}

impl SwapChain {
    pub(crate) fn create(
        factory: &Object,
        device: Arc<Object>,
        window: HWND,
        desc: DXGI_SWAP_CHAIN_DESC1,
        mode: DXGI_SWAP_CHAIN_FULLSCREEN_DESC,
    ) -> core::result::Result<IDXGISwapChain1, HResult> {
        if !window::exists(window) {
            return Err(HResult::INVALID_CALL);
        }
        let queue = device
            .is_known_as(Interface::D3d12CommandQueue)
            .then(|| device.clone());
        let device = device.device().ok_or(HResult::INVALID_CALL)?;
        let desc = fit_to_window(desc, window);
        let waitable = create_waitable(&desc)?;
        let state = State {
            desc,
            mode,
            buffers: AnyBuffers::new(&device, &desc)?,
            source: [desc.Width, desc.Height],
            fullscreen: None,
            frame_latency: 1,
            presents: 0,
            last_present_time: 0,
            background: DXGI_RGBA::default(),
        };
        let swap_chain = Self {
            parent: PublicRef::new(factory.to_arc()),
            window,
            refresh_period: modes::refresh_period(monitor_of(window)),
            presenter: Presenter::new(waitable),
            state: Mutex::new(state),
            is_switching: AtomicBool::new(false),
            private_data: PrivateData::default(),
            device: PublicRef::new(device),
            queue: queue.map(PublicRef::new),
        };
        if !mode.Windowed.as_bool() {
            swap_chain
                .enter_fullscreen(None)
                .map_err(|_| HResult::INVALID_CALL)?;
        }
        Ok(IDXGISwapChain4::from(swap_chain).into())
    }

    /// Covers a monitor. With no target, the window stays on its monitor.
    pub(super) fn enter_fullscreen(&self, target: Option<&IDXGIOutput>) -> Result<()> {
        let before = self.state.lock().fullscreen_monitor();
        let output = match target {
            Some(target) => target.clone(),
            None => self.output(monitor_of(self.window))?,
        };
        // SAFETY: the method only describes the output.
        let monitor = unsafe { output.GetDesc() }?.Monitor;
        if before.is_some_and(|before| before == monitor || target.is_none()) {
            return Ok(());
        }
        if !window::exists(self.window) {
            return Err(DXGI_ERROR_NOT_CURRENTLY_AVAILABLE.into());
        }
        self.leave_fullscreen()?;
        self.switch(|| {
            let fullscreen = Fullscreen::new(self.window, output, monitor);
            self.state.lock().fullscreen = Some(fullscreen.clone());
            fullscreen.enter(self.window);
        })
    }

    pub(super) fn leave_fullscreen(&self) -> Result<()> {
        let Some(fullscreen) = self.state.lock().fullscreen.clone() else {
            return Ok(());
        };
        self.switch(|| {
            self.state.lock().fullscreen = None;
            fullscreen.leave(self.window);
        })
    }

    /// Switches into or out of full screen. The work runs the program's window procedure. That may
    /// use the swap chain, but not start another switch.
    fn switch(&self, work: impl FnOnce()) -> Result<()> {
        if self.is_switching.swap(true, Ordering::Acquire) {
            return Err(DXGI_STATUS_MODE_CHANGE_IN_PROGRESS.into());
        }
        work();
        self.is_switching.store(false, Ordering::Release);
        Ok(())
    }

    pub(super) fn fullscreen_output(&self) -> Option<IDXGIOutput> {
        let state = self.state.lock();
        Some(state.fullscreen.as_ref()?.output.clone())
    }

    /// Whether to report that the window cannot be seen. Only swap chains that do not flip do so.
    fn is_occluded(&self) -> bool {
        let effect = self.state.lock().desc.SwapEffect;
        let is_blit_model =
            effect == DXGI_SWAP_EFFECT_DISCARD || effect == DXGI_SWAP_EFFECT_SEQUENTIAL;
        is_blit_model && window::is_minimized(self.window)
    }

    pub(super) fn output(&self, monitor: HMONITOR) -> Result<IDXGIOutput> {
        let adapter = self.device.source.clone().ok_or(DXGI_ERROR_INVALID_CALL)?;
        Ok(Output::create(adapter, monitor))
    }

    /// How many frames may be on their way to the window.
    pub(super) fn frame_latency(&self) -> u32 {
        if self.presenter.waitable.is_some() {
            return self.state.lock().frame_latency;
        }
        if self.queue.is_some() {
            return DEFAULT_FRAME_LATENCY;
        }
        let reply = self.device.ask(&dxgi_device1::GetMaximumFrameLatency {});
        reply.max_latency.0.max(1)
    }

    pub(super) fn present(
        &self,
        sync_interval: u32,
        flags: DXGI_PRESENT,
        changes: Option<Changes>,
    ) -> Result<HRESULT> {
        if sync_interval > MAX_SYNC_INTERVAL {
            return invalid_call();
        }
        to_windows(match self.queue {
            Some(_) => self.device.ask(&d3d12_device::GetDeviceRemovedReason {}),
            None => self.device.ask(&device::GetDeviceRemovedReason {}),
        })?;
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

        self.queue_frame(flags, changes.as_ref())
            .map_err(to_error)?;
        if sync_interval > 0 {
            self.presenter.pace(self.refresh_period * sync_interval);
        }
        Ok(S_OK)
    }

    /// Copies the frame out of the buffers, and sends it on its way to the window.
    fn queue_frame(
        &self,
        flags: DXGI_PRESENT,
        changes: Option<&Changes>,
    ) -> core::result::Result<(), HResult> {
        let context = immediate_context(&self.device);
        let _guard = context.as_deref().ok().and_then(lock_context);
        let mut state = self.state.lock();
        let rotates = !flags.contains(DXGI_PRESENT_DO_NOT_SEQUENCE);
        let mut target = Target {
            window: self.window,
            layout: state.buffers.layout(),
            buffer_width: state.desc.Width,
            source: state.source,
            stretches: state.desc.Scaling != DXGI_SCALING_NONE,
            ramp: state.fullscreen_monitor().and_then(gamma::ramp_of),
        };
        state.presents = state.presents.wrapping_add(1);
        state.last_present_time = performance_counter();

        match &mut state.buffers {
            AnyBuffers::D3d11(buffers) => {
                let context = context.clone()?;
                if let Some(changes) = changes {
                    buffers.complete_frame(&context, changes);
                }
                let staging = buffers.copy_frame(&self.device, &context)?;
                if rotates {
                    buffers.rotate(&context);
                }
                drop(state);
                self.presenter.queue(context, staging, target);
                Ok(())
            }
            AnyBuffers::D3d12(buffers) => {
                let queue = self.queue.as_ref().ok_or(HResult::INVALID_CALL)?;
                let frame = buffers.copy_frame(&self.device, queue)?;
                if rotates {
                    buffers.rotate();
                }
                target.buffer_width = buffers.padded_width;
                drop(state);
                self.presenter.queue_frame(frame, target)
            }
        }
    }

    pub(super) fn waitable(&self) -> Result<&OwnedHandle> {
        match &self.presenter.waitable {
            Some(waitable) => Ok(waitable),
            None => invalid_call(),
        }
    }
}

impl Drop for SwapChain {
    fn drop(&mut self) {
        // The program may next draw in the window by other means.
        self.presenter.wait_until_at_most(0);
        let _ = self.leave_fullscreen();
    }
}
