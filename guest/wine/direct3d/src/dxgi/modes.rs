//! A monitor's place and its display modes, as Wine reports them.

use alloc::vec::Vec;
use core::time::Duration;

use windows::Win32::Graphics::Dxgi::Common::{
    DXGI_FORMAT, DXGI_MODE_DESC, DXGI_MODE_SCALING_UNSPECIFIED,
    DXGI_MODE_SCANLINE_ORDER_PROGRESSIVE, DXGI_RATIONAL,
};
use windows::Win32::Graphics::Gdi::{
    DEVMODEW, ENUM_CURRENT_SETTINGS, ENUM_DISPLAY_SETTINGS_MODE, EnumDisplaySettingsW,
    GetMonitorInfoW, HMONITOR, MONITORINFOEXW,
};
use windows_core::PCWSTR;

const TRUE_COLOUR: u32 = 32;
/// For a monitor that reports no rate, as a virtual one may.
const USUAL_RATE: u32 = 60;

/// Sorts as DXGI lists them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Mode {
    pub(super) width: u32,
    pub(super) height: u32,
    pub(super) rate: u32,
}

impl Mode {
    pub(super) fn describe(self, format: DXGI_FORMAT) -> DXGI_MODE_DESC {
        DXGI_MODE_DESC {
            Width: self.width,
            Height: self.height,
            RefreshRate: DXGI_RATIONAL {
                Numerator: self.rate,
                Denominator: 1,
            },
            Format: format,
            ScanlineOrdering: DXGI_MODE_SCANLINE_ORDER_PROGRESSIVE,
            Scaling: DXGI_MODE_SCALING_UNSPECIFIED,
        }
    }
}

/// All zeros for a monitor that has gone.
pub(super) fn info(monitor: HMONITOR) -> MONITORINFOEXW {
    let mut info = MONITORINFOEXW::default();
    info.monitorInfo.cbSize = size_of_val(&info).try_into().unwrap_or(0);
    // SAFETY: the size says that it is the longer struct.
    let _ = unsafe { GetMonitorInfoW(monitor, (&raw mut info).cast()) };
    info
}

/// Returns the mode and its bits per pixel.
fn setting(device: &[u16; 32], which: ENUM_DISPLAY_SETTINGS_MODE) -> Option<(Mode, u32)> {
    let mut setting = DEVMODEW {
        dmSize: size_of::<DEVMODEW>().try_into().ok()?,
        ..DEVMODEW::default()
    };
    // SAFETY: the name has a terminator, and the struct says how large it is.
    unsafe { EnumDisplaySettingsW(PCWSTR(device.as_ptr()), which, &mut setting) }
        .ok()
        .ok()?;
    let rate = if setting.dmDisplayFrequency > 1 {
        setting.dmDisplayFrequency
    } else {
        USUAL_RATE
    };
    Some((
        Mode {
            width: setting.dmPelsWidth,
            height: setting.dmPelsHeight,
            rate,
        },
        setting.dmBitsPerPel,
    ))
}

pub(super) fn current(monitor: HMONITOR) -> Option<Mode> {
    setting(&info(monitor).szDevice, ENUM_CURRENT_SETTINGS).map(|(mode, _)| mode)
}

pub(super) fn refresh_period(monitor: HMONITOR) -> Duration {
    Duration::from_secs(1) / current(monitor).map_or(USUAL_RATE, |mode| mode.rate)
}

pub(super) fn all(monitor: HMONITOR) -> Vec<Mode> {
    let device = info(monitor).szDevice;
    let settings = (0..).map_while(|index| setting(&device, ENUM_DISPLAY_SETTINGS_MODE(index)));
    let mut modes: Vec<_> = settings
        .filter(|&(_, bits)| bits == TRUE_COLOUR)
        .map(|(mode, _)| mode)
        .collect();
    modes.sort_unstable();
    modes.dedup();
    modes
}

/// What `wanted` leaves at zero is taken from the current mode. The size matters more than the
/// rate.
pub(super) fn closest(monitor: HMONITOR, wanted: &DXGI_MODE_DESC) -> Option<Mode> {
    let current = current(monitor)?;
    let (width, height) = if wanted.Width == 0 {
        (current.width, current.height)
    } else {
        (wanted.Width, wanted.Height)
    };
    let rate = wanted
        .RefreshRate
        .Numerator
        .checked_div(wanted.RefreshRate.Denominator)
        .filter(|&rate| rate > 0);
    let distance = |mode: &Mode| {
        let size = u64::from(mode.width.abs_diff(width)) + u64::from(mode.height.abs_diff(height));
        (size, mode.rate.abs_diff(rate.unwrap_or(current.rate)))
    };
    all(monitor).into_iter().min_by_key(distance)
}
