//! Draws a frame in a window with GDI, which works with any of Wine's display drivers and needs no
//! other GPU driver.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ptr;

use despina_wire::neptune::types::Format;
use half::f16;
use once_cell::race::OnceBox;
use windows::Win32::Foundation::HWND;
use windows::Win32::Graphics::Gdi::{
    BI_BITFIELDS, BITMAPINFOHEADER, BLACKNESS, COLORONCOLOR, DCX_CACHE, DCX_CLIPCHILDREN,
    DCX_CLIPSIBLINGS, DIB_RGB_COLORS, GetDCEx, PatBlt, ReleaseDC, SRCCOPY, SetStretchBltMode,
    StretchDIBits,
};
use windows::Win32::UI::WindowsAndMessaging::{MSG, PM_NOREMOVE, PeekMessageW, WS_CLIPCHILDREN};
use zerocopy::IntoBytes;

use super::gamma::Ramp;
use super::window::{client_size, styles_of};

/// Where red, green and blue are in a 32-bit pixel.
type Masks = [u32; 3];

const RGBA: Masks = [0xff, 0xff00, 0xff_0000];
const BGRA: Masks = [0xff_0000, 0xff00, 0xff];
const RGB10: Masks = [0x3ff, 0x3ff << 10, 0x3ff << 20];

/// How the pixels of a swap chain's format are given to GDI.
#[derive(Clone, Copy)]
pub(super) enum PixelLayout {
    Packed(Masks),
    /// Four 16-bit floats of linear light.
    Linear,
}

impl PixelLayout {
    pub(super) fn of(format: Format) -> Option<Self> {
        match format {
            Format::R8G8B8A8_UNORM | Format::R8G8B8A8_UNORM_SRGB => Some(Self::Packed(RGBA)),
            Format::B8G8R8A8_UNORM | Format::B8G8R8A8_UNORM_SRGB => Some(Self::Packed(BGRA)),
            Format::B8G8R8X8_UNORM | Format::B8G8R8X8_UNORM_SRGB => Some(Self::Packed(BGRA)),
            Format::R10G10B10A2_UNORM => Some(Self::Packed(RGB10)),
            Format::R16G16B16A16_FLOAT => Some(Self::Linear),
            _ => None,
        }
    }
}

/// Where a frame goes, and what it is.
pub(super) struct Target {
    pub(super) window: HWND,
    pub(super) layout: PixelLayout,
    /// The width of the rows in memory.
    pub(super) buffer_width: u32,
    /// The part that is shown, from the top left corner.
    pub(super) source: [u32; 2],
    pub(super) stretches: bool,
    pub(super) ramp: Option<Arc<Ramp>>,
}

// SAFETY: any thread may draw in a window.
unsafe impl Send for Target {}

pub(super) fn paint(target: &Target, pixels: &[u8]) {
    let (masks, pixels) = match target.layout {
        PixelLayout::Packed(masks) => (masks, pixels),
        PixelLayout::Linear => (RGBA, &to_srgb(pixels)[..]),
    };
    match &target.ramp {
        None => draw(target, masks, pixels),
        Some(ramp) => draw(target, RGBA, ramp.apply(masks, pixels).as_bytes()),
    }
    // Wine sends what was drawn to the screen when some thread finds that it has no messages.
    // SAFETY: the pointer is to a message.
    let _ = unsafe { PeekMessageW(&mut MSG::default(), None, 0, 0, PM_NOREMOVE) };
}

fn draw(target: &Target, masks: Masks, pixels: &[u8]) {
    /// `BITMAPINFO`, with masks in the place of its colours.
    #[repr(C)]
    struct Info {
        header: BITMAPINFOHEADER,
        masks: Masks,
    }

    let header = BITMAPINFOHEADER {
        biSize: size_of::<BITMAPINFOHEADER>().try_into().unwrap_or(0),
        biWidth: target.buffer_width.cast_signed(),
        // A negative height puts the top row first.
        biHeight: -target.source[1].cast_signed(),
        biPlanes: 1,
        biBitCount: 32,
        biCompression: BI_BITFIELDS.0,
        ..BITMAPINFOHEADER::default()
    };
    let info = Info { header, masks };
    assert!(pixels.len() >= 4 * target.buffer_width as usize * target.source[1] as usize);

    let [source_width, source_height] = target.source.map(u32::cast_signed);
    let [client_width, client_height] = client_size(target.window);
    let [width, height] = if target.stretches {
        [client_width, client_height]
    } else {
        [source_width, source_height]
    };
    let mut clipping = DCX_CACHE | DCX_CLIPSIBLINGS;
    if styles_of(target.window).style.contains(WS_CLIPCHILDREN) {
        clipping |= DCX_CLIPCHILDREN;
    }
    // SAFETY: the pixels are as many as the header says, and Windows checks the handles.
    unsafe {
        let dc = GetDCEx(Some(target.window), None, clipping);
        SetStretchBltMode(dc, COLORONCOLOR);
        let pixels = Some(pixels.as_ptr().cast());
        let info = ptr::from_ref(&info).cast();
        StretchDIBits(
            dc,
            0,
            0,
            width,
            height,
            0,
            0,
            source_width,
            source_height,
            pixels,
            info,
            DIB_RGB_COLORS,
            SRCCOPY,
        );

        // What the frame does not cover is black.
        if width < client_width {
            let _ = PatBlt(dc, width, 0, client_width - width, client_height, BLACKNESS);
        }
        if height < client_height {
            let _ = PatBlt(dc, 0, height, width, client_height - height, BLACKNESS);
        }
        ReleaseDC(Some(target.window), dc);
    }
}

/// Turns each 16-bit float into a byte. Light outside sRGB's range is cut off.
fn to_srgb(pixels: &[u8]) -> Vec<u8> {
    static TABLE: OnceBox<Vec<u8>> = OnceBox::new();
    let table = TABLE.get_or_init(|| {
        let levels = (0..=u16::MAX).map(|bits| encode(f16::from_bits(bits).to_f32()));
        Box::new(levels.collect())
    });
    let (channels, _) = pixels.as_chunks();
    let convert = |&channel| table[usize::from(u16::from_le_bytes(channel))];
    channels.iter().map(convert).collect()
}

/// The transfer function of IEC 61966-2-1.
#[expect(
    clippy::cast_possible_truncation,
    reason = "the cast cuts the value off at 0 and 255"
)]
fn encode(linear: f32) -> u8 {
    let encoded = if linear <= 0.003_130_8 {
        12.92 * linear
    } else {
        1.055 * libm::powf(linear, 1.0 / 2.4) - 0.055
    };
    (encoded * 255.0 + 0.5) as u8
}
