//! The GPU device behind a vhost-user socket.
//!
//! vhost-user puts a virtio device, the *back end*, in another process than the hypervisor, the
//! *front end*. The two share guest memory. The front end *kicks* an eventfd when the guest has
//! sent requests, and the back end *calls* another to interrupt the guest.
//!
//! | Module | Holds |
//! |---|---|
//! | `server` | [`Server`]: the back end, for any front end |
//! | `process` | [`GpuProcess`]: our own front end, whose child calls [`Parent::serve`] |

mod process;
mod server;

pub use process::{GpuProcess, Parent, exit_at_once};
pub use server::Server;
