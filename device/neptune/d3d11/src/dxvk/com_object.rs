//! COM objects that we implement, for DXVK to call.
//!
//! An object is a pointer to a table of functions, followed by its state. A [`Class`] supplies the
//! state and the methods of its one interface, and this module adds `IUnknown`.

#![expect(unsafe_code, reason = "implements COM interfaces")]

use std::ptr;
use std::sync::Arc;

use despina_com::{Com, Raw, unknown_slot};
use despina_wire::neptune::interfaces::Unknown;
use despina_wire::neptune::{Guid, HResult, Interface};

/// The address of an `extern "C"` function whose first parameter is the object.
pub(super) type Method = *const ();

/// A table of methods, longer than that of any interface which we implement.
type Vtable = [Method; 64];

/// The state and the methods of one kind of object.
pub(super) trait Class: Send + Sync + Sized + 'static {
    /// The interface that the class implements.
    const IID: Guid;
    /// The methods after `IUnknown`'s, each with its slot. Any other returns `E_NOTIMPL`.
    const METHODS: &[(usize, Method)];
}

/// An instance of a class. It lives in an `Arc`, whose count is the COM reference count.
#[repr(C)]
pub(super) struct Object<C> {
    vtable: &'static Vtable,
    pub(super) state: C,
}

// SAFETY: the table is constant, and holds only the addresses of functions.
unsafe impl<C: Class> Send for Object<C> {}
// SAFETY: as for `Send`.
unsafe impl<C: Class> Sync for Object<C> {}

impl<C: Class> Object<C> {
    const VTABLE: Vtable = {
        let mut vtable = [not_implemented as Method; _];
        vtable[unknown_slot::QUERY_INTERFACE] = Self::query_interface as Method;
        vtable[unknown_slot::ADD_REF] = Self::add_ref as Method;
        vtable[unknown_slot::RELEASE] = Self::release as Method;

        // A constant cannot use a `for` loop.
        let mut index = 0;
        while index < C::METHODS.len() {
            let (slot, method) = C::METHODS[index];
            vtable[slot] = method;
            index += 1;
        }
        vtable
    };

    pub(super) fn create(state: C) -> Com<Unknown> {
        let object = Arc::into_raw(Arc::new(Self {
            vtable: &Self::VTABLE,
            state,
        }));
        // SAFETY: the object begins with a table that has `IUnknown`'s methods, and we give up our
        // reference.
        unsafe { Com::from_raw(object.cast_mut().cast()) }.expect("an allocation is not null")
    }

    unsafe extern "C" fn query_interface(
        this: *const Self,
        iid: &Guid,
        output: &mut Raw,
    ) -> HResult {
        if *iid == C::IID || *iid == Interface::Unknown.iid() {
            *output = this.cast_mut().cast();
            // SAFETY: the caller holds a reference.
            unsafe { Self::add_ref(this) };
            return HResult::OK;
        }
        *output = ptr::null_mut();
        HResult::NO_INTERFACE
    }

    /// COM's callers may not rely on the count that this and `release` return.
    unsafe extern "C" fn add_ref(this: *const Self) -> u32 {
        // SAFETY: the pointer came from `Arc::into_raw`, and the caller holds a reference.
        unsafe { Arc::increment_strong_count(this) };
        1
    }

    unsafe extern "C" fn release(this: *const Self) -> u32 {
        // SAFETY: the pointer came from `Arc::into_raw`, and the caller gives up a reference.
        unsafe { Arc::decrement_strong_count(this) };
        1
    }
}

extern "C" fn not_implemented() -> HResult {
    HResult::NOT_IMPLEMENTED
}

/// A class with no methods but `IUnknown`'s, which only owns a value.
struct Owner<T>(T);

impl<T: Send + Sync + 'static> Class for Owner<T> {
    const IID: Guid = Interface::Unknown.iid();
    const METHODS: &[(usize, Method)] = &[];
}

/// Wraps a value in a COM object. As the private data of one of DXVK's objects, that keeps the
/// value alive for exactly as long as DXVK keeps the object.
pub(crate) fn keep_alive(value: impl Send + Sync + 'static) -> Com<Unknown> {
    Object::create(Owner(value))
}

/// The value that an object keeps alive.
///
/// # Safety
/// `keep_alive` has made the object, of a `T`.
pub(super) unsafe fn kept_by<T>(object: &Com<Unknown>) -> &T {
    // SAFETY: the caller promises that the pointer is to such an object, which `object` keeps.
    let object = unsafe { &*object.as_raw().cast::<Object<Owner<T>>>() };
    &object.state.0
}
