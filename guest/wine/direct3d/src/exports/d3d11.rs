//! The functions of `d3d11.dll` and `dxgi.dll`.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::ffi::c_void;
use core::ptr;

use despina_wire::neptune::calls::{d3d11, dxgi, dxgi_factory1};
use despina_wire::neptune::types::FeatureLevel;
use despina_wire::neptune::{Guid, HResult, Id, Interface, ObjectId};
use windows::Win32::Graphics::Dxgi::{
    DXGI_ERROR_SDK_COMPONENT_MISSING, DXGI_SWAP_CHAIN_DESC, IDXGISwapChain,
};

use crate::arguments::{array, read, write};
use crate::calls::objects::{from_program, hand_out_as};
use crate::com::{Object, Origin, Pointer, VtableLookup, install_vtables};
use crate::dxgi::factory::create_legacy_swap_chain;
use crate::host::{connect, host};
use crate::state::device::{DeviceState, immediate_context};
use crate::vtables::vtable;

/// This type goes with an adapter. Every other type gets the host's one adapter.
const D3D_DRIVER_TYPE_UNKNOWN: u32 = 0;
const D3D_DRIVER_TYPE_HARDWARE: u32 = 1;

/// Every other object comes from a factory, so this is where the library starts.
fn create_factory(flags: u32) -> Result<Arc<Object>, HResult> {
    static VTABLES: VtableLookup = vtable;
    install_vtables(&VTABLES);
    let host = connect()?;

    let interface = Interface::DxgiFactory1;
    let id = host.new_id();
    let create = dxgi::CreateDXGIFactory2 {
        flags,
        iid: Some(interface.iid()),
        factory: Id::new(id),
    };
    host.ask(ObjectId::NULL, &create).check()?;
    Ok(Object::created(id, interface, Origin::default()))
}

#[unsafe(no_mangle)]
unsafe extern "system" fn CreateDXGIFactory2(
    flags: u32,
    iid: *const Guid,
    output: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe {
        write(output, None);
        match create_factory(flags) {
            Ok(factory) => hand_out_as(Some(&factory), iid, output),
            Err(result) => result,
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "system" fn CreateDXGIFactory1(
    iid: *const Guid,
    output: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe { CreateDXGIFactory2(0, iid, output) }
}

#[unsafe(no_mangle)]
unsafe extern "system" fn CreateDXGIFactory(
    iid: *const Guid,
    output: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe { CreateDXGIFactory2(0, iid, output) }
}

#[unsafe(no_mangle)]
extern "system" fn DXGIDeclareAdapterRemovalSupport() -> HResult {
    match connect() {
        Ok(host) => host.ask(ObjectId::NULL, &dxgi::DXGIDeclareAdapterRemovalSupport {}),
        Err(result) => result,
    }
}

/// The answer of a Windows that has no debug layers installed.
#[unsafe(no_mangle)]
unsafe extern "system" fn DXGIGetDebugInterface1(
    _flags: u32,
    _iid: *const Guid,
    output: *mut *mut c_void,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe { write(output, ptr::null_mut()) };
    HResult(DXGI_ERROR_SDK_COMPONENT_MISSING.0.cast_unsigned())
}

pub(super) fn default_adapter() -> Result<Arc<Object>, HResult> {
    let factory = create_factory(0)?;
    let reply = factory.ask(&dxgi_factory1::EnumAdapters1 {
        index: 0,
        adapter: Id::new(host().new_id()),
    });
    reply.result.check()?;
    let origin = Origin::of(&factory);
    Object::found(&reply.adapter.0, Interface::DxgiAdapter1, origin).ok_or(HResult::FAIL)
}

fn create_device(
    adapter: &Object,
    flags: u32,
    levels: &[FeatureLevel],
    sdk_version: u32,
) -> Result<(Arc<Object>, FeatureLevel), HResult> {
    let device = host().new_id();
    let context = host().new_id();
    let create = d3d11::D3D11CreateDevice {
        driver_type: D3D_DRIVER_TYPE_HARDWARE,
        flags,
        levels,
        feature_levels: levels.len().try_into().map_err(|_| HResult::INVALID_ARG)?,
        sdk_version,
        device: Id::new(device),
        immediate_context: Id::new(context),
        ..Default::default()
    };
    let reply = host().ask(ObjectId::NULL, &create);
    reply.result.check()?;

    let origin = Origin {
        creator: None,
        source: Some(adapter),
    };
    let device = Object::created(device, Interface::Device, origin);
    let context = Object::created(context, Interface::DeviceContext, Origin::of(&device));
    let state = device.state::<DeviceState>().ok_or(HResult::FAIL)?;
    state.immediate_context.get_or_init(|| Box::new(context));
    Ok((device, reply.feature_level.0))
}

#[unsafe(no_mangle)]
unsafe extern "system" fn D3D11CreateDeviceAndSwapChain(
    adapter: *mut c_void,
    driver_type: u32,
    software: *mut c_void,
    flags: u32,
    levels: *const FeatureLevel,
    level_count: u32,
    sdk_version: u32,
    swap_chain_desc: *const DXGI_SWAP_CHAIN_DESC,
    swap_chain_output: *mut Option<IDXGISwapChain>,
    device_output: *mut Option<Pointer>,
    level_output: *mut FeatureLevel,
    context_output: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: Direct3D's contract.
    let create = || unsafe {
        write(swap_chain_output, None);
        write(device_output, None);
        write(level_output, FeatureLevel::default());
        write(context_output, None);
        if !adapter.is_null() && (driver_type != D3D_DRIVER_TYPE_UNKNOWN || !software.is_null()) {
            return Err(HResult::INVALID_ARG);
        }

        let adapter = match from_program(adapter) {
            Some(adapter) => adapter,
            None => default_adapter()?,
        };
        let (device, level) =
            create_device(&adapter, flags, array(levels, level_count), sdk_version)?;
        let context = immediate_context(&device)?;
        if !swap_chain_output.is_null() {
            let desc = read(swap_chain_desc).ok_or(HResult::INVALID_ARG)?;
            let factory = adapter.source.as_deref().ok_or(HResult::INVALID_ARG)?;
            let swap_chain = create_legacy_swap_chain(factory, device.clone(), &desc)?;
            write(swap_chain_output, Some(swap_chain));
        }

        write(level_output, level);
        hand_out_as(Some(&device), &Interface::Device.iid(), device_output);
        hand_out_as(
            Some(&context),
            &Interface::DeviceContext.iid(),
            context_output,
        );
        Ok(())
    };
    if let Err(result) = create() {
        return result;
    }
    if swap_chain_output.is_null() && device_output.is_null() && context_output.is_null() {
        // The program only wanted to know whether it would work.
        return HResult::FALSE;
    }
    HResult::OK
}

#[unsafe(no_mangle)]
unsafe extern "system" fn D3D11CreateDevice(
    adapter: *mut c_void,
    driver_type: u32,
    software: *mut c_void,
    flags: u32,
    levels: *const FeatureLevel,
    level_count: u32,
    sdk_version: u32,
    device_output: *mut Option<Pointer>,
    level_output: *mut FeatureLevel,
    context_output: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe {
        D3D11CreateDeviceAndSwapChain(
            adapter,
            driver_type,
            software,
            flags,
            levels,
            level_count,
            sdk_version,
            ptr::null(),
            ptr::null_mut(),
            device_output,
            level_output,
            context_output,
        )
    }
}

/// Wine's Direct3D 10 makes its devices with this, and expects them to have that version's
/// interfaces.
#[unsafe(no_mangle)]
extern "system" fn DXGID3D10CreateDevice() -> HResult {
    warn!("Direct3D 10 is not supported");
    HResult::UNSUPPORTED
}

#[unsafe(no_mangle)]
extern "system" fn D3D11On12CreateDevice() -> HResult {
    warn!("Direct3D 11 on 12 is not supported");
    HResult::UNSUPPORTED
}
