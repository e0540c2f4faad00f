//! Full screen is a window with no border that covers its monitor. The monitor keeps its mode, and frames are stretched.

use windows::Win32::Foundation::{HWND, RECT};
use windows::Win32::Graphics::Gdi::HMONITOR;
use windows::Win32::UI::WindowsAndMessaging::{
    AdjustWindowRectEx, GWL_EXSTYLE, GWL_STYLE, GetMenu, GetWindowLongW, GetWindowRect, HWND_NOTOPMOST, HWND_TOPMOST,
    SWP_FRAMECHANGED, SWP_NOACTIVATE, SWP_NOMOVE, SWP_NOZORDER, SWP_SHOWWINDOW, SetWindowLongW, SetWindowPos,
    WINDOW_EX_STYLE, WINDOW_STYLE, WS_EX_OVERLAPPEDWINDOW, WS_EX_TOPMOST, WS_OVERLAPPEDWINDOW, WS_POPUP,
};

use super::modes;

/// What a window was like before it covered the monitor.
#[derive(Clone, Copy)]
pub(super) struct Fullscreen {
    pub(super) monitor: HMONITOR,
    place: RECT,
    styles: Styles,
}

type Styles = (WINDOW_STYLE, WINDOW_EX_STYLE);

fn styles_of(window: HWND) -> Styles {
    // SAFETY: Windows checks the handle.
    let [style, extended] =
        [GWL_STYLE, GWL_EXSTYLE].map(|which| unsafe { GetWindowLongW(window, which) }.cast_unsigned());
    (WINDOW_STYLE(style), WINDOW_EX_STYLE(extended))
}

/// This runs the program's window procedure, which may well resize the swap chain.
fn reshape(window: HWND, (style, extended): Styles, place: RECT) {
    let order = if extended.contains(WS_EX_TOPMOST) { HWND_TOPMOST } else { HWND_NOTOPMOST };
    let (width, height) = (place.right - place.left, place.bottom - place.top);
    let flags = SWP_FRAMECHANGED | SWP_NOACTIVATE | SWP_SHOWWINDOW;
    // SAFETY: Windows checks the handle.
    unsafe {
        SetWindowLongW(window, GWL_STYLE, style.0.cast_signed());
        SetWindowLongW(window, GWL_EXSTYLE, extended.0.cast_signed());
        let _ = SetWindowPos(window, Some(order), place.left, place.top, width, height, flags);
    }
}

impl Fullscreen {
    pub(super) fn remember(window: HWND, monitor: HMONITOR) -> Self {
        let mut place = RECT::default();
        // SAFETY: Windows checks the handle.
        let _ = unsafe { GetWindowRect(window, &mut place) };
        Self { monitor, place, styles: styles_of(window) }
    }

    pub(super) fn enter(&self, window: HWND) {
        let (style, extended) = self.styles;
        let bare = (style & !WS_OVERLAPPEDWINDOW | WS_POPUP, extended & !WS_EX_OVERLAPPEDWINDOW | WS_EX_TOPMOST);
        reshape(window, bare, modes::info(self.monitor).monitorInfo.rcMonitor);
    }

    pub(super) fn leave(&self, window: HWND) {
        reshape(window, self.styles, self.place);
    }
}

pub(super) fn resize_client(window: HWND, width: u32, height: u32) -> windows_core::Result<()> {
    let (style, extended) = styles_of(window);
    let mut frame = RECT { left: 0, top: 0, right: width.cast_signed(), bottom: height.cast_signed() };
    // SAFETY: Windows checks the handle.
    unsafe {
        AdjustWindowRectEx(&mut frame, style, !GetMenu(window).is_invalid(), extended)?;
        let (width, height) = (frame.right - frame.left, frame.bottom - frame.top);
        SetWindowPos(window, None, 0, 0, width, height, SWP_NOMOVE | SWP_NOZORDER | SWP_NOACTIVATE)
    }
}
