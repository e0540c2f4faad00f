//! Tables of methods.
//!
//! An object needs the table for each of its interfaces, and the methods in those tables need
//! objects. So the tables are handed to this module before the first object is made.

use despina_wire::neptune::Interface;
use once_cell::race::OnceRef;

/// A method in a table.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Entry(pub(crate) *const ());

// SAFETY: an entry is the address of a function.
unsafe impl Sync for Entry {}

/// Finds the newest interface of an interface's family, and the table that serves the whole family.
pub(crate) type VtableLookup = fn(Interface) -> (Interface, &'static [Entry]);

static LOOKUP: OnceRef<'static, VtableLookup> = OnceRef::new();

/// Says where the tables are. Only the first call has an effect.
pub(crate) fn install_vtables(lookup: &'static VtableLookup) {
    LOOKUP.get_or_init(|| lookup);
}

pub(super) fn find_vtable(interface: Interface) -> (Interface, &'static [Entry]) {
    let lookup = LOOKUP
        .get()
        .expect("the vtables are installed before an object is made");
    lookup(interface)
}
