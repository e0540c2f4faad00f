//! The functions of `d3d12.dll`.

use alloc::sync::{Arc, Weak};
use core::ffi::c_void;
use core::ptr;

use despina_wire::neptune::calls::d3d12;
use despina_wire::neptune::d3d12::{
    AnyRootSignatureDesc, RootSignatureVersion, VersionedRootSignatureDesc,
};
use despina_wire::neptune::types::FeatureLevel;
use despina_wire::neptune::{Guid, HResult, Id, Interface, ObjectId, c};
use windows::Win32::Graphics::Dxgi::DXGI_ERROR_SDK_COMPONENT_MISSING;
use windows_core::{IUnknown, Interface as _};

use super::d3d11::default_adapter;
use crate::arguments::{array, read, write};
use crate::calls::objects::{from_program, hand_out_as};
use crate::com::{Object, Origin, Pointer};
use crate::d3d12::root_signatures::{ID3DBlob, deserializer, serialize, versioned_deserializer};
use crate::from_c::FromC;
use crate::host::host;
use crate::system::sync::Mutex;

/// Returns the process's one device. With `is_wanted` false, only finds out whether it could.
fn find_or_create_device(
    adapter: &Object,
    minimum_level: FeatureLevel,
    is_wanted: bool,
) -> Result<Option<Arc<Object>>, HResult> {
    static DEVICE: Mutex<Weak<Object>> = Mutex::new(Weak::new());

    let mut kept = DEVICE.lock();
    let existing = kept.upgrade();
    let id = if is_wanted && existing.is_none() {
        host().new_id()
    } else {
        ObjectId::NULL
    };
    let interface = Interface::D3d12Device;
    let create = d3d12::D3D12CreateDevice {
        adapter: Id::NULL,
        minimum_level,
        iid: Some(interface.iid()),
        device: Id::new(id),
    };
    host().ask(ObjectId::NULL, &create).check()?;
    if id == ObjectId::NULL {
        return Ok(existing.filter(|_| is_wanted));
    }

    let device = Object::created(
        id,
        interface,
        Origin {
            creator: None,
            source: Some(adapter),
        },
    );
    *kept = Arc::downgrade(&device);
    Ok(Some(device))
}

#[unsafe(no_mangle)]
unsafe extern "system" fn D3D12CreateDevice(
    adapter: *mut c_void,
    minimum_level: FeatureLevel,
    iid: *const Guid,
    output: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe {
        write(output, None);
        let adapter = match from_program(adapter) {
            Some(adapter) => Ok(adapter),
            None if adapter.is_null() => default_adapter(),
            None => Err(HResult::INVALID_ARG),
        };
        match adapter
            .and_then(|adapter| find_or_create_device(&adapter, minimum_level, !output.is_null()))
        {
            Ok(Some(device)) => hand_out_as(Some(&device), iid, output),
            Ok(None) => HResult::FALSE,
            Err(result) => result,
        }
    }
}

/// The answer of a Windows that has no debug layers installed.
#[unsafe(no_mangle)]
unsafe extern "system" fn D3D12GetDebugInterface(
    _iid: *const Guid,
    output: *mut *mut c_void,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe { write(output, ptr::null_mut()) };
    HResult(DXGI_ERROR_SDK_COMPONENT_MISSING.0.cast_unsigned())
}

/// The answer of a Windows that is not in developer mode.
#[unsafe(no_mangle)]
extern "system" fn D3D12EnableExperimentalFeatures() -> HResult {
    HResult::NO_INTERFACE
}

/// # Safety
/// The outputs are null or valid.
unsafe fn serialize_to(
    desc: Option<VersionedRootSignatureDesc<'_>>,
    blob_output: *mut Option<ID3DBlob>,
    message_output: *mut Option<ID3DBlob>,
) -> HResult {
    let (result, [blob, message]) = serialize(desc.filter(|_| !blob_output.is_null()));
    // SAFETY: the caller promises it.
    unsafe {
        if !result.is_failure() {
            write(blob_output, blob);
        }
        write(message_output, message);
    }
    result
}

#[unsafe(no_mangle)]
unsafe extern "system" fn D3D12SerializeRootSignature(
    desc: *const c::RootSignatureDesc,
    version: RootSignatureVersion,
    blob: *mut Option<ID3DBlob>,
    message: *mut Option<ID3DBlob>,
) -> HResult {
    if version != RootSignatureVersion::V1_0 {
        return HResult::INVALID_ARG;
    }
    // SAFETY: Direct3D's contract.
    unsafe {
        let desc = read(desc).map(|desc| VersionedRootSignatureDesc {
            version,
            desc: AnyRootSignatureDesc::Version10(desc.decode()),
        });
        serialize_to(desc, blob, message)
    }
}

#[unsafe(no_mangle)]
unsafe extern "system" fn D3D12SerializeVersionedRootSignature(
    desc: *const c::VersionedRootSignatureDesc,
    blob: *mut Option<ID3DBlob>,
    message: *mut Option<ID3DBlob>,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe { serialize_to(read(desc).map(|desc| desc.decode()), blob, message) }
}

/// # Safety
/// The pointers are valid.
unsafe fn query(
    object: Result<IUnknown, HResult>,
    iid: *const Guid,
    output: *mut *mut c_void,
) -> HResult {
    match object {
        // SAFETY: the caller promises it.
        Ok(object) => HResult(
            unsafe { object.query(iid.cast(), output) }
                .0
                .cast_unsigned(),
        ),
        Err(result) => result,
    }
}

#[unsafe(no_mangle)]
unsafe extern "system" fn D3D12CreateRootSignatureDeserializer(
    data: *const u8,
    size: u64,
    iid: *const Guid,
    output: *mut *mut c_void,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe { query(deserializer(array(data, size)), iid, output) }
}

#[unsafe(no_mangle)]
unsafe extern "system" fn D3D12CreateVersionedRootSignatureDeserializer(
    data: *const u8,
    size: u64,
    iid: *const Guid,
    output: *mut *mut c_void,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe { query(versioned_deserializer(array(data, size)), iid, output) }
}
