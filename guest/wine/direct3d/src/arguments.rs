//! Turns a program's pointers into a call's values, and a reply's values into its outputs.
//!
//! Every unsafe function here needs its pointers to be null, or valid for the count that comes with
//! them.

use core::ffi::{CStr, c_char};
use core::{ptr, slice};

use arrayvec::ArrayVec;
use despina_wire::neptune::{
    Blob, Guid, HResult, Id, Interface, ObjectId, Reference, Text, WideName,
};
use windows_core::PCWSTR;
use zerocopy::IntoBytes;

use crate::com::{Object, Origin, Pointer};
use crate::host::host;

/// In place of a count of render targets or unordered access views: leave them as they are.
pub(crate) const KEEP: u32 = u32::MAX;

/// No valid call has more objects in one array. The host refuses one that says that it has.
type Ids<I> = ArrayVec<Id<I>, 256>;

/// A parameter that gives the length of an array.
pub(crate) trait Count: Copy {
    unsafe fn length(self) -> usize;
}

impl Count for u32 {
    unsafe fn length(self) -> usize {
        if self == KEEP { 0 } else { self as usize }
    }
}

impl Count for u64 {
    unsafe fn length(self) -> usize {
        self.try_into().unwrap_or(0)
    }
}

impl<T: Count> Count for *mut T {
    unsafe fn length(self) -> usize {
        // SAFETY: the caller's pointers are null, or valid for their counts.
        unsafe { read(self).map_or(0, |count| count.length()) }
    }
}

/// Reads an input, unless its pointer is null.
pub(crate) unsafe fn read<T: Copy>(value: *const T) -> Option<T> {
    // SAFETY: the caller's pointers are null, or valid for their counts.
    (!value.is_null()).then(|| unsafe { value.read_unaligned() })
}

/// Stores an output, unless its pointer is null.
pub(crate) unsafe fn write<T>(output: *mut T, value: T) {
    if !output.is_null() {
        // SAFETY: the caller's pointers are null, or valid for their counts.
        unsafe { output.write_unaligned(value) }
    }
}

/// Borrows an array. A null one is empty.
pub(crate) unsafe fn array<'a, T>(elements: *const T, count: impl Count) -> &'a [T] {
    if elements.is_null() {
        return &[];
    }
    // SAFETY: the caller's pointer is valid for its count.
    unsafe { slice::from_raw_parts(elements, count.length()) }
}

/// Stores an array. As in Direct3D, what the values do not fill is zeroed.
pub(crate) unsafe fn write_array<T: Copy + Default>(output: *mut T, length: usize, values: &[T]) {
    if output.is_null() {
        return;
    }
    for index in 0..length {
        let value = values.get(index).copied().unwrap_or_default();
        // SAFETY: the caller's output has room for `length` elements.
        unsafe { write(output.add(index), value) };
    }
}

/// Reads how much room a program's array has. With no array, a call only asks for the count, and
/// what the count held before is garbage.
pub(crate) unsafe fn capacity<T: Copy + Default, E>(count: *mut T, array: *mut E) -> Option<T> {
    // SAFETY: the caller's pointers are null, or valid for their counts.
    unsafe { read(count) }.map(|count| if array.is_null() { T::default() } else { count })
}

pub(crate) unsafe fn text<'a>(text: *const c_char) -> Text<'a> {
    // SAFETY: the text has a terminator.
    Text((!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes()))
}

/// Borrows a UTF-16 string, with its terminator.
pub(crate) unsafe fn wide_text<'a>(text: *const u16) -> Blob<'a> {
    if text.is_null() {
        return Blob::default();
    }
    // SAFETY: the text has a terminator.
    Blob(unsafe { slice::from_raw_parts(text, PCWSTR(text).len() + 1) }.as_bytes())
}

/// Stores a description that starts with `name`, whose units are half as wide on Windows as in the
/// host's struct.
pub(crate) unsafe fn write_named<T>(output: *mut T, desc: &T, name: &WideName) {
    if output.is_null() {
        return;
    }
    let narrow = name.0.map(|unit| u16::try_from(unit).unwrap_or_default());
    let rest_size = size_of::<T>() - size_of_val(name);
    // SAFETY: the output has room for the narrow name, and for what follows the name in the
    // description.
    unsafe {
        write(output.cast(), narrow);
        let rest = ptr::from_ref(desc).cast::<u8>().add(size_of_val(name));
        let rest_output = output.cast::<u8>().add(size_of_val(&narrow));
        rest_output.copy_from(rest, rest_size);
    }
}

/// The host's id for an object that a program has passed.
pub(crate) unsafe fn id_of<I>(object: Option<Pointer>) -> Id<I> {
    // SAFETY: the object is alive during the call.
    object.map_or(Id::NULL, |object| unsafe { object.object() }.id())
}

pub(crate) unsafe fn ids_of<I>(objects: *const Option<Pointer>, count: u32) -> Ids<I> {
    let mut ids = Ids::new();
    // SAFETY: the caller's pointers are null, or valid for their counts.
    unsafe {
        for &object in array(objects, count).iter().take(ids.capacity()) {
            ids.push(id_of(object));
        }
    }
    ids
}

/// The host does not know an IID that is not one of ours either, and then returns nothing.
pub(crate) unsafe fn interface_of(iid: *const Guid) -> Option<Interface> {
    // SAFETY: the caller's pointers are null, or valid for their counts.
    Interface::from_iid(&unsafe { read(iid) }?)
}

/// An id for the object that a call returns, if the program has somewhere to put that.
pub(crate) fn offer_id<I>(output: *mut Option<Pointer>) -> Id<I> {
    if output.is_null() {
        Id::NULL
    } else {
        Id::new(host().new_id())
    }
}

/// Like [`offer_id`], for a call that returns an array of objects.
pub(crate) unsafe fn offer_ids<I>(output: *mut Option<Pointer>, count: impl Count) -> Ids<I> {
    let mut ids = Ids::new();
    if output.is_null() {
        return ids;
    }
    // SAFETY: a count that is a pointer is null or valid.
    let count = unsafe { count.length() };
    for _ in 0..count.min(ids.capacity()) {
        ids.push(offer_id(output));
    }
    ids
}

/// Gives the program the objects that a method of `creator` has looked up.
pub(crate) unsafe fn write_found(
    output: *mut Option<Pointer>,
    length: usize,
    creator: &Object,
    references: &[Reference],
    interface: impl Into<Option<Interface>>,
) {
    if output.is_null() {
        return;
    }
    let interface = interface.into().unwrap_or(Interface::Unknown);
    for index in 0..length {
        let found = references.get(index);
        let object = found.and_then(|found| Object::found(found, interface, Origin::of(creator)));
        let pointer = object.map(|object| object.hand_out(interface));
        // SAFETY: the caller's output has room for `length` pointers.
        unsafe { write(output.add(index), pointer) };
    }
}

/// Gives the program the object that a method of `creator` has created, or null.
pub(crate) unsafe fn write_created(
    output: *mut Option<Pointer>,
    result: HResult,
    creator: &Object,
    id: ObjectId,
    interface: impl Into<Option<Interface>>,
    source: Option<Pointer>,
) {
    let interface = interface.into().unwrap_or(Interface::Unknown);
    let mut pointer = None;
    if result == HResult::OK && id != ObjectId::NULL {
        // SAFETY: the source is alive during the call.
        let source = source.map(|source| unsafe { source.object() });
        let origin = Origin {
            creator: Some(creator),
            source,
        };
        pointer = Some(Object::created(id, interface, origin).hand_out(interface));
    }
    // SAFETY: the caller's output is null or valid.
    unsafe { write(output, pointer) };
}

/// The result of a method that was written with `?`.
pub(crate) fn to_result(outcome: Result<(), HResult>) -> HResult {
    outcome.err().unwrap_or(HResult::OK)
}

/// Stores a method's one output if it has worked, and returns its result.
pub(crate) unsafe fn write_or_fail<T>(output: *mut T, outcome: Result<T, HResult>) -> HResult {
    match outcome {
        Ok(value) => {
            // SAFETY: the caller's output is null or valid.
            unsafe { write(output, value) };
            HResult::OK
        }
        Err(result) => result,
    }
}
