//! What the guest keeps for each kind of object. The host has the rest.
//!
//! `device`, `context` and `resource` each have the state of one kind. The other modules are parts
//! of a resource's state.

pub(crate) mod append_buffer;
pub(crate) mod context;
pub(crate) mod device;
pub(crate) mod gdi_surface;
pub(crate) mod keyed_mutex;
pub(crate) mod layout;
pub(crate) mod mapping;
pub(crate) mod resource;
pub(crate) mod shared_record;
pub(crate) mod sharing;
