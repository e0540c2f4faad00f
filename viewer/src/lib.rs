//! Shows a guest's screen and plays its sound to people, and takes their keys and pointer to it.

mod hands;
pub mod keys;
pub mod sound;
pub mod vnc;
#[cfg(feature = "window")]
pub mod window;

use std::sync::Arc;

use despina_gpu::{CursorShape, DisplaySize, Shown};
use despina_renderer::Rows;
use despina_vmm::usb::{Pointer, UsbDevices};
use despina_vmm::{GpuDevice, Hardware, Remote, Screen};

/// All that someone in front of the machine can see and touch.
#[derive(Clone)]
pub struct Seat {
    pub screen: Screen,
    pub gpu: Arc<GpuDevice>,
    pub usb: UsbDevices,
    pub remote: Remote,
}

impl Seat {
    /// If the hardware has no USB, input leads nowhere.
    pub fn new(hardware: &Hardware, remote: &Remote) -> Self {
        let usb = hardware.usb.clone().unwrap_or_default();
        Self {
            screen: hardware.screen.clone(),
            gpu: hardware.gpu.clone(),
            usb,
            remote: remote.clone(),
        }
    }
}

pub struct WindowOptions {
    pub title: String,
    /// It is smaller if the monitor is.
    pub size: DisplaySize,
    pub is_full_screen: bool,
    pub resizes_guest: bool,
    /// Sentences for the log, on how to reach or stop a guest that has lost its window.
    pub advice_if_lost: String,
}

/// Where the tablet must point for the middle of a pixel. One that is off the screen counts as on
/// its edge.
pub fn tablet_position(pixel: [u32; 2], screen_size: [u32; 2]) -> [u16; 2] {
    [0, 1].map(|axis| {
        let position = (2 * u64::from(pixel[axis]) + 1) * u64::from(Pointer::MAX)
            / (2 * u64::from(screen_size[axis].max(1)));
        position.try_into().unwrap_or(u16::MAX).min(Pointer::MAX)
    })
}

fn visible_cursor(shown: &Shown) -> Option<Arc<CursorShape>> {
    shown
        .cursor_shape
        .clone()
        .filter(|_| shown.cursor_position.is_some())
}

/// Each row's pixels as `0xAARRGGBB`. In a screen's, the top byte means nothing.
fn pixel_rows(rows: Rows<'_>) -> impl Iterator<Item = impl Iterator<Item = u32>> {
    rows.iter().map(|row| {
        row.as_chunks()
            .0
            .iter()
            .map(|pixel| u32::from_le_bytes(*pixel))
    })
}

/// Goes from one colour to another in 256 steps. The result's top byte is zero.
fn mix(from: u32, to: u32, step: u32) -> u32 {
    let channels = |mask: u32| (((from & mask) * (256 - step) + (to & mask) * step) >> 8) & mask;
    channels(0xff_00ff) | channels(0xff00)
}
