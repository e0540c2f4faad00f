//! Models of the Windows drivers for the device. They send what the real ones send, in the same
//! order and down to the descriptor layouts, so this is the place to learn how a guest uses it.
//!
//! - [`kernel`]: Triton's kernel-mode driver (KMD) and the display-only driver, which speak
//!   virtio-gpu.
//! - [`neptune`]: Triton's user-mode driver (UMD), which sends Direct3D calls through a ring.
//! - [`devices`]: small drivers for the disk, the network card and the TPM, which model nothing.
//! - [`Platform`]: what they all need from the machine. The test image provides it on bare metal,
//!   and the simulator provides it on the host, for tests and replay.
//!
//! The drivers run on one thread.

#![no_std]

extern crate alloc;

pub mod devices;
mod error;
pub mod kernel;
pub mod neptune;
mod platform;
mod size;

pub use error::{Error, Result};
pub use platform::{Interrupt, Memory, PciLayout, Platform};
