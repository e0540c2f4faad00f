//! The few things that a swap chain asks of its window, and does to it.
//!
//! Whatever changes a window runs the program's window procedure, which may well resize the swap
//! chain.

use windows::Win32::Foundation::{HWND, RECT};
use windows::Win32::Graphics::Gdi::{HMONITOR, MONITOR_DEFAULTTOPRIMARY, MonitorFromWindow};
use windows::Win32::UI::WindowsAndMessaging::{
    AdjustWindowRectEx, GWL_EXSTYLE, GWL_STYLE, GetClientRect, GetWindowLongW, GetWindowRect,
    IsIconic, IsWindow, SET_WINDOW_POS_FLAGS, SWP_FRAMECHANGED, SWP_NOACTIVATE, SWP_NOMOVE,
    SWP_NOZORDER, SetWindowLongW, SetWindowPos, WINDOW_EX_STYLE, WINDOW_STYLE,
    WS_EX_OVERLAPPEDWINDOW, WS_EX_TOPMOST, WS_OVERLAPPEDWINDOW, WS_VISIBLE,
};

/// Both of a window's style words.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Styles {
    pub(super) style: WINDOW_STYLE,
    pub(super) extended: WINDOW_EX_STYLE,
}

impl Styles {
    pub(super) fn without_border(self) -> Self {
        Self {
            style: self.style & !WS_OVERLAPPEDWINDOW,
            extended: self.extended & !WS_EX_OVERLAPPEDWINDOW,
        }
    }

    /// Leaves out whether the window is visible and on top, which only [`place`] changes.
    pub(super) fn without_placement(self) -> Self {
        Self {
            style: self.style & !WS_VISIBLE,
            extended: self.extended & !WS_EX_TOPMOST,
        }
    }
}

pub(super) fn exists(window: HWND) -> bool {
    // SAFETY: Windows checks the handle.
    unsafe { IsWindow(Some(window)) }.as_bool()
}

pub(super) fn is_minimized(window: HWND) -> bool {
    // SAFETY: Windows checks the handle.
    unsafe { IsIconic(window) }.as_bool()
}

pub(super) fn monitor_of(window: HWND) -> HMONITOR {
    // SAFETY: Windows checks the handle.
    unsafe { MonitorFromWindow(window, MONITOR_DEFAULTTOPRIMARY) }
}

/// A window that has gone has no size.
pub(super) fn client_size(window: HWND) -> [i32; 2] {
    let mut client = RECT::default();
    // SAFETY: Windows checks the handle.
    let _ = unsafe { GetClientRect(window, &mut client) };
    [client.right, client.bottom]
}

/// Where a window is on the desktop, with its border.
pub(super) fn bounds_of(window: HWND) -> RECT {
    let mut bounds = RECT::default();
    // SAFETY: Windows checks the handle.
    let _ = unsafe { GetWindowRect(window, &mut bounds) };
    bounds
}

pub(super) fn styles_of(window: HWND) -> Styles {
    // SAFETY: Windows checks the handle.
    let read = |index| unsafe { GetWindowLongW(window, index) }.cast_unsigned();
    Styles {
        style: WINDOW_STYLE(read(GWL_STYLE)),
        extended: WINDOW_EX_STYLE(read(GWL_EXSTYLE)),
    }
}

/// Sets all of a window's styles but whether it is visible and on top.
pub(super) fn set_styles(window: HWND, styles: Styles) {
    let old = styles_of(window);
    let new = styles.without_placement();
    let style = new.style | (old.style & WS_VISIBLE);
    let extended = new.extended | (old.extended & WS_EX_TOPMOST);
    // SAFETY: Windows checks the handle.
    unsafe {
        SetWindowLongW(window, GWL_STYLE, style.0.cast_signed());
        SetWindowLongW(window, GWL_EXSTYLE, extended.0.cast_signed());
    }
}

/// Moves a window, and puts it after `order` among the others.
pub(super) fn place(window: HWND, order: HWND, bounds: RECT, flags: SET_WINDOW_POS_FLAGS) {
    let RECT { left, top, .. } = bounds;
    let width = bounds.right - left;
    let height = bounds.bottom - top;
    let flags = flags | SWP_FRAMECHANGED;
    // SAFETY: Windows checks the handle.
    let _ = unsafe { SetWindowPos(window, Some(order), left, top, width, height, flags) };
}

/// Gives a window's client area a size. As on Windows, no room is left for a menu.
pub(super) fn resize_client(window: HWND, width: u32, height: u32) -> windows_core::Result<()> {
    let Styles { style, extended } = styles_of(window);
    let mut frame = RECT {
        left: 0,
        top: 0,
        right: width.cast_signed(),
        bottom: height.cast_signed(),
    };
    // SAFETY: the only pointer is to the rectangle.
    unsafe { AdjustWindowRectEx(&mut frame, style, false, extended) }?;

    let width = frame.right - frame.left;
    let height = frame.bottom - frame.top;
    let flags = SWP_NOMOVE | SWP_NOZORDER | SWP_NOACTIVATE;
    // SAFETY: Windows checks the handle.
    unsafe { SetWindowPos(window, None, 0, 0, width, height, flags) }
}
