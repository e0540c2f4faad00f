//! Full screen is a borderless window that covers its monitor. The monitor keeps its mode, and
//! frames are stretched.

use windows::Win32::Foundation::{HWND, RECT};
use windows::Win32::Graphics::Dxgi::IDXGIOutput;
use windows::Win32::Graphics::Gdi::HMONITOR;
use windows::Win32::UI::WindowsAndMessaging::{
    HWND_NOTOPMOST, HWND_TOPMOST, SWP_NOACTIVATE, SWP_SHOWWINDOW, WS_EX_TOPMOST,
};

use super::window::{self, Styles};
use super::{gamma, modes};

/// The monitor that a window covers, and what the window was like before.
#[derive(Clone)]
pub(super) struct Fullscreen {
    pub(super) output: IDXGIOutput,
    pub(super) monitor: HMONITOR,
    old_bounds: RECT,
    old_styles: Styles,
}

// SAFETY: any thread may use an output.
unsafe impl Send for Fullscreen {}

impl Fullscreen {
    /// Notes what the window is like now, and changes nothing.
    pub(super) fn new(window: HWND, output: IDXGIOutput, monitor: HMONITOR) -> Self {
        Self {
            output,
            monitor,
            old_bounds: window::bounds_of(window),
            old_styles: window::styles_of(window),
        }
    }

    pub(super) fn enter(&self, window: HWND) {
        window::set_styles(window, self.old_styles.without_border());
        let whole = modes::info(self.monitor).monitorInfo.rcMonitor;
        window::place(window, HWND_TOPMOST, whole, SWP_NOACTIVATE | SWP_SHOWWINDOW);
    }

    pub(super) fn leave(&self, window: HWND) {
        gamma::reset(self.monitor);

        // Styles that the program has set meanwhile stay.
        let ours = self.old_styles.without_border().without_placement();
        if window::styles_of(window).without_placement() == ours {
            window::set_styles(window, self.old_styles);
        }

        let order = if self.old_styles.extended.contains(WS_EX_TOPMOST) {
            HWND_TOPMOST
        } else {
            HWND_NOTOPMOST
        };
        window::place(window, order, self.old_bounds, SWP_NOACTIVATE);
    }
}
