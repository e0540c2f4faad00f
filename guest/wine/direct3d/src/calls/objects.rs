//! What any object answers by itself: its interfaces, its private data, its relatives, and a few
//! refusals.

use alloc::sync::Arc;
use core::ffi::c_void;
use core::ptr;

use despina_wire::neptune::{Guid, HResult, Interface};
use once_cell::race::OnceBox;
use windows::Win32::Foundation::E_POINTER;
use windows_core::{GUID, IUnknown, Interface as _};

use super::arguments::{interface_of, read, write};
use super::forward::{self, CInputElementDesc};
use super::keyed_mutex;
use crate::com::{Object, Pointer};

/// Only our own objects have this interface.
const OUR_OBJECT: u128 = 0x5f0c_7a3e_21d4_4b6a_9c58_e0b1_d27f_8a43;

#[derive(Default)]
pub(crate) struct DeviceState {
    pub(crate) immediate_context: OnceBox<Arc<Object>>,
}

/// The immediate context of the device that an object is or belongs to.
pub(crate) fn immediate_context(object: &Object) -> Result<Arc<Object>, HResult> {
    let device = object.device().ok_or(HResult::INVALID_CALL)?;
    device
        .state::<DeviceState>()
        .and_then(|state| state.immediate_context.get().cloned())
        .ok_or(HResult::INVALID_CALL)
}

/// Our object behind a pointer that may be anybody's.
///
/// # Safety
/// The pointer is null or a COM object.
pub(crate) unsafe fn from_program(unknown: *mut c_void) -> Option<Arc<Object>> {
    let mut found: Option<Pointer> = None;
    // SAFETY: the caller promises it, and whoever has this interface stores one of our pointers
    // with a reference.
    unsafe {
        let _ = IUnknown::from_raw_borrowed(&unknown)?.query(
            &GUID::from_u128(OUR_OBJECT),
            ptr::from_mut(&mut found).cast(),
        );
        let object = found?.object().to_arc();
        crate::com::unknown_release(found?);
        Some(object)
    }
}

/// `QueryInterface` on an object that we have.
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
    // SAFETY: the caller promises it.
    let (interface, iid) = unsafe { (interface_of(iid), read(iid)) };
    let found = object.and_then(|object| match interface {
        Some(interface) => object.has(interface).then(|| object.hand_out(interface)),
        None if iid == Some(Guid::from_u128(OUR_OBJECT)) => {
            Some(object.hand_out(Interface::Unknown))
        }
        None if iid == Some(keyed_mutex::IID) => keyed_mutex::hand_out(object),
        None => None,
    });
    // SAFETY: as above.
    unsafe { write(output, found) };
    if found.is_some() {
        HResult::OK
    } else {
        HResult::NO_INTERFACE
    }
}

pub(super) unsafe extern "system" fn unknown_query_interface(
    this: Pointer,
    iid: *const Guid,
    output: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe { hand_out_as(Some(this.object()), iid, output) }
}

pub(super) unsafe extern "system" fn get_private_data(
    this: Pointer,
    key: *const Guid,
    size: *mut u32,
    data: *mut u8,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe { this.object().private_data.get(key, size, data) }
}

pub(super) unsafe extern "system" fn set_private_data(
    this: Pointer,
    key: *const Guid,
    size: u32,
    data: *const u8,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe { this.object().private_data.set(key, size, data) }
}

pub(super) unsafe extern "system" fn set_private_data_interface(
    this: Pointer,
    key: *const Guid,
    object: *mut c_void,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe { this.object().private_data.set_object(key, object) }
}

pub(super) unsafe extern "system" fn device_child_get_device(
    this: Pointer,
    output: *mut Option<Pointer>,
) {
    // SAFETY: Direct3D's contract.
    unsafe {
        hand_out_as(
            this.object().device().as_deref(),
            &Interface::Device.iid(),
            output,
        )
    };
}

pub(super) unsafe extern "system" fn dxgi_device_sub_object_get_device(
    this: Pointer,
    iid: *const Guid,
    output: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe { hand_out_as(this.object().device().as_deref(), iid, output) }
}

/// A device's parent is its adapter, an adapter's its factory, and a resource's its device.
pub(super) unsafe extern "system" fn dxgi_object_get_parent(
    this: Pointer,
    iid: *const Guid,
    output: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe {
        let this = this.object();
        hand_out_as(
            this.source.clone().or_else(|| this.device()).as_deref(),
            iid,
            output,
        )
    }
}

pub(super) unsafe extern "system" fn dxgi_device_get_adapter(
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
        pub(super) unsafe extern "system" fn $name(this: Pointer, output: *mut Option<Pointer>) {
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
pub(super) unsafe extern "system" fn device_create_input_layout(
    this: Pointer,
    elements: *const CInputElementDesc,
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
pub(super) extern "system" fn unsupported() -> HResult {
    warn!(
        "the program needs a swap chain with no window, or mapped default textures; neither is offered"
    );
    HResult::NOT_IMPLEMENTED
}
