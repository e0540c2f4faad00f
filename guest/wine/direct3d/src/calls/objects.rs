//! What any object answers by itself: its interfaces, its private data, its relatives, and a few
//! refusals.

use alloc::sync::Arc;
use core::ffi::c_void;
use core::ptr;

use despina_wire::neptune::{Guid, HResult, Interface, c};
use windows::Win32::Foundation::E_POINTER;
use windows::Win32::Graphics::Dxgi::IDXGIKeyedMutex;
use windows_core::{GUID, IUnknown, Interface as _};

use super::forward;
use super::keyed_mutex::{acquire_sync, has_keyed_mutex, release_sync};
use crate::arguments::{read, write};
use crate::com::{Entry, Object, Pointer, unknown_add_ref, unknown_release};
use crate::state::device::immediate_context;

/// Only our own objects have the interface with this IID.
const OUR_OBJECT: u128 = 0x5f0c_7a3e_21d4_4b6a_9c58_e0b1_d27f_8a43;

/// The host knows nothing of `IDXGIKeyedMutex`, so its table is not among the generated ones.
static KEYED_MUTEX_VTABLE: [Entry; 10] = [
    Entry(unknown_query_interface as *const ()),
    Entry(unknown_add_ref as *const ()),
    Entry(unknown_release as *const ()),
    Entry(set_private_data as *const ()),
    Entry(set_private_data_interface as *const ()),
    Entry(get_private_data as *const ()),
    Entry(dxgi_object_get_parent as *const ()),
    Entry(dxgi_device_sub_object_get_device as *const ()),
    Entry(acquire_sync as *const ()),
    Entry(release_sync as *const ()),
];

/// Finds our object behind a pointer that may be anybody's.
///
/// # Safety
/// The pointer is null or a COM object.
pub(crate) unsafe fn from_program(unknown: *mut c_void) -> Option<Arc<Object>> {
    let iid = GUID::from_u128(OUR_OBJECT);
    let mut found: Option<Pointer> = None;
    // SAFETY: the pointer is null or a COM object, and whoever has this interface stores one of our
    // pointers with a reference.
    unsafe {
        let unknown = IUnknown::from_raw_borrowed(&unknown)?;
        let _ = unknown.query(&iid, ptr::from_mut(&mut found).cast());
        let pointer = found?;
        let object = pointer.object().to_arc();
        unknown_release(pointer);
        Some(object)
    }
}

/// Does `QueryInterface` on one of our objects. With no object, no interface is found.
///
/// # Safety
/// The pointers are null or valid.
pub(crate) unsafe fn hand_out_as(
    object: Option<&Object>,
    iid: *const Guid,
    output: *mut Option<Pointer>,
) -> HResult {
    if output.is_null() {
        return HResult(E_POINTER.0.cast_unsigned());
    }
    // SAFETY: the IID is null or valid.
    let iid = unsafe { read(iid) };
    let found = object
        .zip(iid)
        .and_then(|(object, iid)| find_interface(object, iid));
    // SAFETY: the output is valid.
    unsafe { write(output, found) };
    match found {
        Some(_) => HResult::OK,
        None => HResult::NO_INTERFACE,
    }
}

/// Returns the interface with a public reference, if the object has it.
fn find_interface(object: &Object, iid: Guid) -> Option<Pointer> {
    if let Some(interface) = Interface::from_iid(&iid) {
        if !object.has(interface) {
            return None;
        }
        return Some(object.hand_out(interface));
    }
    if iid == Guid::from_u128(OUR_OBJECT) {
        return Some(object.hand_out(Interface::Unknown));
    }
    if iid == Guid::from_u128(IDXGIKeyedMutex::IID.to_u128()) && has_keyed_mutex(object) {
        object.add_ref();
        return Some(object.local_pointer(&KEYED_MUTEX_VTABLE));
    }
    None
}

pub(crate) unsafe extern "system" fn unknown_query_interface(
    this: Pointer,
    iid: *const Guid,
    output: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe { hand_out_as(Some(this.object()), iid, output) }
}

pub(crate) unsafe extern "system" fn get_private_data(
    this: Pointer,
    key: *const Guid,
    size: *mut u32,
    data: *mut u8,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe { this.object().private_data.get(key, size, data) }
}

pub(crate) unsafe extern "system" fn set_private_data(
    this: Pointer,
    key: *const Guid,
    size: u32,
    data: *const u8,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe { this.object().private_data.set(key, size, data) }
}

pub(crate) unsafe extern "system" fn set_private_data_interface(
    this: Pointer,
    key: *const Guid,
    object: *mut c_void,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe { this.object().private_data.set_object(key, object) }
}

pub(crate) unsafe extern "system" fn device_child_get_device(
    this: Pointer,
    output: *mut Option<Pointer>,
) {
    // SAFETY: Direct3D's contract.
    unsafe {
        let device = this.object().device();
        hand_out_as(device.as_deref(), &Interface::Device.iid(), output);
    }
}

pub(crate) unsafe extern "system" fn dxgi_device_sub_object_get_device(
    this: Pointer,
    iid: *const Guid,
    output: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe { hand_out_as(this.object().device().as_deref(), iid, output) }
}

/// A device's parent is its adapter, an adapter's its factory, and a resource's its device.
pub(crate) unsafe extern "system" fn dxgi_object_get_parent(
    this: Pointer,
    iid: *const Guid,
    output: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe {
        let this = this.object();
        let parent = this.source.clone().or_else(|| this.device());
        hand_out_as(parent.as_deref(), iid, output)
    }
}

pub(crate) unsafe extern "system" fn dxgi_device_get_adapter(
    this: Pointer,
    output: *mut Option<Pointer>,
) -> HResult {
    if output.is_null() {
        return HResult::INVALID_CALL;
    }
    // SAFETY: Direct3D's contract.
    unsafe { dxgi_object_get_parent(this, &Interface::DxgiAdapter.iid(), output) }
}

macro_rules! immediate_context_getters {
    ($($name:ident => $interface:ident,)*) => {$(
        pub(crate) unsafe extern "system" fn $name(this: Pointer, output: *mut Option<Pointer>) {
            // SAFETY: Direct3D's contract.
            unsafe {
                let context = immediate_context(this.object()).ok();
                hand_out_as(context.as_deref(), &Interface::$interface.iid(), output);
            }
        }
    )*};
}

immediate_context_getters! {
    device_get_immediate_context => DeviceContext,
    device1_get_immediate_context1 => DeviceContext1,
    device2_get_immediate_context2 => DeviceContext2,
    device3_get_immediate_context3 => DeviceContext3,
}

/// The wire cannot tell a null array from an empty one, and Direct3D takes only the second.
pub(crate) unsafe extern "system" fn device_create_input_layout(
    this: Pointer,
    elements: *const c::InputElementDesc,
    count: u32,
    code: *const u8,
    size: u64,
    output: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe {
        if elements.is_null() {
            write(output, None);
            return HResult::INVALID_ARG;
        }
        forward::device_create_input_layout(this, elements, count, code, size, output)
    }
}

/// Stands for methods of any signature, as on 64-bit Windows the caller removes the arguments.
pub(crate) extern "system" fn unsupported() -> HResult {
    warn!(
        "the program needs a swap chain with no window, or mapped default textures; neither is offered"
    );
    HResult::NOT_IMPLEMENTED
}
