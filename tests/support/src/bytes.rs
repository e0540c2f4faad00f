//! Conversions between bytes and what tests would rather write: colours, words and hexadecimal.

/// The bytes of an image of one opaque colour, `0xRRGGBB`, with blue first.
pub fn bgra(colour: u32, pixels: u32) -> Vec<u8> {
    (colour | 0xff00_0000).to_le_bytes().repeat(pixels as usize)
}

/// The colours, as `0xRRGGBB`, of pixels that have blue first.
pub fn colours(bytes: &[u8]) -> Vec<u32> {
    let pixels = to_words(bytes).into_iter();
    pixels.map(|pixel| pixel & 0xff_ffff).collect()
}

/// The little-endian words in `bytes`, as decoders read them.
pub fn to_words(bytes: &[u8]) -> Vec<u32> {
    let (words, _) = bytes.as_chunks();
    words.iter().copied().map(u32::from_le_bytes).collect()
}

/// The bytes that pairs of hexadecimal digits stand for.
pub fn from_hex(text: &str) -> Vec<u8> {
    (0..text.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap())
        .collect()
}
