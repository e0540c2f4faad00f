//! Converts pixels from one format to another.

use crate::PixelFormat;

/// Where red, green, blue and alpha lie in a little-endian pixel: a shift and a width in bits, or 0
/// for none.
type Channels = [(u32, u32); 4];

fn channels(format: PixelFormat) -> Channels {
    let bytes = |red: u32, green: u32, blue: u32, alpha: u32, bits| {
        [
            (8 * red, 8),
            (8 * green, 8),
            (8 * blue, 8),
            (8 * alpha, bits),
        ]
    };
    match format {
        PixelFormat::B8G8R8A8 => bytes(2, 1, 0, 3, 8),
        PixelFormat::B8G8R8X8 => bytes(2, 1, 0, 3, 0),
        PixelFormat::A8R8G8B8 => bytes(1, 2, 3, 0, 8),
        PixelFormat::X8R8G8B8 => bytes(1, 2, 3, 0, 0),
        PixelFormat::R8G8B8A8 => bytes(0, 1, 2, 3, 8),
        PixelFormat::R8G8B8X8 => bytes(0, 1, 2, 3, 0),
        PixelFormat::A8B8G8R8 => bytes(3, 2, 1, 0, 8),
        PixelFormat::X8B8G8R8 => bytes(3, 2, 1, 0, 0),
        PixelFormat::B5G5R5A1 => [(10, 5), (5, 5), (0, 5), (15, 1)],
        PixelFormat::B4G4R4A4 => [(8, 4), (4, 4), (0, 4), (12, 4)],
        PixelFormat::B5G6R5 => [(11, 5), (5, 6), (0, 5), (0, 0)],
        PixelFormat::R10G10B10A2 => [(0, 10), (10, 10), (20, 10), (30, 2)],
        _ => [(0, 16), (16, 16), (32, 16), (48, 16)],
    }
}

/// Converts as many pixels as both rows hold, channel by channel and with no gamma. Missing alpha
/// is opaque.
pub(crate) fn convert(
    from_format: PixelFormat,
    from: &[u8],
    to_format: PixelFormat,
    to: &mut [u8],
) {
    let Some((from_size, to_size)) = from_format
        .bytes_per_pixel()
        .zip(to_format.bytes_per_pixel())
    else {
        return;
    };
    let (source, target) = (channels(from_format), channels(to_format));
    if from_format == to_format {
        let size = from.len().min(to.len());
        to[..size].copy_from_slice(&from[..size]);
    } else if to_format == PixelFormat::B8G8R8X8 && for_the_screen(from_format, from, to) {
    } else if source[0].1 == 8 && target[0].1 == 8 {
        shuffle_bytes(source, from, target, to);
    } else {
        for (from, to) in from
            .chunks_exact(from_size)
            .zip(to.chunks_exact_mut(to_size))
        {
            let mut pixel = [0; 8];
            pixel[..from_size].copy_from_slice(from);
            let values =
                source.map(|channel| level(from_format, u64::from_le_bytes(pixel), channel));
            let placed = values
                .into_iter()
                .zip(target)
                .map(|(value, (shift, bits))| code(to_format, value, bits) << shift);
            to.copy_from_slice(&placed.sum::<u64>().to_le_bytes()[..to_size]);
        }
    }
}

/// Converts from the formats that whole frames come in, with vector instructions. Returns whether
/// it is one of them.
fn for_the_screen(format: PixelFormat, from: &[u8], to: &mut [u8]) -> bool {
    match format {
        PixelFormat::B8G8R8A8 => map_pixels(from, to, u32::from_le_bytes),
        PixelFormat::R8G8B8A8 | PixelFormat::R8G8B8X8 => {
            map_pixels(from, to, |pixel| u32::from_be_bytes(pixel).rotate_right(8));
        }
        PixelFormat::R10G10B10A2 => map_pixels(from, to, |pixel| {
            let channel =
                |shift: u32| ((u32::from_le_bytes(pixel) >> shift & 0x3ff) * 1021 + 2048) >> 12;
            channel(0) << 16 | channel(10) << 8 | channel(20)
        }),
        PixelFormat::R16G16B16A16_FLOAT => map_pixels(from, to, |pixel: [u8; 8]| {
            // Adding this leaves the rounded number in a float's lowest bits.
            const ROUNDING: f32 = (1 << 23) as f32;
            let level = |at: usize| half_level(u16::from_le_bytes([pixel[at], pixel[at + 1]]));
            let channel = |at| (level(at) * 255.0 + ROUNDING).to_bits() & 0xff;
            channel(0) << 16 | channel(2) << 8 | channel(4)
        }),
        _ => return false,
    }
    true
}

/// The compiler turns the loop into vector code: NEON on ARM64, and on x86-64 SSE2 or, if the CPU
/// has it, AVX2.
fn map_pixels<const SIZE: usize>(from: &[u8], to: &mut [u8], convert: impl Fn([u8; SIZE]) -> u32) {
    #[inline(always)]
    fn each<const SIZE: usize>(from: &[u8], to: &mut [u8], convert: impl Fn([u8; SIZE]) -> u32) {
        for (from, to) in from.as_chunks().0.iter().zip(to.as_chunks_mut().0) {
            *to = convert(*from).to_le_bytes();
        }
    }
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code, reason = "uses instructions that not every CPU has")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<const SIZE: usize>(
            from: &[u8],
            to: &mut [u8],
            convert: impl Fn([u8; SIZE]) -> u32,
        ) {
            each(from, to, convert);
        }
        // SAFETY: this CPU has them.
        return unsafe { with_avx2(from, to, convert) };
    }
    each(from, to, convert);
}

fn shuffle_bytes(source: Channels, from: &[u8], target: Channels, to: &mut [u8]) {
    let opaque = if source[3].1 == 0 {
        0xff << target[3].0
    } else {
        0
    };
    for (from, to) in from.as_chunks().0.iter().zip(to.as_chunks_mut().0) {
        let pixel = u32::from_le_bytes(*from);
        let moved = (0..4).map(|channel| (pixel >> source[channel].0 & 0xff) << target[channel].0);
        *to = moved
            .fold(opaque, |pixel, channel| pixel | channel)
            .to_le_bytes();
    }
}

/// A half float's bits, moved into a float's place, are the same number scaled down by this.
const HALF_SCALE: f32 = f32::from_bits((127 + 112) << 23);

#[inline(always)]
fn half_level(half: u16) -> f32 {
    const ONE: u16 = 0x3c00;
    const INFINITY: u16 = 0x7c00;
    // Past infinity come what is not a number, and then the negatives.
    let within_range = if half > INFINITY { 0 } else { half.min(ONE) };
    f32::from_bits(u32::from(within_range) << 13) * HALF_SCALE
}

/// A channel's value, from 0 to 1.
fn level(format: PixelFormat, pixel: u64, (shift, bits): (u32, u32)) -> f32 {
    let max = u16::try_from((1_u32 << bits) - 1).unwrap_or(u16::MAX);
    let code = u16::try_from(pixel >> shift & u64::from(max)).unwrap_or(0);
    match format {
        _ if bits == 0 => 1.0,
        PixelFormat::R16G16B16A16_FLOAT => half_level(code),
        _ => f32::from(code) / f32::from(max),
    }
}

#[expect(
    clippy::cast_possible_truncation,
    reason = "the value is rounded, and within the channel's range"
)]
fn code(format: PixelFormat, level: f32, bits: u32) -> u64 {
    match format {
        PixelFormat::R16G16B16A16_FLOAT => {
            u64::from(((level / HALF_SCALE).to_bits() + (1 << 12)) >> 13)
        }
        _ => (level * ((1 << bits) - 1) as f32 + 0.5) as u64,
    }
}

#[cfg(test)]
mod tests {
    use crate::{PixelFormat as F, Rows};

    fn converted(from: F, pixel: &[u8], to: F) -> Vec<u8> {
        Rows::packed(from, 1, 1, pixel)
            .to_picture(to)
            .rows()
            .bytes
            .to_vec()
    }

    #[test]
    fn every_format_reads_as_its_channels() {
        let half = |values: [u16; 4]| values.map(u16::to_le_bytes).concat();
        let cases = [
            (F::B8G8R8A8, vec![1, 2, 3, 4], [3, 2, 1, 4]),
            (F::B8G8R8X8, vec![1, 2, 3, 4], [3, 2, 1, 255]),
            (F::A8R8G8B8, vec![1, 2, 3, 4], [2, 3, 4, 1]),
            (F::X8R8G8B8, vec![1, 2, 3, 4], [2, 3, 4, 255]),
            (F::A8B8G8R8, vec![1, 2, 3, 4], [4, 3, 2, 1]),
            (F::X8B8G8R8, vec![1, 2, 3, 4], [4, 3, 2, 255]),
            (F::R8G8B8X8, vec![1, 2, 3, 4], [1, 2, 3, 255]),
            (
                F::B5G6R5,
                0xf810_u16.to_le_bytes().to_vec(),
                [255, 0, 132, 255],
            ),
            (
                F::B5G5R5A1,
                0x03e0_u16.to_le_bytes().to_vec(),
                [0, 255, 0, 0],
            ),
            (
                F::B4G4R4A4,
                0x8f21_u16.to_le_bytes().to_vec(),
                [255, 34, 17, 136],
            ),
            (
                F::R10G10B10A2,
                (1023_u32 | 512 << 20 | 1 << 30).to_le_bytes().to_vec(),
                [255, 0, 128, 85],
            ),
            // 0.5, 2, -1 and 1.
            (
                F::R16G16B16A16_FLOAT,
                half([0x3800, 0x4000, 0xbc00, 0x3c00]),
                [128, 255, 0, 255],
            ),
            // Not a number, infinity, the smallest value and 0.25.
            (
                F::R16G16B16A16_FLOAT,
                half([0x7e00, 0x7c00, 1, 0x3400]),
                [0, 255, 0, 64],
            ),
        ];
        for (format, pixel, rgba) in cases {
            assert_eq!(converted(format, &pixel, F::R8G8B8A8), rgba, "{format:?}");
        }
    }

    #[test]
    fn eight_bits_survive_the_deeper_formats() {
        for (format, value) in [F::R10G10B10A2, F::R16G16B16A16_FLOAT]
            .into_iter()
            .flat_map(|f| (0..=255).map(move |v| (f, v)))
        {
            let pixel = [value, 255 - value, 7, 255];
            assert_eq!(
                converted(format, &converted(F::R8G8B8A8, &pixel, format), F::R8G8B8A8),
                pixel
            );
        }
    }

    #[test]
    fn the_vector_code_agrees_with_the_plain_code_on_every_value_of_a_channel() {
        // Each channel of each format takes each of its values, in a row whose length fills no
        // vector.
        let bytes: Vec<u8> = (0..=u16::MAX)
            .flat_map(|value| [value, !value, value, 0])
            .flat_map(u16::to_le_bytes)
            .collect();
        for format in [
            F::B8G8R8A8,
            F::R8G8B8A8,
            F::R8G8B8X8,
            F::R10G10B10A2,
            F::R16G16B16A16_FLOAT,
        ] {
            let row = [&bytes[..], &bytes[2..]].concat();
            let rows = Rows::packed(
                format,
                (row.len() / format.bytes_per_pixel().unwrap())
                    .try_into()
                    .unwrap(),
                1,
                &row,
            );
            let colours = |to| {
                rows.to_picture(to)
                    .rows()
                    .bytes
                    .chunks(4)
                    .map(|pixel| pixel[..3].to_vec())
                    .collect::<Vec<_>>()
            };
            assert!(colours(F::B8G8R8X8) == colours(F::B8G8R8A8), "{format:?}");
        }
    }
}
