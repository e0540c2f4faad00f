//! The GPU device behind a vhost-user socket.
//!
//! vhost-user puts a virtio device, the *back end*, in another process than the hypervisor, the
//! *front end*. The two share guest memory. The front end *kicks* an eventfd when the guest has
//! sent requests, and the back end *calls* another to interrupt the guest.
//!
//! [`Server`] is the back end. `daemon` accepts a front end, and `back_end` turns its requests into
//! calls on the device. `mapper` and `display` carry the device's own calls the other way.

mod back_end;
mod daemon;
mod display;
mod mapper;

pub use daemon::Server;
