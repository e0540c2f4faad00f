//! Text drawn by the CPU, in capitals of 5 by 7 dots.

use alloc::vec::Vec;

/// Each dot is a square of this many pixels.
const DOT: u32 = 2;
const GLYPH_COLUMNS: u32 = 5;
const GLYPH_ROWS: u32 = 7;
/// A letter's width includes the gap after it.
pub(super) const LETTER_WIDTH: u32 = (GLYPH_COLUMNS + 1) * DOT;
pub(super) const LETTER_HEIGHT: u32 = GLYPH_ROWS * DOT;

fn has_dot(glyph: u64, column: u32, row: u32) -> bool {
    let row_bits = glyph >> (8 * (GLYPH_ROWS - 1 - row));
    row_bits >> (GLYPH_COLUMNS - 1 - column) & 1 != 0
}

/// Returns a letter's dots, with a byte for each row and the top row in the highest.
fn glyph(letter: u8) -> u64 {
    const LETTERS: [u64; 26] = [
        0x0e11111f111111,
        0x1e11111e11111e,
        0x0e11101010110e,
        0x1e11111111111e,
        0x1f10101e10101f,
        0x1f10101e101010,
        0x0e11101711110f,
        0x1111111f111111,
        0x0e04040404040e,
        0x0702020202120c,
        0x11121418141211,
        0x1010101010101f,
        0x111b1515111111,
        0x11191513111111,
        0x0e11111111110e,
        0x1e11111e101010,
        0x0e11111115120d,
        0x1e11111e141211,
        0x0f10100e01011e,
        0x1f040404040404,
        0x1111111111110e,
        0x11111111110a04,
        0x11111115151b11,
        0x11110a040a1111,
        0x11110a04040404,
        0x1f01020408101f,
    ];
    const DIGITS: [u64; 10] = [
        0x0e11131519110e,
        0x040c040404040e,
        0x0e11010204081f,
        0x1e01010e01011e,
        0x02060a121f0202,
        0x1f101e0101110e,
        0x0608101e11110e,
        0x1f010204080808,
        0x0e11110e11110e,
        0x0e11110f01020c,
    ];
    match letter.to_ascii_uppercase() {
        letter @ b'A'..=b'Z' => LETTERS[usize::from(letter - b'A')],
        digit @ b'0'..=b'9' => DIGITS[usize::from(digit - b'0')],
        b'-' => 0x0000000e000000,
        b':' => 0x00040000000400,
        b'>' => 0x08040201020408,
        _ => 0,
    }
}

/// Pixels as `0xAARRGGBB`.
pub(super) struct Canvas {
    pub(super) width: u32,
    pub(super) pixels: Vec<u32>,
}

impl Canvas {
    pub(super) fn new(width: u32, height: u32, colour: u32) -> Self {
        Self {
            width,
            pixels: alloc::vec![colour; (width * height) as usize],
        }
    }

    /// Draws a line of text, which must fit.
    pub(super) fn write(&mut self, left: u32, top: u32, colour: u32, text: &str) {
        for (letter, left) in text.bytes().zip((left..).step_by(LETTER_WIDTH as usize)) {
            let glyph = glyph(letter);
            for y in 0..LETTER_HEIGHT {
                for x in 0..GLYPH_COLUMNS * DOT {
                    if has_dot(glyph, x / DOT, y / DOT) {
                        self.pixels[((top + y) * self.width + left + x) as usize] = colour;
                    }
                }
            }
        }
    }
}
