//! The GPU device behind a vhost-user socket.
//!
//! [`Server`] is the back end, for any front end. [`GpuProcess`] is our own front end, which runs
//! one in a child that calls [`Parent::serve`].

mod process;
mod server;

pub use process::{GpuProcess, Parent, exit_at_once};
pub use server::Server;
