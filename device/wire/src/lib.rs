//! The virtio-gpu and Neptune wire formats, for host and guest alike.
//!
//! Any bit pattern is a legal value of these types, so decoding never needs to trust its input.

#![no_std]

extern crate alloc;

#[cfg(not(target_endian = "little"))]
compile_error!("the wire formats are read in the CPU's byte order, which must be little-endian");

#[macro_use]
mod macros;

pub mod gpu;
pub mod neptune;
pub mod virgl;
pub mod virtio;
pub mod vtest;
