//! The guest's side of the device: drivers that behave as Windows's do, down to their descriptor
//! layouts.
//!
//! [`kernel`] models Triton's kernel driver and the display-only driver, and [`neptune`] Triton's
//! user-mode driver. They run in the test image, and on the host for tests and replay. They are for
//! one thread.

#![no_std]

extern crate alloc;

pub mod kernel;
pub mod neptune;
mod platform;

use despina_wire::gpu::CommandType;
use despina_wire::neptune::{DecodeError, HResult};
pub use platform::{Interrupt, Memory, PciLayout, Platform};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the device {0}")]
    Device(&'static str),
    #[error("the device answered {request:?} with {response:?}")]
    Refused {
        request: CommandType,
        response: CommandType,
    },
    #[error("the device did not answer in time")]
    Timeout,
    #[error("the host has ended the Neptune context")]
    ContextLost,
    #[error("{0} failed with {1:?}")]
    Call(&'static str, HResult),
    #[error("a reply is malformed: {0}")]
    Reply(#[from] DecodeError),
    #[error("there is no room for {0}")]
    NoRoom(&'static str),
}

pub type Result<T> = core::result::Result<T, Error>;

/// For the sizes of buffers and commands that the driver itself made, which are far below 4 GiB.
fn size_u32(size: usize) -> u32 {
    size.try_into().expect("a size fits 32 bits")
}
