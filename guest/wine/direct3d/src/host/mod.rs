//! The process's connection to the Neptune host.
//!
//! `connection` is what the rest of the library uses. It writes calls to the `ring`, moves bulk
//! data through `slots`, and waits for the GPU with `completion`. All of those make their system
//! calls through the `bridge` to Linux.

mod bridge;
mod completion;
mod connection;
mod ring;
mod slots;

pub(crate) use self::bridge::Resource;
pub(crate) use self::connection::{connect, host};
pub(crate) use self::slots::Slot;
