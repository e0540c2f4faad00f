//! Hosts stock DXVK on the Vulkan device of `despina-vulkan`.
//!
//! DXVK cannot share textures on Linux. So a stand-in for the Vulkan loader gives all of its
//! devices the same `VkDevice`, and a shared texture is one `VkImage` that all can see.
//!
//! | Modules | Job |
//! |---|---|
//! | `backend`, `error` | The public face: loading, and why that fails |
//! | `locate`, `settings`, `libraries` | Find, configure and load DXVK's libraries |
//! | `requirements` | What DXVK needs of an adapter |
//! | `runtime`, `headroom` | What all devices share: DXVK, and the GPU's free memory |
//! | `com_object` | COM objects of ours, for DXVK to call |
//! | `device`, `device_objects` | One guest device, and the submission of its work |
//! | `sharing`, `shared_texture` | Textures that several devices use |
//! | `external_buffer` | Dynamic buffers whose storage is the guest's memory |
//! | `tiles` | The memory of tile pools and tiled resources |
//! | `memory_tracker`, `private_data` | Keep memory charged for as long as DXVK may hold it |
//! | `resource_desc`, `mapping`, `emulated_copy` | Sizes of resources, and copies checked by them |

mod backend;
mod com_object;
mod device;
mod device_objects;
pub(crate) mod emulated_copy;
mod error;
pub(crate) mod external_buffer;
mod headroom;
mod libraries;
mod locate;
pub(crate) mod mapping;
pub(crate) mod memory_tracker;
pub(crate) mod private_data;
mod requirements;
pub(crate) mod resource_desc;
mod runtime;
mod settings;
mod shared_texture;
mod sharing;
pub(crate) mod tiles;

pub use backend::{Backend, BackendOptions};
pub(crate) use com_object::keep_alive;
pub(crate) use device::Device;
pub use error::LoadError;
pub(crate) use headroom::{Headroom, Pool};
pub(crate) use shared_texture::SharedTexture;
pub(crate) use sharing::shared_texture_of;
