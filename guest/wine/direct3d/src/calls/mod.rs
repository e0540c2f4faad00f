//! Direct3D's methods. Those in `forward` are generated, and each module beside it has some of
//! Direct3D 11's that need more than to be sent to the host. `bindings` and `updates` serve both kinds.
//!
//! All have the same contract, which is Direct3D's: `this` and every other interface pointer is one
//! of our objects and alive, and each pointer is null or covers what its documentation says.

mod bindings;
pub(crate) mod contexts;
pub(crate) mod fences;
pub(crate) mod forward;
mod keyed_mutex;
pub(crate) mod maps;
pub(crate) mod objects;
pub(crate) mod resources;
pub(crate) mod sharing;
pub(crate) mod surfaces;
pub(crate) mod tiles;
pub(crate) mod updates;
pub(crate) mod usage;
