//! The hostmem window: the virtio shared memory region in which the guest sees blobs.
//!
//! The driver picks each blob's offset, [`Mappings`] checks it, and the hypervisor's
//! [`HostmemMapper`] makes the blob appear there.

mod mapper;
mod mappings;
mod reserved_window;

pub(crate) use mapper::blob_alignment;
pub use mapper::{HostmemMapper, WindowRange};
pub(crate) use mappings::{Mappings, Reservation};
pub use reserved_window::ReservedWindow;
