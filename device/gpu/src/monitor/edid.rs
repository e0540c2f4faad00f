//! The monitor's description (VESA E-EDID 1.4).
//!
//! Windows files a monitor's settings under its checksum, and learns of other sizes from the
//! display information. Linux takes its modes from here alone.

use zerocopy::{Immutable, IntoBytes};

use super::display_size::DisplaySize;

/// The base block (section 3.1). Its numbers are little-endian, but for the manufacturer.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct BaseBlock {
    header: [u8; 8],
    manufacturer: [u8; 2],
    product: [u8; 2],
    serial_number: [u8; 4],
    week: u8,
    years_since_1990: u8,
    version: [u8; 2],
    video_input: u8,
    size_in_centimetres: [u8; 2],
    /// A hundred times the gamma, less a hundred.
    gamma: u8,
    features: u8,
    chromaticity: [u8; 10],
    established_timings: [u8; 3],
    standard_timings: [[u8; 2]; 8],
    preferred_timing: DetailedTiming,
    descriptors: [DisplayDescriptor; 3],
    extension_count: u8,
    checksum: u8,
}

/// Section 3.10.2.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct DetailedTiming {
    pixel_clock_in_10_khz: [u8; 2],
    width_and_blanking: [u8; 3],
    height_and_blanking: [u8; 3],
    porches_and_syncs: [u8; 4],
    size_in_millimetres: [u8; 3],
    borders: [u8; 2],
    flags: u8,
}

/// Section 3.10.3.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct DisplayDescriptor {
    /// These zeros tell a descriptor from a timing.
    zeros: [u8; 3],
    tag: u8,
    reserved: u8,
    data: [u8; 13],
}

impl DisplayDescriptor {
    const NAME: Self = Self::new(0xfc, *b"Despina\n     ");
    const UNUSED: Self = Self::new(0x10, [0; 13]);

    const fn new(tag: u8, data: [u8; 13]) -> Self {
        Self {
            zeros: [0; 3],
            tag,
            reserved: 0,
            data,
        }
    }
}

// The aspect ratios of standard timings (section 3.9).
const ASPECT_16_10: u8 = 0;
const ASPECT_5_4: u8 = 2;
const ASPECT_16_9: u8 = 3;

/// A mode at 60 Hz.
fn standard_timing(width: u16, aspect_ratio: u8) -> [u8; 2] {
    let [width_code, _] = (width / 8 - 31).to_le_bytes();
    [width_code, aspect_ratio << 6]
}

/// Packs two numbers of twelve bits: their low bytes, and then their high nibbles.
fn twelve_bit_pair(first: u32, second: u32) -> [u8; 3] {
    let [first_low, first_high, ..] = first.to_le_bytes();
    let [second_low, second_high, ..] = second.to_le_bytes();
    [first_low, second_low, first_high << 4 | second_high]
}

/// The timing of `size` at 60 Hz and 96 dots an inch, with the blanking that CTA-861 gives
/// 1920x1080.
fn preferred_timing(size: DisplaySize) -> DetailedTiming {
    const MAX_SIDE: u32 = 0xfff;
    const HORIZONTAL_BLANKING: u32 = 280;
    const VERTICAL_BLANKING: u32 = 45;
    const SEPARATE_POSITIVE_SYNCS: u8 = 0x1e;

    // A size beyond twelve bits keeps its proportions.
    let divisor = size.width().max(size.height()).div_ceil(MAX_SIDE + 1);
    let width = (size.width() / divisor).min(MAX_SIDE);
    let height = (size.height() / divisor).min(MAX_SIDE);

    // A size beyond the fastest clock gets a lower rate.
    let pixels_a_second = (width + HORIZONTAL_BLANKING) * (height + VERTICAL_BLANKING) * 60;
    let pixel_clock = u16::try_from(pixels_a_second / 10_000).unwrap_or(u16::MAX);

    let millimetres = |pixels: u32| (pixels * 254 + 480) / 960;
    DetailedTiming {
        pixel_clock_in_10_khz: pixel_clock.to_le_bytes(),
        width_and_blanking: twelve_bit_pair(width, HORIZONTAL_BLANKING),
        height_and_blanking: twelve_bit_pair(height, VERTICAL_BLANKING),
        // The front porch and the sync pulse are 88 and 44 pixels across, and 4 and 5 lines down.
        porches_and_syncs: [88, 44, 0x45, 0],
        size_in_millimetres: twelve_bit_pair(millimetres(width), millimetres(height)),
        borders: [0; 2],
        flags: SEPARATE_POSITIVE_SYNCS,
    }
}

/// Packs three capital letters, with five bits for each (section 3.4.1).
fn manufacturer_id(letters: &[u8; 3]) -> [u8; 2] {
    let [first, second, third] = letters.map(|letter| u16::from(letter - b'A' + 1));
    (first << 10 | second << 5 | third).to_be_bytes()
}

/// The EDID of a monitor whose native resolution is `preferred`.
pub(crate) fn edid(preferred: DisplaySize) -> [u8; 128] {
    let mut block = BaseBlock {
        header: [0x00, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x00],
        manufacturer: manufacturer_id(b"DSP"),
        product: [1, 0],
        serial_number: [0; 4],
        week: 0,
        years_since_1990: 36,
        version: [1, 4],
        // Digital, with 8 bits a colour, over DisplayPort.
        video_input: 0xa5,
        size_in_centimetres: [51, 29],
        gamma: 120,
        // The colours are sRGB, and the preferred timing is native.
        features: 0x06,
        chromaticity: [0xee, 0x91, 0xa3, 0x54, 0x4c, 0x99, 0x26, 0x0f, 0x50, 0x54],
        // 640x480, 800x600 and 1024x768.
        established_timings: [0x21, 0x08, 0x00],
        standard_timings: [
            standard_timing(1280, ASPECT_16_9),
            standard_timing(1280, ASPECT_16_10),
            standard_timing(1280, ASPECT_5_4),
            standard_timing(1440, ASPECT_16_10),
            standard_timing(1600, ASPECT_16_9),
            standard_timing(1680, ASPECT_16_10),
            standard_timing(1920, ASPECT_16_9),
            standard_timing(1920, ASPECT_16_10),
        ],
        preferred_timing: preferred_timing(preferred),
        descriptors: [
            DisplayDescriptor::NAME,
            DisplayDescriptor::UNUSED,
            DisplayDescriptor::UNUSED,
        ],
        extension_count: 0,
        checksum: 0,
    };

    // The checksum makes the sum of all bytes zero.
    let sum = block.as_bytes().iter().copied().fold(0, u8::wrapping_add);
    block.checksum = sum.wrapping_neg();
    zerocopy::transmute!(block)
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
        assert_eq!(preferred_timing(DisplaySize::default()).as_bytes(), timing);
    }

    #[test]
    fn large_sizes_fit_the_fields_of_a_timing() {
        let timing = |width, height| {
            let size = DisplaySize::exact(width, height).unwrap();
            preferred_timing(size).as_bytes().to_vec()
        };
        assert_eq!(
            timing(3840, 2160)[..8],
            [0xeb, 0xd4, 0x00, 0x18, 0xf1, 0x70, 0x2d, 0x80]
        );
        assert_eq!(timing(5120, 2880), timing(2560, 1440));
        assert_eq!(timing(4000, 4000)[..2], [0xff; 2]);
    }
}
