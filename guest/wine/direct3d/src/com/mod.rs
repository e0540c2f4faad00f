//! COM objects that stand for the host's.
//!
//! `object` has an object's interfaces and reference counts, and `registry` makes sure that each of
//! the host's objects has only one. The methods are defined above this module, and reach it through
//! `vtable`.

mod object;
mod private_data;
mod registry;
mod vtable;

pub(crate) use self::object::{Object, Pointer, PublicRef, unknown_add_ref, unknown_release};
pub(crate) use self::private_data::PrivateData;
pub(crate) use self::registry::Origin;
pub(crate) use self::vtable::{Entry, VtableLookup, install_vtables};
