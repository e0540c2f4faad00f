//! Turns a call's decoded values into the pointers that DXVK takes.
//!
//! The generated code calls these, and so do handlers. Wherever one takes a `name`, that is the
//! parameter's, for the log.

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::ptr;

use despina_com::{Raw, Ref};
use despina_dxbc::ShaderError;
use despina_renderer::guest_warn;
use despina_ring::CallError;
use despina_wire::neptune::{Guid, HResult, Id, Interface, InterfaceType, Text};

use super::checks::{KEEP, MAX_PRIVATE_DATA_SIZE};
use crate::objects::Target;

/// No call binds or returns more objects at once.
pub(super) const MAX_OBJECTS_IN_CALL: usize = 256;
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

/// The value behind a pointer that must not be null.
#[inline]
pub(super) fn present<T>(value: Option<T>, name: &'static str) -> Result<T, CallError> {
    value.ok_or(CallError::Null(name))
}

/// The elements that DXVK will read.
///
/// The guest sends the count twice, with the array and as a parameter, and the two need not agree.
/// An empty array stands for a null pointer.
#[inline]
pub(super) fn counted<'a, T>(
    sent: &'a [T],
    count: impl Count,
    may_be_null: bool,
    name: &'static str,
) -> Result<&'a [T], CallError> {
    if may_be_null && sent.is_empty() {
        Ok(sent)
    } else {
        sent.get(..count.get()).ok_or(CallError::BadCount(name))
    }
}

/// A terminated copy. A null string, or one with a zero inside, becomes an empty one.
pub(super) fn c_string(text: Text<'_>) -> CString {
    CString::new(text.0.unwrap_or_default()).unwrap_or_default()
}

/// The interface that a guest asks for. One that the protocol lacks is one that no object has.
pub(super) fn known_interface(iid: &Guid) -> Result<Interface, CallError> {
    Interface::from_iid(iid).ok_or(CallError::Result(HResult::NO_INTERFACE))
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

/// The pointer for a parameter that the call both reads and writes.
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

    /// Looks up `ids`, and returns an array of `count` pointers.
    #[inline(always)]
    pub(super) fn fill<T, I: InterfaceType>(
        &mut self,
        target: &Target<'_, T>,
        ids: &[Id<I>],
        count: u32,
        name: &'static str,
    ) -> Result<*const Raw, CallError> {
        let count = if count == KEEP { 0 } else { count };
        let pointers = self
            .0
            .get_mut(..count as usize)
            .ok_or(CallError::BadCount(name))?;

        // DXVK does not expect a null array, so one becomes an array of nulls.
        if ids.is_empty() {
            pointers.fill(MaybeUninit::new(ptr::null_mut()));
        }
        let ids = counted(ids, count, true, name)?;
        for (pointer, &id) in pointers.iter_mut().zip(ids) {
            pointer.write(object_or_null(target.optional_argument(id)?));
        }
        Ok(self.0.as_ptr().cast())
    }
}

/// Room for an array that the call fills.
pub(super) fn output_array<T: Clone + Default>(
    count: impl Count,
    name: &'static str,
) -> Result<Vec<T>, CallError> {
    if count.get() > MAX_OUTPUT_BYTES / size_of::<T>() {
        return Err(CallError::BadCount(name));
    }
    Ok(vec![T::default(); count.get()])
}

/// Starts an output off with what the guest sent, as the call reads it too.
pub(super) fn prefill(output: &mut [u8], input: &[u8]) {
    let common = output.len().min(input.len());
    output[..common].copy_from_slice(&input[..common]);
}

/// A call that is given no room only asks for the size, which it says with a null pointer.
pub(super) fn output_or_null<T>(output: &mut [T]) -> *mut T {
    if output.is_empty() {
        ptr::null_mut()
    } else {
        output.as_mut_ptr()
    }
}

/// The part of an output that the call says it has filled.
pub(super) fn written<T>(mut output: Vec<T>, count: impl Count) -> Vec<T> {
    output.truncate(count.get());
    output
}

/// Logs what is wrong with a shader, and returns the failure of the call that took it.
pub(super) fn bad_shader(error: ShaderError) -> CallError {
    guest_warn!("a call fails: {error}");
    HResult::INVALID_ARG.into()
}
