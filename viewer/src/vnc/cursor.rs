//! The two ways in which a client can get the guest's cursor: as a shape that it draws itself, so
//! that it moves without delay, or drawn into the screen's pixels.

use despina_gpu::CursorShape;

use super::encode::PixelEncoder;
use super::rfb::{FramebufferUpdate, Rectangle, encoding};
use crate::pixels::{blend, pixel_rows};

fn alpha(pixel: u32) -> u32 {
    pixel >> 24
}

fn is_mostly_opaque(pixel: u32) -> bool {
    alpha(pixel) >= 128
}

/// Adds a cursor pseudo-rectangle (RFC 6143, section 7.8.1). An empty one hides the cursor.
pub(super) fn add_shape(
    shape: Option<&CursorShape>,
    encoder: &PixelEncoder,
    update: &mut FramebufferUpdate,
) {
    let Some(shape) = shape else {
        update.add(Rectangle::default(), encoding::CURSOR);
        return;
    };

    // The rectangle's position is the hot spot.
    let rows = shape.picture.rows();
    let rectangle = Rectangle {
        x: shape.hot_x.min(rows.width - 1) as usize,
        y: shape.hot_y.min(rows.height - 1) as usize,
        width: rows.width as usize,
        height: rows.height as usize,
    };
    let data = update.add(rectangle, encoding::CURSOR);
    encoder.append(pixel_rows(rows).flatten(), data);
    for row in pixel_rows(rows) {
        let pixels: Vec<u32> = row.collect();
        data.extend(pixels.chunks(8).map(mask_byte));
    }
}

/// Returns a bit for each of up to eight pixels, from the top bit down, that says whether it shows.
fn mask_byte(pixels: &[u32]) -> u8 {
    let mut mask = 0;
    for (index, &pixel) in pixels.iter().enumerate() {
        if is_mostly_opaque(pixel) {
            mask |= 0x80 >> index;
        }
    }
    mask
}

/// Draws the cursor into a frame whose rows are `width` pixels long. It may be partly outside.
pub(super) fn draw(shape: &CursorShape, (left, top): (i32, i32), frame: &mut [u32], width: usize) {
    for (y, row) in (i64::from(top)..).zip(pixel_rows(shape.picture.rows())) {
        let Ok(y) = usize::try_from(y) else { continue };
        let Some(line) = frame.chunks_mut(width).nth(y) else {
            break;
        };
        for (x, pixel) in (i64::from(left)..).zip(row) {
            if let Ok(x) = usize::try_from(x)
                && let Some(under) = line.get_mut(x)
            {
                // Alpha ends at 255, and a weight at 256.
                let weight = alpha(pixel) + u32::from(is_mostly_opaque(pixel));
                *under = blend(*under, pixel, weight);
            }
        }
    }
}
