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
/// The rate that is assumed for a monitor that reports none, as a virtual one may.
const USUAL_RATE: u32 = 60;

/// A display mode. Modes sort in the order in which DXGI lists them.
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

/// A monitor's name and place. They are all zeros for a monitor that has gone.
pub(super) fn info(monitor: HMONITOR) -> MONITORINFOEXW {
    let mut info = MONITORINFOEXW::default();
    info.monitorInfo.cbSize = size_of_val(&info).try_into().unwrap_or(0);
    // SAFETY: the size says that it is the longer struct.
    let _ = unsafe { GetMonitorInfoW(monitor, (&raw mut info).cast()) };
    info
}

/// One of the settings that Wine lists for a monitor.
struct Setting {
    mode: Mode,
    bits_per_pixel: u32,
}

fn read_setting(device: &[u16; 32], which: ENUM_DISPLAY_SETTINGS_MODE) -> Option<Setting> {
    let mut setting = DEVMODEW {
        dmSize: size_of::<DEVMODEW>().try_into().ok()?,
        ..DEVMODEW::default()
    };
    // SAFETY: the name has a terminator, and the struct says how large it is.
    let exists = unsafe { EnumDisplaySettingsW(PCWSTR(device.as_ptr()), which, &mut setting) };
    if !exists.as_bool() {
        return None;
    }
    let rate = match setting.dmDisplayFrequency {
        // Both of these stand for the hardware's default.
        0 | 1 => USUAL_RATE,
        rate => rate,
    };
    Some(Setting {
        mode: Mode {
            width: setting.dmPelsWidth,
            height: setting.dmPelsHeight,
            rate,
        },
        bits_per_pixel: setting.dmBitsPerPel,
    })
}

pub(super) fn current(monitor: HMONITOR) -> Option<Mode> {
    let setting = read_setting(&info(monitor).szDevice, ENUM_CURRENT_SETTINGS)?;
    Some(setting.mode)
}

pub(super) fn refresh_period(monitor: HMONITOR) -> Duration {
    Duration::from_secs(1) / current(monitor).map_or(USUAL_RATE, |mode| mode.rate)
}

/// Lists a monitor's true-colour modes, in order.
pub(super) fn all(monitor: HMONITOR) -> Vec<Mode> {
    let device = info(monitor).szDevice;
    let mut modes = Vec::new();
    for index in 0.. {
        let Some(setting) = read_setting(&device, ENUM_DISPLAY_SETTINGS_MODE(index)) else {
            break;
        };
        if setting.bits_per_pixel == TRUE_COLOUR {
            modes.push(setting.mode);
        }
    }
    modes.sort_unstable();
    modes.dedup();
    modes
}

/// Finds the mode that is nearest to `wanted`. What that leaves at zero is taken from the current
/// mode. The size matters more than the rate.
pub(super) fn closest(monitor: HMONITOR, wanted: &DXGI_MODE_DESC) -> Option<Mode> {
    let current = current(monitor)?;
    let (width, height) = if wanted.Width == 0 {
        (current.width, current.height)
    } else {
        (wanted.Width, wanted.Height)
    };
    let DXGI_RATIONAL {
        Numerator,
        Denominator,
    } = wanted.RefreshRate;
    let rate = match Numerator.checked_div(Denominator) {
        None | Some(0) => current.rate,
        Some(rate) => rate,
    };
    let distance = |mode: &Mode| {
        let size = u64::from(mode.width.abs_diff(width)) + u64::from(mode.height.abs_diff(height));
        (size, mode.rate.abs_diff(rate))
    };
    all(monitor).into_iter().min_by_key(distance)
}
