//! Full screen is a borderless window that covers its monitor. The monitor keeps its mode, and
//! frames are stretched.

use windows::Win32::Foundation::{HWND, RECT};
use windows::Win32::Graphics::Dxgi::IDXGIOutput;
use windows::Win32::Graphics::Gdi::HMONITOR;
use windows::Win32::UI::WindowsAndMessaging::{
    AdjustWindowRectEx, GWL_EXSTYLE, GWL_STYLE, GetWindowLongW, GetWindowRect, HWND_NOTOPMOST,
    HWND_TOPMOST, SET_WINDOW_POS_FLAGS, SWP_FRAMECHANGED, SWP_NOACTIVATE, SWP_NOMOVE, SWP_NOZORDER,
    SWP_SHOWWINDOW, SetWindowLongW, SetWindowPos, WINDOW_EX_STYLE, WINDOW_STYLE,
    WS_EX_OVERLAPPEDWINDOW, WS_EX_TOPMOST, WS_OVERLAPPEDWINDOW, WS_VISIBLE,
};

use super::{gamma, modes};

/// What a window was like before it covered the monitor.
#[derive(Clone)]
pub(super) struct Fullscreen {
    pub(super) output: IDXGIOutput,
    pub(super) monitor: HMONITOR,
    place: RECT,
    styles: Styles,
}

// SAFETY: any thread may use an output.
unsafe impl Send for Fullscreen {}

type Styles = (WINDOW_STYLE, WINDOW_EX_STYLE);

pub(super) fn styles_of(window: HWND) -> Styles {
    // SAFETY: Windows checks the handle.
    let [style, extended] = [GWL_STYLE, GWL_EXSTYLE]
        .map(|which| unsafe { GetWindowLongW(window, which) }.cast_unsigned());
    (WINDOW_STYLE(style), WINDOW_EX_STYLE(extended))
}

fn without_border((style, extended): Styles) -> Styles {
    (
        style & !WS_OVERLAPPEDWINDOW,
        extended & !WS_EX_OVERLAPPEDWINDOW,
    )
}

// These two run the program's window procedure, which may well resize the swap chain.

/// Whether the window is visible and on top is for `place_window` to change.
fn set_styles(window: HWND, (style, extended): Styles) {
    let (old_style, old_extended) = styles_of(window);
    let style = style & !WS_VISIBLE | old_style & WS_VISIBLE;
    let extended = extended & !WS_EX_TOPMOST | old_extended & WS_EX_TOPMOST;
    // SAFETY: Windows checks the handle.
    unsafe {
        SetWindowLongW(window, GWL_STYLE, style.0.cast_signed());
        SetWindowLongW(window, GWL_EXSTYLE, extended.0.cast_signed());
    }
}

fn place_window(window: HWND, order: HWND, place: RECT, flags: SET_WINDOW_POS_FLAGS) {
    let (width, height) = (place.right - place.left, place.bottom - place.top);
    // SAFETY: Windows checks the handle.
    let _ = unsafe {
        SetWindowPos(
            window,
            Some(order),
            place.left,
            place.top,
            width,
            height,
            flags | SWP_FRAMECHANGED,
        )
    };
}

impl Fullscreen {
    pub(super) fn remember(window: HWND, output: IDXGIOutput, monitor: HMONITOR) -> Self {
        let mut place = RECT::default();
        // SAFETY: Windows checks the handle.
        let _ = unsafe { GetWindowRect(window, &mut place) };
        Self {
            output,
            monitor,
            place,
            styles: styles_of(window),
        }
    }

    pub(super) fn enter(&self, window: HWND) {
        set_styles(window, without_border(self.styles));
        let whole = modes::info(self.monitor).monitorInfo.rcMonitor;
        place_window(window, HWND_TOPMOST, whole, SWP_NOACTIVATE | SWP_SHOWWINDOW);
    }

    pub(super) fn leave(&self, window: HWND) {
        gamma::reset(self.monitor);
        // Styles that the program has set meanwhile stay.
        let comparable =
            |(style, extended): Styles| (style & !WS_VISIBLE, extended & !WS_EX_TOPMOST);
        if comparable(styles_of(window)) == comparable(without_border(self.styles)) {
            set_styles(window, self.styles);
        }
        let order = if self.styles.1.contains(WS_EX_TOPMOST) {
            HWND_TOPMOST
        } else {
            HWND_NOTOPMOST
        };
        place_window(window, order, self.place, SWP_NOACTIVATE);
    }
}

/// As on Windows, no room is left for a menu.
pub(super) fn resize_client(window: HWND, width: u32, height: u32) -> windows_core::Result<()> {
    let (style, extended) = styles_of(window);
    let mut frame = RECT {
        left: 0,
        top: 0,
        right: width.cast_signed(),
        bottom: height.cast_signed(),
    };
    // SAFETY: Windows checks the handle.
    unsafe {
        AdjustWindowRectEx(&mut frame, style, false, extended)?;
        let (width, height) = (frame.right - frame.left, frame.bottom - frame.top);
        SetWindowPos(
            window,
            None,
            0,
            0,
            width,
            height,
            SWP_NOMOVE | SWP_NOZORDER | SWP_NOACTIVATE,
        )
    }
}
