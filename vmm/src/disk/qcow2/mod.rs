//! As much of qcow2 as it takes to check an image (QEMU's `docs/interop/qcow2.rst`). imago or QEMU
//! then serves it.

mod header;
mod length;
mod spec;

pub(super) use self::header::Header;
pub(super) use self::length::require_whole;
pub(super) use self::spec::{HeaderFields, OFFSET_MASK, SIGNATURE};
