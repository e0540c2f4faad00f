//! What the driver has made, and the limits that keep it from exhausting the host.
//!
//! These are the tables that `commands` works on. They know nothing of requests or responses.

mod contexts;
mod device_state;
mod memory_limits;
mod renderers;
mod resources;
mod submissions;

pub(crate) use contexts::ContextKind;
pub(crate) use device_state::DeviceState;
pub use device_state::Usage;
pub(crate) use memory_limits::Pool;
pub(crate) use resources::Resource;
pub(crate) use submissions::PendingSubmission;
