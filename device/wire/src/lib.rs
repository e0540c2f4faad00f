//! The virtio-gpu and Neptune wire formats, for host and guest alike.
//!
//! Any bit pattern is a legal value of these types, so decoding never needs to trust its input.
//!
//! | Module | Holds |
//! |---|---|
//! | [`virtio`] | What every virtio device has: status, features and the PCI transport |
//! | [`gpu`] | The requests and responses of virtio-gpu |
//! | [`neptune`] | The command stream that carries Direct3D calls |
//! | [`virgl`] | The few virgl commands that Windows's kernel driver sends |
//! | [`vtest`] | The socket protocol that stands in for the device |
//! | `codec` | How values become bytes in Neptune's stream |
//! | `macros` | The macros that declare all these types |

#![no_std]

extern crate alloc;

#[cfg(not(target_endian = "little"))]
compile_error!("the wire formats are read in the CPU's byte order, which must be little-endian");

#[macro_use]
mod macros;

mod codec;
pub mod gpu;
pub mod neptune;
pub mod virgl;
pub mod virtio;
pub mod vtest;
