//! Turns a call's decoded values into the pointers that DXVK takes, and takes over what it returns.

#![expect(unsafe_code, reason = "takes ownership of returned objects")]

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::ptr;

use despina_wire::neptune::interfaces::{DeviceContext, Unknown};
use despina_wire::neptune::types::DeviceContextType;
use despina_wire::neptune::{
    Guid, HResult, Id, Interface, InterfaceType, ObjectId, Reference, Text,
};

use super::checks::{KEEP, MAX_PRIVATE_DATA_SIZE};
use crate::dxvk::com::{Com, Raw, Ref};
use crate::fault::Fault;
use crate::session::{Naming, Object, Recording, Role, Session, Target};

/// No call binds more objects at once.
const MAX_OBJECTS_IN_CALL: usize = 256;
const MAX_OUTPUT_BYTES: usize = MAX_PRIVATE_DATA_SIZE as usize;

/// A parameter that gives the length of an array.
pub(super) trait Count: Copy {
    fn get(self) -> usize;
}

impl Count for u32 {
    #[inline]
    fn get(self) -> usize {
        self as usize
    }
}

impl Count for u64 {
    fn get(self) -> usize {
        self.try_into().unwrap_or(usize::MAX)
    }
}

impl<T: Count> Count for Option<T> {
    fn get(self) -> usize {
        self.map_or(0, T::get)
    }
}

#[inline]
pub(super) fn present<T>(value: Option<T>, name: &'static str) -> Result<T, Fault> {
    value.ok_or(Fault::Null(name))
}

/// The elements that DXVK will read. The guest sends the count twice, and the two need not agree.
#[inline]
pub(super) fn counted<'a, T>(
    sent: &'a [T],
    count: impl Count,
    may_be_null: bool,
    name: &'static str,
) -> Result<&'a [T], Fault> {
    if may_be_null && sent.is_empty() {
        Ok(sent)
    } else {
        sent.get(..count.get()).ok_or(Fault::BadCount(name))
    }
}

pub(super) fn c_string(text: Text<'_>) -> CString {
    CString::new(text.0.unwrap_or_default()).unwrap_or_default()
}

#[inline]
pub(super) fn array_or_null<T>(elements: &[T]) -> *const T {
    if elements.is_empty() {
        ptr::null()
    } else {
        elements.as_ptr()
    }
}

#[inline]
pub(super) fn value_or_null<T>(value: Option<&T>) -> *const T {
    value.map_or(ptr::null(), ptr::from_ref)
}

#[inline]
pub(super) fn object_or_null<I>(object: Option<Ref<'_, I>>) -> Raw {
    object.map_or(ptr::null_mut(), Ref::as_raw)
}

pub(super) fn in_out<T>(value: &mut Option<T>) -> *mut T {
    value.as_mut().map_or(ptr::null_mut(), ptr::from_mut)
}

/// Room on the stack for an array of objects.
pub(super) struct ObjectList([MaybeUninit<Raw>; MAX_OBJECTS_IN_CALL]);

impl ObjectList {
    #[inline]
    pub(super) fn new() -> Self {
        Self([const { MaybeUninit::uninit() }; _])
    }

    /// Returns `count` pointers. DXVK does not expect a null array, so one becomes an array of
    /// nulls.
    #[inline(always)]
    pub(super) fn fill<T, I: InterfaceType>(
        &mut self,
        target: &Target<'_, T>,
        ids: &[Id<I>],
        count: u32,
        name: &'static str,
    ) -> Result<*const Raw, Fault> {
        let count = if count == KEEP { 0 } else { count };
        let pointers = self
            .0
            .get_mut(..count as usize)
            .ok_or(Fault::BadCount(name))?;
        if ids.is_empty() {
            pointers.fill(MaybeUninit::new(ptr::null_mut()));
        }
        for (pointer, &id) in pointers.iter_mut().zip(counted(ids, count, true, name)?) {
            pointer.write(object_or_null(target.optional_sibling(id)?));
        }
        Ok(self.0.as_ptr().cast())
    }
}

pub(super) fn output_array<T: Clone + Default>(
    count: impl Count,
    name: &'static str,
) -> Result<Vec<T>, Fault> {
    let fits = count.get() <= MAX_OUTPUT_BYTES / size_of::<T>();
    fits.then(|| vec![T::default(); count.get()])
        .ok_or(Fault::BadCount(name))
}

pub(super) fn prefill(output: &mut [u8], input: &[u8]) {
    let common = output.len().min(input.len());
    output[..common].copy_from_slice(&input[..common]);
}

/// With no capacity, the call only asks for the size.
pub(super) fn output_or_null<T>(output: &mut [T]) -> *mut T {
    if output.is_empty() {
        ptr::null_mut()
    } else {
        output.as_mut_ptr()
    }
}

pub(super) fn written<T>(mut output: Vec<T>, count: impl Count) -> Vec<T> {
    output.truncate(count.get());
    output
}

pub(super) fn known_interface(iid: &Guid) -> Result<Interface, Fault> {
    Interface::from_iid(iid).ok_or(Fault::Result(HResult::NO_INTERFACE))
}

/// A creation that is given nowhere to put its object only checks its arguments, and says so.
pub(super) fn only_validated<I>(result: HResult, id: Id<I>) -> HResult {
    if result == HResult::OK && id.is_null() {
        HResult::FALSE
    } else {
        result
    }
}

/// Where a call stores the objects that it returns.
pub(super) struct Returned(Vec<Raw>);

impl Returned {
    pub(super) fn one() -> Self {
        Self(vec![ptr::null_mut()])
    }

    pub(super) fn many(count: impl Count, name: &'static str) -> Result<Self, Fault> {
        let fits = count.get() <= MAX_OBJECTS_IN_CALL;
        fits.then(|| Self(vec![ptr::null_mut(); count.get()]))
            .ok_or(Fault::BadCount(name))
    }

    pub(super) fn storage(&mut self) -> *mut Raw {
        output_or_null(&mut self.0)
    }

    /// # Safety
    /// As for [`Self::adopt_all`].
    pub(super) unsafe fn adopt<I>(
        self,
        session: &mut Session,
        parent: ObjectId,
        id: Id<I>,
        interface: Interface,
        naming: Naming,
    ) -> Reference {
        // SAFETY: the caller promises it.
        unsafe { self.adopt_all(session, parent, &[id], interface, naming)[0] }
    }

    /// Files the objects under the guest's ids, as belonging to the device of `parent`, and
    /// releases any without one.
    ///
    /// # Safety
    /// The storage holds nulls, or references to `interface` that are ours to give up.
    pub(super) unsafe fn adopt_all<I>(
        self,
        session: &mut Session,
        parent: ObjectId,
        ids: &[Id<I>],
        interface: Interface,
        naming: Naming,
    ) -> Vec<Reference> {
        // SAFETY: the caller promises it.
        let objects: Vec<_> = self
            .0
            .into_iter()
            .map(|raw| unsafe { Com::<Unknown>::from_raw(raw) })
            .collect();
        let (mut objects, device) = (objects.into_iter(), session.objects.device_of(parent).ok());
        let mut file = |id: ObjectId| {
            let Some(com) = objects.next().flatten() else {
                session.objects.note_failure(id);
                return Reference::default();
            };
            let recorder = device.as_ref().filter(|_| records(&com, interface));
            let role = recorder.map_or(Role::Plain, |device| {
                Role::Recording(Recording::new(device, interface != Interface::CommandList))
            });
            // SAFETY: the caller promises it.
            session.objects.file(
                id,
                unsafe { Object::erased(com, interface, role, device.clone()) },
                naming,
            )
        };
        ids.iter().map(|id| file(id.erase())).collect()
    }
}

/// Whether an object holds calls for later.
fn records(object: &Com<Unknown>, interface: Interface) -> bool {
    let is_deferred = |context: Com<DeviceContext>| {
        // SAFETY: the method takes nothing.
        unsafe { context.get().get_type() == DeviceContextType::DEFERRED }
    };
    interface == Interface::CommandList
        || interface.is_a(Interface::DeviceContext) && object.get().query().is_ok_and(is_deferred)
}
