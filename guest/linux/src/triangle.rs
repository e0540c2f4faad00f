//! The frame that the Vulkan and OpenGL programs draw: an orange triangle on blue.

use anyhow::{Result, ensure};

pub(crate) const SIDE: u16 = 64;
pub(crate) const SIZE: usize = 4 * SIDE as usize * SIDE as usize;
pub(crate) const BLUE: [f32; 4] = [0.0, 0.0, 1.0, 1.0];

const ORANGE_PIXEL: [u8; 4] = [0xff, 0x66, 0, 0xff];
const BLUE_PIXEL: [u8; 4] = [0, 0, 0xff, 0xff];

/// Checks every pixel of an RGBA frame, but for those on the triangle's edge.
pub(crate) fn check(bytes: &[u8]) -> Result<()> {
    ensure!(bytes.len() == SIZE, "the frame has the wrong size");
    for (index, pixel) in (0..).zip(bytes.chunks(4)) {
        let distance = index % SIDE + index / SIDE;
        let expected = if distance < SIDE {
            ORANGE_PIXEL
        } else {
            BLUE_PIXEL
        };
        ensure!(
            pixel == expected || distance == SIDE - 1,
            "pixel {index} is {pixel:?}"
        );
    }
    Ok(())
}
