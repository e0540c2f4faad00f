//! The COM objects that a guest's ids stand for.
//!
//! `despina-ring` has the protocol's rules for ids. This module adds what an object is, and the
//! lookup that turns an id into a pointer that is safe to give to DXVK.

mod cache;
mod lookup;
mod object;
mod recording;
mod table;

pub(crate) use self::lookup::Target;
pub(crate) use self::object::{Object, Role};
pub(crate) use self::recording::{Recording, RecordingKind};
pub(crate) use self::table::Objects;
