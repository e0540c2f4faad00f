//! Triton's kernel-mode driver (KMD), and the display-only driver that a guest runs before it.
//!
//! From the bottom up:
//!
//! - `pci` and `mmio` find the device, and `registers` takes it through virtio's initialization.
//! - `virtqueue` carries requests, and `requests` matches each with its reply.
//! - `adapter` joins those. It is WDDM's adapter, of which a driver has one.
//! - `guest_device` is WDDM's device, with its contexts and blobs. `hostmem` places those blobs.
//! - `allocation` has the things that can be shown, and `present` flips to them or copies them.
//! - `display_only` is the other driver, on the same adapter code.

mod adapter;
mod allocation;
mod display_only;
mod guest_device;
mod hostmem;
mod mmio;
mod pci;
mod present;
mod registers;
mod requests;
mod virtqueue;

pub use adapter::{Adapter, Delivery, Driver};
pub use allocation::{Allocation, Backing, Surface};
pub(crate) use allocation::{BIND_RENDER_TARGET, BIND_SHARED};
pub use display_only::DisplayOnly;
pub use guest_device::{GuestDevice, Shmem};
pub use pci::Function;
pub use registers::Registers;
pub use requests::{Reply, RequestId};
pub(crate) use virtqueue::Virtqueue;
