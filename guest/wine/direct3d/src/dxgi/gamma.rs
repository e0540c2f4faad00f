//! Gamma ramps. A monitor's is applied to the frames of a swap chain that covers it, and goes when
//! that stops.

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::array;

use windows::Win32::Graphics::Dxgi::Common::{
    DXGI_GAMMA_CONTROL, DXGI_GAMMA_CONTROL_CAPABILITIES, DXGI_RGB,
};
use windows::Win32::Graphics::Gdi::HMONITOR;

use crate::system::sync::Mutex;

/// The ramps that a program has set, by their monitors' handles.
static RAMPS: Mutex<BTreeMap<usize, Arc<Ramp>>> = Mutex::new(BTreeMap::new());

/// There is a control point for each 8-bit level, as GDI shows no more.
pub(super) struct Ramp([DXGI_RGB; 256]);

fn position_of(point: usize) -> f32 {
    u8::try_from(point).map_or(0.0, |level| f32::from(level) / 255.0)
}

pub(super) fn capabilities() -> DXGI_GAMMA_CONTROL_CAPABILITIES {
    DXGI_GAMMA_CONTROL_CAPABILITIES {
        ScaleAndOffsetSupported: false.into(),
        MaxConvertedValue: 1.0,
        MinConvertedValue: 0.0,
        NumGammaControlPoints: 256,
        ControlPointPositions: array::from_fn(position_of),
    }
}

pub(super) fn ramp_of(monitor: HMONITOR) -> Option<Arc<Ramp>> {
    RAMPS.lock().get(&monitor.0.addr()).cloned()
}

pub(super) fn set(monitor: HMONITOR, control: &DXGI_GAMMA_CONTROL) {
    let ramp = Ramp(array::from_fn(|point| control.GammaCurve[point]));
    RAMPS.lock().insert(monitor.0.addr(), Arc::new(ramp));
}

pub(super) fn get(monitor: HMONITOR) -> DXGI_GAMMA_CONTROL {
    let grey = |level| DXGI_RGB {
        Red: level,
        Green: level,
        Blue: level,
    };
    let ramp = ramp_of(monitor);
    let curve = |point| {
        ramp.as_ref()
            .and_then(|ramp| ramp.0.get(point).copied())
            .unwrap_or(grey(position_of(point)))
    };
    DXGI_GAMMA_CONTROL {
        Scale: grey(1.0),
        Offset: grey(0.0),
        GammaCurve: array::from_fn(curve),
    }
}

pub(super) fn reset(monitor: HMONITOR) {
    RAMPS.lock().remove(&monitor.0.addr());
}

impl Ramp {
    /// Takes 32-bit pixels whose red, green and blue are where the masks say, and returns RGBA.
    #[expect(
        clippy::cast_possible_truncation,
        reason = "the cast cuts a level off at 0 and 255"
    )]
    pub(super) fn apply(&self, masks: [u32; 3], pixels: &[u8]) -> Vec<[u8; 4]> {
        let table = self.0.map(|point| {
            [point.Red, point.Green, point.Blue].map(|level| (level * 255.0 + 0.5) as u8)
        });
        // A channel may have more than 8 bits, of which only the highest 8 are used.
        let to_top_byte = masks.map(|mask| 24 - mask.leading_zeros());
        let convert = |bytes: &[u8; 4]| {
            let pixel = u32::from_le_bytes(*bytes);
            let level =
                |channel: usize| table[(pixel >> to_top_byte[channel] & 0xff) as usize][channel];
            [level(0), level(1), level(2), u8::MAX]
        };
        pixels.as_chunks().0.iter().map(convert).collect()
    }
}
