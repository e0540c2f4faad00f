//! The file format of captures: a header, then records to the end of the file.

use super::Guid;
use super::transport::WireVersion;

/// The first bytes of every capture.
pub const MAGIC: [u8; 8] = *b"DSPNCAPT";

/// The newest format. Readers keep accepting every earlier one.
///
/// Format 1 has the same layout, but its commands count on a new id for each higher tier of an
/// object's interface.
pub const VERSION: u32 = 2;

/// The protocol has no present. Our Wine libraries set private data under this key on each texture
/// that they show, which tells a player what the program's picture is.
pub const PRESENTED_FRAME: Guid = Guid::from_u128(0x8d3b_51e6_0f72_4c19_a4d7_6b90_c35e_12f8);

open_enum! {
    /// What a record holds.
    RecordKind {
        /// One Neptune command, as the guest sent it.
        COMMAND = 1,
        /// The shared memory that the next command read: the bytes that an `Unmap` wrote.
        MEMORY = 2,
        /// The tightly packed first level of the texture that the next command opened.
        PIXELS = 3,
    }
}

layouts! {
    /// Begins the file.
    FileHeader {
        magic: [u8; 8],
        version: u32,
        wire_version: WireVersion,
    }

    /// Begins a record. `size` bytes follow, and padding up to a multiple of 4.
    RecordHeader {
        kind: RecordKind,
        size: u32,
    }
}
