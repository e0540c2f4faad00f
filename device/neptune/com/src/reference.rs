//! References to COM objects, and the calling of their methods.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::mem;
use std::ptr::{self, NonNull};

use despina_wire::neptune::interfaces::Unknown;
use despina_wire::neptune::{Guid, HResult, InterfaceType};

/// An interface pointer, or null.
pub type Raw = *mut c_void;

/// Where `IUnknown`'s methods are in the table of every interface.
pub mod unknown_slot {
    pub const QUERY_INTERFACE: usize = 0;
    pub const ADD_REF: usize = 1;
    pub const RELEASE: usize = 2;
}

/// An interface that can be asked for: one of the guest's, or one of DXVK's own.
pub trait HasIid {
    const IID: Guid;
}

impl<I: InterfaceType> HasIid for I {
    const IID: Guid = I::INTERFACE.iid();
}

/// Interface `I` of an object that lives for `'a`.
#[repr(transparent)]
pub struct Ref<'a, I>(NonNull<c_void>, PhantomData<&'a I>);

impl<I> Clone for Ref<'_, I> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<I> Copy for Ref<'_, I> {}

/// Declares a method of `Ref<I>` by its slot in the interface's table. Its caller owes whatever
/// Direct3D's documentation of the method asks.
macro_rules! com_method {
    (
        $slot:expr => $visibility:vis fn $name:ident($($parameter:ident: $type:ty,)*) -> $result:ty
    ) => {
        #[inline]
        $visibility unsafe fn $name(self, $($parameter: $type),*) -> $result {
            type Method = unsafe extern "C" fn($crate::Raw, $($type),*) -> $result;
            // SAFETY: the object is live and has this interface. So it begins with a pointer to a
            // table that has this method in that slot.
            unsafe {
                let vtable = *self.as_raw().cast::<*const Method>();
                let method = vtable.add($slot).read();
                method(self.as_raw(), $($parameter),*)
            }
        }
    };
}
pub(crate) use com_method;

impl<'a, I> Ref<'a, I> {
    /// # Safety
    /// `raw` is interface `I` of an object that lives for `'a`.
    #[inline]
    pub unsafe fn new(raw: NonNull<c_void>) -> Self {
        Self(raw, PhantomData)
    }

    #[inline]
    pub fn as_raw(self) -> Raw {
        self.0.as_ptr()
    }

    #[inline]
    pub fn as_non_null(self) -> NonNull<c_void> {
        self.0
    }

    com_method! {
        unknown_slot::QUERY_INTERFACE => fn query_interface(
            iid: *const Guid,
            object: *mut Raw,
        ) -> HResult
    }
    com_method! { unknown_slot::ADD_REF => fn add_ref() -> u32 }
    com_method! { unknown_slot::RELEASE => fn release() -> u32 }

    /// Takes a counted reference.
    pub fn to_owned(self) -> Com<I> {
        // SAFETY: every interface has this method, and it takes nothing.
        unsafe { self.add_ref() };
        Com(self.0, PhantomData)
    }

    /// Asks the object for another of its interfaces.
    pub fn query<Other: HasIid>(self) -> Result<Com<Other>, HResult> {
        // SAFETY: the method stores a new reference to the interface asked for.
        unsafe { Com::receive(|object| self.query_interface(&Other::IID, object)) }
    }

    /// Asks for an interface that is known only at run time. The pointer that comes back is that of
    /// the interface named, although its type is `Unknown`.
    pub fn query_by_iid(self, iid: &Guid) -> Result<Com<Unknown>, HResult> {
        // SAFETY: the method stores a new reference, and every interface is an `Unknown`.
        unsafe { Com::receive(|object| self.query_interface(iid, object)) }
    }
}

/// One counted reference to interface `I` of an object.
pub struct Com<I>(NonNull<c_void>, PhantomData<I>);

// SAFETY: COM counts references atomically, and these objects belong to no thread. Every other
// method is unsafe to call, and those of one device are called by one thread at a time.
unsafe impl<I> Send for Com<I> {}
// SAFETY: as for `Send`.
unsafe impl<I> Sync for Com<I> {}

impl<I> Com<I> {
    /// # Safety
    /// `raw` is null, or a reference to interface `I` that the caller gives up.
    pub unsafe fn from_raw(raw: Raw) -> Option<Self> {
        NonNull::new(raw).map(|raw| Self(raw, PhantomData))
    }

    /// Takes the object that a call returns through a pointer.
    ///
    /// # Safety
    /// `call` stores null, nothing, or a new reference to interface `I`.
    pub unsafe fn receive(call: impl FnOnce(*mut Raw) -> HResult) -> Result<Self, HResult> {
        let mut raw = ptr::null_mut();
        let result = call(&mut raw);
        // SAFETY: `raw` is still null, or is the new reference that `call` stored.
        let object = unsafe { Self::from_raw(raw) };
        result.check()?;
        object.ok_or(HResult::FAIL)
    }

    /// Takes the object that a getter, which has no `HRESULT`, returns through a pointer.
    ///
    /// # Safety
    /// As for [`Self::receive`].
    pub unsafe fn get_with(call: impl FnOnce(*mut Raw)) -> Result<Self, HResult> {
        let mut raw = ptr::null_mut();
        call(&mut raw);
        // SAFETY: `raw` is still null, or is the new reference that `call` stored.
        unsafe { Self::from_raw(raw) }.ok_or(HResult::NOT_FOUND)
    }

    #[inline]
    pub fn get(&self) -> Ref<'_, I> {
        Ref(self.0, PhantomData)
    }

    /// The interface pointer, which is valid for as long as this reference is kept.
    #[inline]
    pub fn as_raw(&self) -> Raw {
        self.0.as_ptr()
    }

    /// Forgets which interface the pointer is of.
    pub fn erase(self) -> Com<Unknown> {
        Com(mem::ManuallyDrop::new(self).0, PhantomData)
    }
}

impl<I> Drop for Com<I> {
    fn drop(&mut self) {
        // SAFETY: this gives up the one reference that we hold.
        unsafe { self.get().release() };
    }
}
