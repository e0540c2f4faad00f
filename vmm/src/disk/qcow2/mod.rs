//! As much of qcow2 as it takes to vet an image (QEMU's `docs/interop/qcow2.rst`). imago or QEMU
//! then serves it.

mod header;
mod length;

pub(super) use self::header::{Fields, Header, SIGNATURE};
pub(super) use self::length::require_whole;

/// The bits of a table's entry that hold an offset.
pub(super) const OFFSET_MASK: u64 = 0x00ff_ffff_ffff_fe00;

fn unsound(problem: &str) -> std::io::Error {
    std::io::Error::other(format!("it is not a sound qcow2 image: {problem}"))
}
