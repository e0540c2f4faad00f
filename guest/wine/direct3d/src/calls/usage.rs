//! `DXGI_USAGE`, which is DXGI's way of saying what a texture is for.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ffi::c_void;
use core::sync::atomic::Ordering;

use despina_wire::neptune::types::{
    BindFlags, CpuAccess, Format, SampleDesc, Texture2dDesc, Usage,
};
use despina_wire::neptune::{HResult, Interface};
use windows::Win32::Graphics::Dxgi::{
    DXGI_SURFACE_DESC, DXGI_USAGE, DXGI_USAGE_RENDER_TARGET_OUTPUT, DXGI_USAGE_SHADER_INPUT,
    DXGI_USAGE_UNORDERED_ACCESS,
};

use super::forward;
use super::resources::create_texture;
use crate::arguments::{read, write};
use crate::com::{Object, Pointer};
use crate::state::resource::ResourceState;

/// The bits that hold a `DXGI_CPU_ACCESS` value.
const CPU_ACCESS_FIELD: u32 = 0xf;
const DXGI_CPU_ACCESS_NONE: u32 = 0;
const DXGI_CPU_ACCESS_DYNAMIC: u32 = 1;
const DXGI_CPU_ACCESS_READ_WRITE: u32 = 2;
const DXGI_CPU_ACCESS_SCRATCH: u32 = 3;

pub(crate) fn bind_flags_for(usage: DXGI_USAGE) -> BindFlags {
    let mut flags = BindFlags::empty();
    flags.set(
        BindFlags::RENDER_TARGET,
        usage.contains(DXGI_USAGE_RENDER_TARGET_OUTPUT),
    );
    flags.set(
        BindFlags::SHADER_RESOURCE,
        usage.contains(DXGI_USAGE_SHADER_INPUT),
    );
    flags.set(
        BindFlags::UNORDERED_ACCESS,
        usage.contains(DXGI_USAGE_UNORDERED_ACCESS),
    );
    flags
}

/// To the host, a swap chain's buffer is a texture like any other.
pub(crate) fn note_swap_chain_usage(buffer: &Object, usage: DXGI_USAGE) {
    if let Some(state) = buffer.state::<ResourceState>() {
        state.swap_chain_usage.store(usage.0, Ordering::Relaxed);
    }
}

pub(crate) unsafe extern "system" fn dxgi_resource_get_usage(
    this: Pointer,
    output: *mut u32,
) -> HResult {
    let mut usage = 0;
    // SAFETY: Direct3D's contract.
    unsafe {
        let result = forward::dxgi_resource_get_usage(this, &mut usage);
        if let Some(state) = this.object().state::<ResourceState>() {
            usage |= state.swap_chain_usage.load(Ordering::Relaxed);
        }
        write(output, usage);
        result
    }
}

fn texture_desc(surface: DXGI_SURFACE_DESC, dxgi_usage: DXGI_USAGE) -> Option<Texture2dDesc> {
    let (usage, cpu_access_flags) = match dxgi_usage.0 & CPU_ACCESS_FIELD {
        DXGI_CPU_ACCESS_NONE => (Usage::DEFAULT, CpuAccess::empty()),
        DXGI_CPU_ACCESS_DYNAMIC => (Usage::DYNAMIC, CpuAccess::WRITE),
        DXGI_CPU_ACCESS_READ_WRITE | DXGI_CPU_ACCESS_SCRATCH => {
            (Usage::STAGING, CpuAccess::READ | CpuAccess::WRITE)
        }
        _ => return None,
    };
    Some(Texture2dDesc {
        width: surface.Width,
        height: surface.Height,
        mip_levels: 1,
        array_size: 1,
        format: Format(surface.Format.0.cast_unsigned()),
        sample_desc: SampleDesc {
            count: surface.SampleDesc.Count,
            quality: surface.SampleDesc.Quality,
        },
        usage,
        bind_flags: bind_flags_for(dxgi_usage),
        cpu_access_flags,
        ..Texture2dDesc::default()
    })
}

pub(crate) unsafe extern "system" fn dxgi_device_create_surface(
    this: Pointer,
    desc: *const DXGI_SURFACE_DESC,
    count: u32,
    usage: DXGI_USAGE,
    shared: *const c_void,
    output: *mut Option<Pointer>,
) -> HResult {
    if !shared.is_null() {
        warn!("CreateSurface cannot open a shared resource");
        return HResult::UNSUPPORTED;
    }
    // SAFETY: Direct3D's contract.
    let desc = match unsafe { read(desc) }.and_then(|desc| texture_desc(desc, usage)) {
        Some(desc) if !output.is_null() => desc,
        _ => return HResult::INVALID_ARG,
    };
    // SAFETY: Direct3D's contract.
    let surfaces = match create_surfaces(unsafe { this.object() }, &desc, count) {
        Ok(surfaces) => surfaces,
        Err(result) => return result,
    };

    for (index, surface) in surfaces.iter().enumerate() {
        let pointer = surface.hand_out(Interface::DxgiSurface);
        // SAFETY: by Direct3D's contract, the output has room for `count` pointers.
        unsafe { write(output.add(index), Some(pointer)) };
    }
    HResult::OK
}

fn create_surfaces(
    device: &Object,
    desc: &Texture2dDesc,
    count: u32,
) -> Result<Vec<Arc<Object>>, HResult> {
    let mut textures = Vec::new();
    for _ in 0..count {
        textures.push(create_texture(device, desc)?);
    }
    for texture in &textures {
        if !texture.has(Interface::DxgiSurface) {
            return Err(HResult::NO_INTERFACE);
        }
    }
    Ok(textures)
}
