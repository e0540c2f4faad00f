//! The two commands of virgl's stream that Triton's kernel driver sends.
//!
//! Each begins with a word that holds its opcode in the low byte, and in the high half the number
//! of words that follow.

use crate::gpu::{PixelFormat, ResourceId};

/// The `target` of a 3D resource that is a plain 2D image.
pub const TARGET_TEXTURE_2D: u32 = 2;
/// In a 3D resource's `bind`: it can be drawn to.
pub const BIND_RENDER_TARGET: u32 = 1 << 1;
/// In a 3D resource's `flags`: the first row is the top one, which in OpenGL is the last.
pub const FLAG_STARTS_AT_TOP: u32 = 1;

layouts! {
    /// Copies a box between two resources. Coordinates are signed, and may lie outside either
    /// image.
    CopyRegion {
        destination: ResourceId,
        destination_level: u32,
        destination_x: i32,
        destination_y: i32,
        destination_z: i32,
        source: ResourceId,
        source_level: u32,
        source_x: i32,
        source_y: i32,
        source_z: i32,
        width: i32,
        height: i32,
        depth: i32,
    }

    /// Says how to see a blob as an image.
    SetType {
        resource: ResourceId,
        format: PixelFormat,
        bind: u32,
        width: u32,
        height: u32,
        usage: u32,
        modifier: [u32; 2],
        stride: u32,
        offset: u32,
    }
}

const fn first_word(opcode: u8, body_words: u32) -> u32 {
    body_words << 16 | opcode as u32
}

impl CopyRegion {
    pub const OPCODE: u8 = 17;
    pub const FIRST_WORD: u32 = first_word(Self::OPCODE, 13);
}

impl SetType {
    pub const OPCODE: u8 = 49;
    pub const FIRST_WORD: u32 = first_word(Self::OPCODE, 10);
}
