//! The interface pointers that programs hold.

use core::ptr::NonNull;

use despina_wire::neptune::Interface;

use super::Object;

/// A method in a table.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Entry(pub(crate) *const ());

// SAFETY: it is the address of a function.
unsafe impl Sync for Entry {}

/// What an interface pointer points to. An object has one for each family of interfaces that it is
/// used as.
#[repr(C)]
pub(super) struct Facet {
    /// COM expects this first.
    pub(super) methods: *const Entry,
    pub(super) object: *const Object,
    /// The newest interface of the family, unless the host does not know it.
    pub(super) interface: Option<Interface>,
}

// SAFETY: the table is static, and the object owns the facet and is itself shared between threads.
unsafe impl Send for Facet {}

/// A pointer to one of our objects, as any of its interfaces. It owns no reference.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Pointer(pub(super) NonNull<Facet>);

impl Pointer {
    /// # Safety
    /// The object lives for as long as the result is used.
    pub(crate) unsafe fn object<'a>(self) -> &'a Object {
        // SAFETY: the caller promises it, and a facet lives as long as its object.
        unsafe { &*self.0.as_ref().object }
    }
}

pub(crate) unsafe extern "system" fn unknown_add_ref(this: Pointer) -> u32 {
    // SAFETY: a program only calls objects that are alive.
    unsafe { this.object() }.add_ref()
}

pub(crate) unsafe extern "system" fn unknown_release(this: Pointer) -> u32 {
    // SAFETY: the program gives up a reference that it has.
    unsafe { Object::release(this.0.as_ref().object) }
}
