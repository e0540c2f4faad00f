//! Converts pixels from one format to another.
//!
//! There are three ways, from fastest to most general: vector code for whole frames on their way to
//! the screen, a shuffle between formats of one byte a channel, and a conversion through floats.

use despina_wire::gpu::PixelFormat;

/// Where one channel lies in a little-endian pixel.
#[derive(Clone, Copy)]
struct Channel {
    shift: u32,
    /// Zero if the format lacks the channel.
    bits: u32,
}

/// Red, green, blue and alpha, in that order.
type Channels = [Channel; 4];
const RED: usize = 0;
const ALPHA: usize = 3;

fn channels(format: PixelFormat) -> Channels {
    let (shifts, bits) = match format {
        PixelFormat::B8G8R8A8 => ([16, 8, 0, 24], [8, 8, 8, 8]),
        PixelFormat::B8G8R8X8 => ([16, 8, 0, 24], [8, 8, 8, 0]),
        PixelFormat::A8R8G8B8 => ([8, 16, 24, 0], [8, 8, 8, 8]),
        PixelFormat::X8R8G8B8 => ([8, 16, 24, 0], [8, 8, 8, 0]),
        PixelFormat::R8G8B8A8 => ([0, 8, 16, 24], [8, 8, 8, 8]),
        PixelFormat::R8G8B8X8 => ([0, 8, 16, 24], [8, 8, 8, 0]),
        PixelFormat::A8B8G8R8 => ([24, 16, 8, 0], [8, 8, 8, 8]),
        PixelFormat::X8B8G8R8 => ([24, 16, 8, 0], [8, 8, 8, 0]),
        PixelFormat::B5G5R5A1 => ([10, 5, 0, 15], [5, 5, 5, 1]),
        PixelFormat::B4G4R4A4 => ([8, 4, 0, 12], [4, 4, 4, 4]),
        PixelFormat::B5G6R5 => ([11, 5, 0, 0], [5, 6, 5, 0]),
        PixelFormat::R10G10B10A2 => ([0, 10, 20, 30], [10, 10, 10, 2]),
        // `R16G16B16A16_FLOAT` is the only other format that has a size.
        _ => ([0, 16, 32, 48], [16, 16, 16, 16]),
    };
    std::array::from_fn(|index| Channel {
        shift: shifts[index],
        bits: bits[index],
    })
}

/// Converts as many pixels as both rows hold, channel by channel and with no gamma. Missing alpha
/// is opaque.
pub(crate) fn convert(
    from_format: PixelFormat,
    from: &[u8],
    to_format: PixelFormat,
    to: &mut [u8],
) {
    let Some(from_size) = from_format.bytes_per_pixel() else {
        return;
    };
    let Some(to_size) = to_format.bytes_per_pixel() else {
        return;
    };

    if from_format == to_format {
        let size = from.len().min(to.len());
        to[..size].copy_from_slice(&from[..size]);
        return;
    }
    if to_format == PixelFormat::B8G8R8X8 && convert_for_screen(from_format, from, to) {
        return;
    }

    let source = channels(from_format);
    let target = channels(to_format);
    if source[RED].bits == 8 && target[RED].bits == 8 {
        shuffle_bytes(source, from, target, to);
        return;
    }

    let from_pixels = from.chunks_exact(from_size);
    for (from, to) in from_pixels.zip(to.chunks_exact_mut(to_size)) {
        let mut bytes = [0; 8];
        bytes[..from_size].copy_from_slice(from);
        let pixel = u64::from_le_bytes(bytes);

        let mut converted = 0;
        for (source, target) in source.into_iter().zip(target) {
            let level = decode_channel(from_format, pixel, source);
            converted |= encode_channel(to_format, level, target.bits) << target.shift;
        }
        to.copy_from_slice(&converted.to_le_bytes()[..to_size]);
    }
}

/// Converts to `B8G8R8X8` with vector instructions. Returns false, having done nothing, unless
/// `format` is one that whole frames come in.
fn convert_for_screen(format: PixelFormat, from: &[u8], to: &mut [u8]) -> bool {
    match format {
        PixelFormat::B8G8R8A8 => map_pixels(from, to, u32::from_le_bytes),
        PixelFormat::R8G8B8A8 | PixelFormat::R8G8B8X8 => {
            map_pixels(from, to, |pixel| u32::from_be_bytes(pixel).rotate_right(8));
        }
        PixelFormat::R10G10B10A2 => map_pixels(from, to, |pixel| {
            let channel = |shift: u32| {
                let ten_bits = u32::from_le_bytes(pixel) >> shift & 0x3ff;
                // 1021 / 4096 rounds as 255 / 1023 does, and needs no division.
                (ten_bits * 1021 + 2048) >> 12
            };
            channel(0) << 16 | channel(10) << 8 | channel(20)
        }),
        PixelFormat::R16G16B16A16_FLOAT => map_pixels(from, to, |pixel: [u8; 8]| {
            // Adding this leaves the rounded number in a float's lowest bits.
            const ROUNDING: f32 = (1 << 23) as f32;
            let level = |at: usize| decode_half(u16::from_le_bytes([pixel[at], pixel[at + 1]]));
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
        // SAFETY: the check above has found that this CPU has AVX2.
        return unsafe { with_avx2(from, to, convert) };
    }
    each(from, to, convert);
}

/// Converts between two formats that have one byte for each channel.
fn shuffle_bytes(source: Channels, from: &[u8], target: Channels, to: &mut [u8]) {
    let missing_alpha: u32 = if source[ALPHA].bits == 0 {
        0xff << target[ALPHA].shift
    } else {
        0
    };

    for (from, to) in from.as_chunks().0.iter().zip(to.as_chunks_mut().0) {
        let pixel = u32::from_le_bytes(*from);
        let mut converted = missing_alpha;
        for (source, target) in source.iter().zip(&target) {
            converted |= (pixel >> source.shift & 0xff) << target.shift;
        }
        *to = converted.to_le_bytes();
    }
}

/// How many more bits of fraction a float has than a half float.
const HALF_SHIFT: u32 = 13;

/// A half float's bits, moved into a float's place, are the same number scaled down by this. The
/// two formats' exponent biases differ by 112.
const HALF_SCALE: f32 = f32::from_bits((127 + 112) << 23);

/// A half float's value, clamped to the range from 0 to 1.
#[inline(always)]
fn decode_half(half: u16) -> f32 {
    const ONE: u16 = 0x3c00;
    const INFINITY: u16 = 0x7c00;
    // Past infinity come what is not a number, and then the negatives.
    let within_range = if half > INFINITY { 0 } else { half.min(ONE) };
    f32::from_bits(u32::from(within_range) << HALF_SHIFT) * HALF_SCALE
}

/// A channel's level, from 0 to 1.
fn decode_channel(format: PixelFormat, pixel: u64, channel: Channel) -> f32 {
    if channel.bits == 0 {
        return 1.0;
    }

    let max = u16::try_from((1_u32 << channel.bits) - 1).unwrap_or(u16::MAX);
    let code = u16::try_from(pixel >> channel.shift & u64::from(max)).unwrap_or(0);
    match format {
        PixelFormat::R16G16B16A16_FLOAT => decode_half(code),
        _ => f32::from(code) / f32::from(max),
    }
}

/// The nearest code to a level, in a channel of that many bits.
#[expect(
    clippy::cast_possible_truncation,
    reason = "the value is rounded, and within the channel's range"
)]
fn encode_channel(format: PixelFormat, level: f32, bits: u32) -> u64 {
    match format {
        PixelFormat::R16G16B16A16_FLOAT => {
            let rounding = 1 << (HALF_SHIFT - 1);
            u64::from(((level / HALF_SCALE).to_bits() + rounding) >> HALF_SHIFT)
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
        for format in [F::R10G10B10A2, F::R16G16B16A16_FLOAT] {
            for value in 0..=255 {
                let pixel = [value, 255 - value, 7, 255];
                let deeper = converted(F::R8G8B8A8, &pixel, format);
                assert_eq!(converted(format, &deeper, F::R8G8B8A8), pixel);
            }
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
            let width = row.len() / format.bytes_per_pixel().unwrap();
            let rows = Rows::packed(format, width.try_into().unwrap(), 1, &row);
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
