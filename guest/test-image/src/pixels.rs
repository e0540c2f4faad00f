//! Pictures, and the ways in which the image and the host compare them.

const BYTES_PER_PIXEL: usize = 4;
const COLOUR_BITS: u32 = 0x00ff_ffff;
const FNV_OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
const FNV_PRIME: u64 = 0x100_0000_01b3;

/// Pixels in the order blue, green, red and one more byte, tightly packed.
#[derive(Clone, Copy)]
pub struct Pixels<'a> {
    pub width: u32,
    pub height: u32,
    pub bytes: &'a [u8],
}

impl Pixels<'_> {
    pub fn rgb(&self, x: u32, y: u32) -> [u8; 3] {
        let at = (y * self.width + x) as usize * BYTES_PER_PIXEL;
        [self.bytes[at + 2], self.bytes[at + 1], self.bytes[at]]
    }
}

/// How a picture differs from the one that was expected.
#[derive(Debug, thiserror::Error)]
#[error(
    "{wrong} of {checked} checked pixels differ; the first, at {at:?}, is {found:?} rather than {expected:?}"
)]
pub struct Mismatch {
    pub(crate) wrong: usize,
    pub(crate) checked: usize,
    pub(crate) at: (u32, u32),
    pub(crate) found: [u8; 3],
    pub(crate) expected: [u8; 3],
}

/// Hashes the size and the colours with FNV-1a, a pixel at a time.
pub fn checksum(pixels: Pixels<'_>) -> u64 {
    let mut hash = FNV_OFFSET_BASIS;
    let mut add = |word: u32| hash = (hash ^ u64::from(word)).wrapping_mul(FNV_PRIME);

    add(pixels.width);
    add(pixels.height);
    let (whole_pixels, _) = pixels.bytes.as_chunks();
    for &pixel in whole_pixels {
        add(u32::from_le_bytes(pixel) & COLOUR_BITS);
    }
    hash
}
