//! The ids that a guest gives to objects.
//!
//! A guest does not wait to learn an object's id. It *offers* a new one with each call that may
//! return an object, and uses that at once. In wire version 2, a reply can instead name an id that
//! the object already has, so that the guest sees one object as one.

mod identities;
mod table;

pub use self::identities::Identity;
pub use self::table::{ComObject, Entry, Insertion, Naming, ObjectTable};
