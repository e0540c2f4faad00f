//! `DXGI_USAGE`, which is DXGI's way of saying what a texture is for.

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

use super::arguments::{read, to_result, write};
use super::forward;
use super::resources::{ResourceState, create_texture};
use crate::com::{Object, Pointer};

/// The bits that hold a `DXGI_CPU_ACCESS` value.
const CPU_ACCESS_FIELD: u32 = 0xf;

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

pub(super) unsafe extern "system" fn dxgi_resource_get_usage(
    this: Pointer,
    output: *mut u32,
) -> HResult {
    let mut usage = 0;
    // SAFETY: Direct3D's contract.
    unsafe {
        let result = forward::dxgi_resource_get_usage(this, &mut usage);
        let state = this.object().state::<ResourceState>();
        write(
            output,
            usage | state.map_or(0, |state| state.swap_chain_usage.load(Ordering::Relaxed)),
        );
        result
    }
}

fn texture_desc(surface: DXGI_SURFACE_DESC, dxgi_usage: DXGI_USAGE) -> Option<Texture2dDesc> {
    // The values are NONE, DYNAMIC, READ_WRITE and SCRATCH.
    let (usage, cpu_access_flags) = match dxgi_usage.0 & CPU_ACCESS_FIELD {
        0 => (Usage::DEFAULT, CpuAccess::empty()),
        1 => (Usage::DYNAMIC, CpuAccess::WRITE),
        2 | 3 => (Usage::STAGING, CpuAccess::READ | CpuAccess::WRITE),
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

pub(super) unsafe extern "system" fn dxgi_device_create_surface(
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
    let create = || unsafe {
        let desc = read(desc)
            .filter(|_| !output.is_null())
            .and_then(|desc| texture_desc(desc, usage));
        let desc = desc.ok_or(HResult::INVALID_ARG)?;
        let textures: Vec<_> = (0..count)
            .map(|_| create_texture(this.object(), &desc))
            .collect::<Result<_, _>>()?;
        if !textures
            .iter()
            .all(|texture| texture.has(Interface::DxgiSurface))
        {
            return Err(HResult::NO_INTERFACE);
        }
        for (index, texture) in textures.iter().enumerate() {
            write(
                output.add(index),
                Some(texture.hand_out(Interface::DxgiSurface)),
            );
        }
        Ok(())
    };
    to_result(create())
}
