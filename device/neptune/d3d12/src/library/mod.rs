//! Hosts the Direct3D 12 library, which is reached only through its entry points and COM.
//!
//! | Module | Job |
//! |---|---|
//! | `capabilities` | What a device can do |
//! | `batches` | The library's command lists, and their submission |
//! | `scratch` | The few descriptors and buffers that we need ourselves |
//! | `device` | One of the library's devices, with its one queue |
//! | `timeline` | Says when the GPU has finished, and keeps objects until then |
//! | `load` | Finds the library, and calls its entry points |
//! | `threads` | Starts the library's threads |

mod batches;
mod capabilities;
mod device;
mod load;
mod scratch;
mod threads;
mod timeline;

pub(crate) use batches::{Batch, Batches};
pub use capabilities::Capabilities;
pub(crate) use device::{LibraryDevice, LibraryHeap, with_mapped};
pub(crate) use load::Serialized;
pub use load::{Vkd3d, Vkd3dError};
pub(crate) use scratch::Scratch;
pub(crate) use timeline::GpuObject;
