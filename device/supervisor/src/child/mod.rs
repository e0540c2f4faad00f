//! What runs in the child.
//!
//! | Module | Job |
//! |---|---|
//! | `service` | [`Parent`]: the start of the child, and its loop |
//! | `requests` | Runs each request on the renderers, as the device's control thread would |
//! | `resources` | The resources that a renderer stores itself |
//! | `textures` | The textures that hold the pixels of the parent's images |
//! | `transfers` | The thread that reads and writes those, as that can mean waiting |
//! | `events` | Tells the parent things |

mod events;
mod requests;
mod resources;
mod service;
mod textures;
mod transfers;

pub use service::{Parent, Service};
