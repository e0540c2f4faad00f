//! What a guest's ids stand for. Each type has checked its description by the time that it exists.
//!
//! | Module | Holds |
//! |---|---|
//! | `queue` | Queues and fences |
//! | `command_list` | Command lists and allocators, and what a list has stored |
//! | `descriptors`, `views` | Descriptor heaps, and the views in them |
//! | `resource`, `shared_texture`, `heap`, `shape` | Buffers and textures, their memory and sizes |
//! | `pipeline`, `root_signature` | Shaders with their state, and what they are given |
//! | `query_heap`, `command_signature` | Queries, and the layouts of indirect commands |
//! | `address_space` | The numbers that stand for buffers and descriptors |

mod address_space;
pub(crate) mod command_list;
pub(crate) mod command_signature;
pub(crate) mod descriptors;
pub(crate) mod heap;
pub(crate) mod pipeline;
pub(crate) mod query_heap;
pub(crate) mod queue;
pub(crate) mod resource;
pub(crate) mod root_signature;
pub(crate) mod shape;
mod shared_texture;
pub(crate) mod views;
