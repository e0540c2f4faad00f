//! COM objects that stand for the host's.

mod object;
mod pointer;
mod private_data;
mod registry;

pub(crate) use self::object::{Object, Public};
pub(crate) use self::pointer::{Entry, Pointer, unknown_add_ref, unknown_release};
pub(crate) use self::private_data::PrivateData;
pub(crate) use self::registry::Origin;
