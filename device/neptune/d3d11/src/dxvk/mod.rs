//! Hosts stock DXVK on the Vulkan device of `despina-vulkan`.
//!
//! DXVK cannot share textures on Linux, but `D3D11On12CreateDevice` lets it run on a `VkDevice`
//! that someone else has made. Every guest device is a DXVK device on our one `VkDevice`, so a
//! shared texture is one `VkImage` that all can see.
//!
//! | Modules | Job |
//! |---|---|
//! | `backend`, `error` | The public face: loading, and why that fails |
//! | `locate`, `settings`, `libraries` | Find, configure and load DXVK's libraries |
//! | `requirements` | What DXVK needs of an adapter, and the feature level that follows |
//! | `runtime`, `loss`, `headroom` | What all devices share: DXVK, and the state of the GPU |
//! | `com`, `com_object`, `interop` | Calling COM objects, being one, and DXVK's own interfaces |
//! | `d3d12_shim` | The Direct3D 12 objects through which DXVK gets our device and images |
//! | `device`, `device_objects` | One guest device, and the submission of its work |
//! | `sharing`, `shared_texture` | Textures that several devices use |
//! | `memory_tracker`, `private_data` | Keep memory charged for as long as DXVK may hold it |
//! | `resource_desc`, `mapping`, `emulated_copy` | Sizes of resources, and copies checked by them |

mod backend;
pub(crate) mod com;
mod com_object;
mod d3d12_shim;
mod device;
mod device_objects;
pub(crate) mod emulated_copy;
mod error;
mod headroom;
mod interop;
mod libraries;
mod locate;
mod loss;
pub(crate) mod mapping;
pub(crate) mod memory_tracker;
pub(crate) mod private_data;
mod requirements;
pub(crate) mod resource_desc;
mod runtime;
mod settings;
mod shared_texture;
mod sharing;

pub use backend::{Backend, BackendOptions};
pub(crate) use com_object::keep_alive;
pub(crate) use device::Device;
pub use error::LoadError;
pub(crate) use headroom::{Headroom, Pool};
pub(crate) use shared_texture::SharedTexture;
