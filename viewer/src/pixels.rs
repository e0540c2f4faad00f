//! Pixels as the viewers handle them: one `u32` each, as `0xAARRGGBB`.

use std::sync::Arc;

use despina_gpu::{CursorShape, Shown};
use despina_renderer::Rows;

/// The bits of a pixel that are not its alpha. In a screen's pixels, the alpha means nothing.
pub(crate) const RGB_MASK: u32 = 0xff_ffff;

/// Returns the cursor's shape, unless the guest has hidden the cursor.
pub(crate) fn visible_cursor(shown: &Shown) -> Option<Arc<CursorShape>> {
    shown.cursor_position?;
    shown.cursor_shape.clone()
}

/// Returns the pixels of each row.
pub(crate) fn pixel_rows(rows: Rows<'_>) -> impl Iterator<Item = impl Iterator<Item = u32>> {
    rows.iter().map(|row| {
        let (pixels, _) = row.as_chunks();
        pixels.iter().map(|pixel| u32::from_le_bytes(*pixel))
    })
}

/// Goes `weight` 256ths of the way from one colour to another. The result's alpha is zero.
pub(crate) fn blend(from: u32, to: u32, weight: u32) -> u32 {
    // Red and blue are far enough apart to share a multiplication.
    const RED_AND_BLUE: u32 = 0xff_00ff;
    const GREEN: u32 = 0xff00;

    let channels = |mask: u32| {
        let sum = (from & mask) * (256 - weight) + (to & mask) * weight;
        (sum >> 8) & mask
    };
    channels(RED_AND_BLUE) | channels(GREEN)
}
