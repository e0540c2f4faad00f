//! The one Vulkan device on which the Neptune renderer draws.
//!
//! Every guest process's graphics run on this device and its one queue. A texture that processes
//! share is therefore one `VkImage`, with no copy, and work runs in the order of its submission.
//! The crate knows nothing of the API that is translated to Vulkan, nor of how commands arrive.
//!
//! To start, choose an [`Adapter`], check that it has what you need, and open a [`Gpu`] on it. Then
//! lend the handles of its [`Device`] and [`Queue`] to a translation library.
//!
//! It has no stable interface of its own: depend on `despina-neptune`.
//!
//! | Module | Job |
//! |---|---|
//! | `adapter` | Loads Vulkan, and chooses a physical device |
//! | `capabilities` | Finds the extensions and features to enable |
//! | `device` | The logical device, and allocation of its memory |
//! | `queue` | Submissions, and callbacks that run when they finish |
//! | `loss` | Records that the device is lost |
//! | `commands`, `staging`, `transfer` | Our own copies between images and host memory |
//! | `gpu` | Joins the device, the queue and the transfers |
//! | `image` | Images that contexts share, and that the screen can show |
//! | `memory` | How much memory there is, and whether some is free |
//! | `environment` | Gives settings to libraries that read environment variables |

#![warn(missing_docs)]

mod adapter;
mod capabilities;
mod commands;
mod device;
mod environment;
mod error;
mod gpu;
mod image;
mod loss;
mod memory;
mod queue;
mod staging;
mod transfer;

pub use adapter::{Adapter, Engine, INSTANCE_EXTENSIONS, adapter_names};
pub use device::Device;
pub use environment::set_variables;
pub use error::OpenError;
pub use gpu::Gpu;
pub use image::{SharedImage, format_aspects};
pub use loss::Loss;
pub use queue::{Queue, SyncPoint};
