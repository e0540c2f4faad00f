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
pub(super) const KEEP: u32 = u32::MAX;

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
        // SAFETY: see the module's contract.
        unsafe { read(self).map_or(0, |count| count.length()) }
    }
}

pub(crate) unsafe fn read<T: Copy>(value: *const T) -> Option<T> {
    // SAFETY: see the module's contract.
    (!value.is_null()).then(|| unsafe { value.read_unaligned() })
}

pub(crate) unsafe fn write<T>(output: *mut T, value: T) {
    if !output.is_null() {
        // SAFETY: see the module's contract.
        unsafe { output.write_unaligned(value) }
    }
}

pub(crate) unsafe fn array<'a, T>(elements: *const T, count: impl Count) -> &'a [T] {
    // SAFETY: see the module's contract.
    if elements.is_null() {
        &[]
    } else {
        unsafe { slice::from_raw_parts(elements, count.length()) }
    }
}

/// Direct3D zeroes what the values do not fill.
pub(super) unsafe fn write_array<T: Copy + Default>(output: *mut T, length: usize, values: &[T]) {
    if output.is_null() {
        return;
    }
    for index in 0..length {
        // SAFETY: see the module's contract.
        unsafe {
            write(
                output.add(index),
                values.get(index).copied().unwrap_or_default(),
            )
        };
    }
}

/// With no array, a call only asks for the count, and what the count held before is garbage.
pub(super) unsafe fn capacity<T: Copy + Default, E>(count: *mut T, array: *mut E) -> Option<T> {
    // SAFETY: see the module's contract.
    unsafe { read(count) }.map(|count| if array.is_null() { T::default() } else { count })
}

pub(super) unsafe fn text<'a>(text: *const c_char) -> Text<'a> {
    // SAFETY: the text has a terminator.
    Text((!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes()))
}

/// With its terminator.
pub(super) unsafe fn wide_text<'a>(text: *const u16) -> Blob<'a> {
    if text.is_null() {
        return Blob::default();
    }
    // SAFETY: the text has a terminator.
    Blob(unsafe { slice::from_raw_parts(text, PCWSTR(text).len() + 1) }.as_bytes())
}

/// Stores a description that starts with `name`, whose units are half as wide on Windows as in the
/// host's struct.
pub(super) unsafe fn write_named<T>(output: *mut T, desc: &T, name: &WideName) {
    if output.is_null() {
        return;
    }
    let narrow = name.0.map(|unit| u16::try_from(unit).unwrap_or_default());
    // SAFETY: the output has room for the narrow name, and for what follows the name in the
    // description.
    unsafe {
        let rest = ptr::from_ref(desc).cast::<u8>().add(size_of_val(name));
        write(output.cast(), narrow);
        output
            .cast::<u8>()
            .add(size_of_val(&narrow))
            .copy_from(rest, size_of::<T>() - size_of_val(name));
    }
}

pub(super) unsafe fn id_of<I>(object: Option<Pointer>) -> Id<I> {
    // SAFETY: the object is alive during the call.
    object.map_or(Id::NULL, |object| unsafe { object.object() }.id())
}

pub(super) unsafe fn ids_of<I>(objects: *const Option<Pointer>, count: u32) -> Ids<I> {
    let mut ids = Ids::new();
    // SAFETY: see the module's contract.
    unsafe {
        for &object in array(objects, count).iter().take(ids.capacity()) {
            ids.push(id_of(object));
        }
    }
    ids
}

/// The host does not know an IID that is not one of ours either, and then returns nothing.
pub(super) unsafe fn interface_of(iid: *const Guid) -> Option<Interface> {
    // SAFETY: see the module's contract.
    Interface::from_iid(&unsafe { read(iid) }?)
}

/// An id for the object that a call returns, if the program has somewhere to put that.
pub(super) fn offer_id<I>(output: *mut Option<Pointer>) -> Id<I> {
    if output.is_null() {
        Id::NULL
    } else {
        Id::new(host().new_id())
    }
}

pub(super) unsafe fn offer_ids<I>(output: *mut Option<Pointer>, count: impl Count) -> Ids<I> {
    let mut ids = Ids::new();
    // SAFETY: see the module's contract.
    let count = if output.is_null() {
        0
    } else {
        unsafe { count.length() }
    };
    ids.extend((0..count.min(ids.capacity())).map(|_| offer_id(output)));
    ids
}

/// Gives the program the objects that a method of `maker` has looked up.
pub(super) unsafe fn write_found(
    output: *mut Option<Pointer>,
    length: usize,
    maker: &Object,
    references: &[Reference],
    interface: impl Into<Option<Interface>>,
) {
    if output.is_null() {
        return;
    }
    let interface = interface.into().unwrap_or(Interface::Unknown);
    for index in 0..length {
        let object = references
            .get(index)
            .and_then(|found| Object::found(found, interface, Origin::of(maker)));
        // SAFETY: see the module's contract.
        unsafe {
            write(
                output.add(index),
                object.map(|object| object.hand_out(interface)),
            )
        };
    }
}

/// Gives the program the object that a method of `maker` has created, or null.
pub(super) unsafe fn write_created(
    output: *mut Option<Pointer>,
    result: HResult,
    maker: &Object,
    id: ObjectId,
    interface: impl Into<Option<Interface>>,
    source: Option<Pointer>,
) {
    let interface = interface.into().unwrap_or(Interface::Unknown);
    // SAFETY: see the module's contract.
    unsafe {
        let origin = Origin {
            maker: Some(maker),
            source: source.map(|source| source.object()),
        };
        let object = (result == HResult::OK && id != ObjectId::NULL)
            .then(|| Object::created(id, interface, origin));
        write(output, object.map(|object| object.hand_out(interface)));
    }
}

/// The result of a method that was written with `?`.
pub(crate) fn to_result(outcome: Result<(), HResult>) -> HResult {
    outcome.err().unwrap_or(HResult::OK)
}
