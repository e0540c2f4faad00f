//! Triton's user-mode driver (UMD): a process's rings, and Direct3D on top of them.
//!
//! From the bottom up:
//!
//! - `encode` frames transport commands.
//! - `process` has the contexts and the ids that a process's rings share.
//! - `ring` writes commands and calls to shared memory, and reads their replies.
//! - `device` is a Direct3D device on a ring. `map_pool` carries the bytes that it maps, and
//!   `frame_fence` tells it when the GPU has finished a frame.
//! - `sharing` turns a device's textures into resources for the kernel and for other processes.
//! - `d3d12` is a Direct3D 12 device, which uses the same parts.

mod d3d12;
mod device;
mod encode;
mod external_buffer;
mod frame_fence;
mod map_pool;
mod process;
mod ring;
mod sharing;

pub use d3d12::{DescriptorHeap, Device12, MappedBuffer};
pub use device::{Device, Mapped, texture_desc};
pub use encode::command;
pub use external_buffer::ExternalBuffer;
pub use process::Process;
pub use ring::Ring;
pub use sharing::SharedTexture;
