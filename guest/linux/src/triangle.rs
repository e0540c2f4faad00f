//! The frame that the Vulkan and OpenGL programs draw: an orange triangle on blue.

use anyhow::{Result, ensure};

pub(crate) const SIDE: u16 = 64;
pub(crate) const SIZE: usize = 4 * SIDE as usize * SIDE as usize;
pub(crate) const BLUE: [f32; 4] = [0.0, 0.0, 1.0, 1.0];

/// Every pixel but those on the triangle's edge. Red comes first.
pub(crate) fn check(bytes: &[u8]) -> Result<()> {
    ensure!(bytes.len() == SIZE, "the frame has the wrong size");
    for (index, pixel) in (0..).zip(bytes.chunks(4)) {
        let distance = index % SIDE + index / SIDE;
        let expected = if distance < SIDE {
            [0xff, 0x66, 0, 0xff]
        } else {
            [0, 0, 0xff, 0xff]
        };
        ensure!(
            pixel == expected || distance == SIDE - 1,
            "pixel {index} is {pixel:?}"
        );
    }
    Ok(())
}
