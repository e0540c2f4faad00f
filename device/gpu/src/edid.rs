//! The monitor's description (VESA E-EDID 1.4).
//!
//! Windows files a monitor's settings under its checksum, and learns of other sizes from the
//! display information. Linux takes its modes from here alone.

use crate::DisplaySize;

const SIZE: usize = 128;

/// Standard timings, all at 60 Hz: a width, and the code of the aspect ratio (16:10, 4:3, 5:4,
/// 16:9).
const STANDARD_TIMINGS: [(u16, u8); 8] = [
    (1280, 3),
    (1280, 0),
    (1280, 2),
    (1440, 0),
    (1600, 3),
    (1680, 0),
    (1920, 3),
    (1920, 0),
];

/// At 60 Hz and 96 dots an inch, with the blanking that CTA-861 gives 1920x1080.
fn preferred_timing(size: DisplaySize) -> Vec<u8> {
    const BLANKING: [u32; 2] = [280, 45];
    const PORCHES_AND_SYNCS: [u8; 4] = [88, 44, 0x45, 0];
    const NO_BORDERS_AND_POSITIVE_SYNCS: [u8; 3] = [0, 0, 0x1e];
    // Two numbers of twelve bits: their low bytes, and then their high nibbles.
    let pair = |first: u32, second: u32| {
        let ([first_low, first_high, ..], [second_low, second_high, ..]) =
            (first.to_le_bytes(), second.to_le_bytes());
        [first_low, second_low, first_high << 4 | second_high]
    };
    // A size beyond twelve bits keeps its proportions, and one beyond the fastest clock gets a
    // lower rate.
    let divisor = size.width().max(size.height()).div_ceil(0x1000);
    let sides @ [width, height] =
        [size.width(), size.height()].map(|side| (side / divisor).min(0xfff));
    let tens_of_kilohertz =
        ((width + BLANKING[0]) * (height + BLANKING[1]) * 60 / 10_000).min(0xffff);
    let [across, down] = sides.map(|side| (side * 254 + 480) / 960);
    let parts: [&[u8]; _] = [
        &tens_of_kilohertz.to_le_bytes()[..2],
        &pair(width, BLANKING[0]),
        &pair(height, BLANKING[1]),
        &PORCHES_AND_SYNCS,
        &pair(across, down),
        &NO_BORDERS_AND_POSITIVE_SYNCS,
    ];
    parts.concat()
}

fn descriptor(tag: u8, data: &[u8; 13]) -> Vec<u8> {
    [&[0, 0, 0, tag, 0], &data[..]].concat()
}

pub(crate) fn edid(preferred: DisplaySize) -> [u8; SIZE] {
    const NAME: u8 = 0xfc;
    const UNUSED: u8 = 0x10;
    let manufacturer = b"DSP"
        .iter()
        .fold(0_u16, |code, letter| code << 5 | u16::from(letter - b'@'));
    let standard_timings =
        STANDARD_TIMINGS.map(|(width, aspect)| [(width / 8 - 31).to_le_bytes()[0], aspect << 6]);
    let parts: [&[u8]; _] = [
        &[0x00, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x00],
        &manufacturer.to_be_bytes(),
        // Product 1, no serial number, made in 2026; version 1.4.
        &[1, 0, 0, 0, 0, 0, 0, 36, 1, 4],
        // Digital, 8 bits a colour, DisplayPort; 51 by 29 cm; gamma 2.2; sRGB, and the first timing
        // is native.
        &[0xa5, 51, 29, 120, 0x06],
        // The chromaticity of sRGB.
        &[0xee, 0x91, 0xa3, 0x54, 0x4c, 0x99, 0x26, 0x0f, 0x50, 0x54],
        // 640x480, 800x600 and 1024x768.
        &[0x21, 0x08, 0x00],
        standard_timings.as_flattened(),
        &preferred_timing(preferred),
        &descriptor(NAME, b"Despina\n     "),
        &descriptor(UNUSED, &[0; 13]),
        &descriptor(UNUSED, &[0; 13]),
    ];
    // No extensions follow, and the last byte makes the sum zero.
    let mut edid = [0; SIZE];
    edid[..SIZE - 2].copy_from_slice(&parts.concat());
    edid[SIZE - 1] = edid
        .iter()
        .fold(0, |checksum: u8, &byte| checksum.wrapping_sub(byte));
    edid
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_timing_is_that_of_cta_861() {
        let timing = [
            2, 0x3a, 0x80, 0x18, 0x71, 0x38, 0x2d, 0x40, 0x58, 0x2c, 0x45, 0, 0xfc, 0x1e, 0x11, 0,
            0, 0x1e,
        ];
        assert_eq!(preferred_timing(DisplaySize::default()), timing);
    }

    #[test]
    fn large_sizes_fit_the_fields_of_a_timing() {
        let timing = |width, height| preferred_timing(DisplaySize::exact(width, height).unwrap());
        assert_eq!(
            timing(3840, 2160)[..8],
            [0xeb, 0xd4, 0x00, 0x18, 0xf1, 0x70, 0x2d, 0x80]
        );
        assert_eq!(timing(5120, 2880), timing(2560, 1440));
        assert_eq!(timing(4000, 4000)[..2], [0xff; 2]);
    }
}
