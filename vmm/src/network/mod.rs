//! A virtio network card (virtio 1.3, section 5.1), wired to passt.
//!
//! A frame from the guest comes off the transmit queue (`queues`), passes the `firewall`, and is
//! written to passt's socket (`frames`). The thread in `backend` does all of that, and outlasts the
//! boots. `device` connects it to one boot's transport.

mod access;
mod backend;
mod device;
mod firewall;
mod frames;
mod packet;
mod passt;
mod queues;

pub use self::access::{Access, Forward, Protocol};
pub use self::backend::{MacAddress, Network};
pub(crate) use self::device::VirtioNet;
pub use self::passt::start_passt;
