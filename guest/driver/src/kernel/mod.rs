//! Triton's kernel driver, and the display-only driver that a guest runs before it.

mod adapter;
mod display_only;
mod mmio;
mod pci;
mod registers;
mod resources;
mod surfaces;
mod virtqueue;

pub use adapter::{Adapter, Delivery, Driver, Reply, Ticket};
pub use display_only::DisplayOnly;
pub use pci::Function;
pub use registers::Registers;
pub use resources::{GuestDevice, Shmem};
pub use surfaces::{Backing, BlitEnd, Surface};
