//! Triton's user-mode driver: a process's rings, and Direct3D on top of them.

mod device;
mod map_pool;
mod presenting;
mod process;
mod ring;

pub use device::{Device, Mapped, texture_desc};
pub use presenting::SharedTexture;
pub use process::Process;
pub use ring::{Ring, command};
