//! virglrenderer behind a safe interface.
//!
//! The library looks every id up, and checks the guest's commands and boxes itself. What we must
//! uphold is that one thread calls it, and that each backing outlives its attachment.

mod bindings;
mod callbacks;
mod instance;
mod resources;

pub(crate) use instance::Instance;
