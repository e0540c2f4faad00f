//! The methods that make handles for shared textures, and open textures by those handles.

use alloc::sync::Arc;
use core::ffi::c_void;

use despina_wire::neptune::types::{MiscFlags, Texture2dDesc, Texture2dDesc1};
use despina_wire::neptune::{Guid, HResult, Handle, Interface};
use windows::Win32::Foundation::HANDLE;
use windows_core::PCWSTR;

use super::forward;
use super::objects::hand_out_as;
use crate::arguments::{write, write_or_fail};
use crate::com::{Object, Pointer};
use crate::state::resource::sharing_of;
use crate::state::shared_record;
use crate::state::sharing::{SHARING_FLAGS, SharedResource};

/// Notes the flags that a resource was created with.
pub(super) fn note_flags(resource: &Object, flags: MiscFlags) {
    if flags.intersects(SHARING_FLAGS)
        && resource.is_known_as(Interface::Texture2D)
        && let Ok(sharing) = sharing_of(resource)
    {
        sharing.set_flags(flags);
    }
}

fn import(device: &Object, handle: Handle) -> Result<Arc<Object>, HResult> {
    let (texture, resource) = SharedResource::import(device, handle)?;
    note_flags(&texture, resource.misc_flags());
    sharing_of(&texture)?.set_resource(resource);
    Ok(texture)
}

/// Opens a texture by its global handle, for any of the methods that do so.
///
/// # Safety
/// The pointers are null or valid.
unsafe fn open(
    device: &Object,
    handle: Result<Handle, HResult>,
    iid: *const Guid,
    output: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: the output is null or valid.
    unsafe { write(output, None) };
    match handle.and_then(|handle| import(device, handle)) {
        Ok(_) if output.is_null() => HResult::FALSE,
        // SAFETY: the pointers are null or valid.
        Ok(texture) => unsafe { hand_out_as(Some(&texture), iid, output) },
        Err(result) => result,
    }
}

pub(crate) unsafe extern "system" fn device_open_shared_resource(
    this: Pointer,
    handle: Handle,
    iid: *const Guid,
    output: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe { open(this.object(), Ok(handle), iid, output) }
}

pub(crate) unsafe extern "system" fn device1_open_shared_resource1(
    this: Pointer,
    handle: HANDLE,
    iid: *const Guid,
    output: *mut Option<Pointer>,
) -> HResult {
    let handle = shared_record::resolve_nt_handle(handle);
    // SAFETY: Direct3D's contract.
    unsafe { open(this.object(), handle, iid, output) }
}

pub(crate) unsafe extern "system" fn device1_open_shared_resource_by_name(
    this: Pointer,
    name: PCWSTR,
    _access: u32,
    iid: *const Guid,
    output: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe {
        let handle = shared_record::resolve_name(name);
        open(this.object(), handle, iid, output)
    }
}

/// A resource that is not shared has a null handle.
pub(crate) unsafe extern "system" fn dxgi_resource_get_shared_handle(
    this: Pointer,
    output: *mut Handle,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe { write_or_fail(output, legacy_handle(this.object())) }
}

fn legacy_handle(texture: &Object) -> Result<Handle, HResult> {
    let sharing = sharing_of(texture)?;
    let flags = sharing.flags();
    if flags.is_empty() {
        return Ok(Handle(0));
    }
    if flags.contains(MiscFlags::SHARED_NTHANDLE) {
        return Err(HResult::INVALID_ARG);
    }
    Ok(sharing.resource(texture)?.handle)
}

pub(crate) unsafe extern "system" fn dxgi_resource1_create_shared_handle(
    this: Pointer,
    _attributes: *const c_void,
    _access: u32,
    name: PCWSTR,
    output: *mut HANDLE,
) -> HResult {
    if output.is_null() {
        return HResult::INVALID_ARG;
    }
    // SAFETY: Direct3D's contract.
    unsafe { write_or_fail(output, create_nt_handle(this.object(), name)) }
}

/// # Safety
/// The name is null or has a terminator.
unsafe fn create_nt_handle(texture: &Object, name: PCWSTR) -> Result<HANDLE, HResult> {
    let sharing = sharing_of(texture)?;
    if !sharing.flags().contains(MiscFlags::SHARED_NTHANDLE) {
        return Err(HResult::INVALID_ARG);
    }
    let global = sharing.resource(texture)?.handle;
    // SAFETY: the name is null or has a terminator.
    unsafe { shared_record::create_nt_handle(global, name) }
}

macro_rules! describe_with_own_flags {
    ($($name:ident($desc:ty),)*) => {$(
        pub(crate) unsafe extern "system" fn $name(this: Pointer, desc: *mut $desc) {
            // SAFETY: Direct3D's contract.
            unsafe {
                forward::$name(this, desc);
                if let (Some(desc), Ok(sharing)) = (desc.as_mut(), sharing_of(this.object())) {
                    desc.misc_flags = sharing.with_own_flags(desc.misc_flags);
                }
            }
        }
    )*};
}

describe_with_own_flags! {
    texture2d_get_desc(Texture2dDesc),
    texture2d1_get_desc1(Texture2dDesc1),
}
