//! What Direct3D 12 needs beside the generated methods. Each function has Direct3D's contract, as
//! those in `calls` have.
//!
//! - `memory`: heaps and buffers that a program maps.
//! - `fences`: fences' values, and the events that wait for them.
//! - `methods`: methods whose arguments the description cannot express.
//! - `root_signatures`: the objects that serialising and deserialising return.

pub(crate) mod fences;
pub(crate) mod memory;
pub(crate) mod methods;
pub(crate) mod root_signatures;
