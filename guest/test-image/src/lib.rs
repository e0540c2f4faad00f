//! The test image: a bare-metal guest that draws with Direct3D and checks the result.
//!
//! - `protocol`: what the image and the host that boots it agree on.
//! - `scenes`: runs `cubes` or `desktop`. Both set up their draws with `pipeline` or
//!   [`pipeline12`], and check the result with `pixels`.
//! - [`busy`]: uses the disk, the network and the TPM between frames, for tests that suspend it.
//! - [`script`]: plays frames that the host has encoded, for the benchmarks.
//! - `boot/`: the entry point and the runtime, which are built only for the image itself.
//!
//! The scenes only need a [`despina_driver::Platform`], so they also run on the host.

#![no_std]

extern crate alloc;

pub mod busy;
pub mod cubes;
mod desktop;
mod failure;
mod pipeline;
pub mod pipeline12;
mod pixels;
mod protocol;
mod scenes;
pub mod script;

pub use despina_driver::PciLayout;
pub use failure::Failure;
pub use pipeline::Pipeline;
pub use pixels::{Mismatch, Pixels, checksum};
pub use protocol::{BootInfo, Fault, Faults, Message, Sabotage, Scene, Task};
pub use scenes::{run, run_busy, run_recovery};
