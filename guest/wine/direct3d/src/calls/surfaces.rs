//! A texture as a DXGI surface, which the program can map or draw on with GDI.

use core::ptr;

use despina_wire::neptune::calls::device_context::CopySubresourceRegion;
use despina_wire::neptune::calls::texture2d::GetDesc;
use despina_wire::neptune::transport::MapAccess;
use despina_wire::neptune::types::{BindFlags, CpuAccess, MiscFlags, Rect, Texture2dDesc, Usage};
use despina_wire::neptune::{Bool, HResult, Interface};
use windows::Win32::Graphics::Dxgi::{
    DXGI_MAP_DISCARD, DXGI_MAP_READ, DXGI_MAP_WRITE, DXGI_MAPPED_RECT,
};
use windows::Win32::Graphics::Gdi::{GdiFlush, HDC};

use super::maps::{Readback, map, unmap};
use super::resources::{create_texture, device_context_update_subresource};
use crate::arguments::{write, write_or_fail};
use crate::com::{Object, Pointer};
use crate::state::context::lock_context;
use crate::state::device::immediate_context;
use crate::state::gdi_surface::{BYTES_PER_PIXEL, GdiSurface};
use crate::state::resource::ResourceState;

pub(crate) unsafe extern "system" fn dxgi_surface_map(
    this: Pointer,
    output: *mut DXGI_MAPPED_RECT,
    flags: u32,
) -> HResult {
    let mut access = MapAccess::empty();
    access.set(MapAccess::READ, flags & DXGI_MAP_READ.0 != 0);
    access.set(MapAccess::WRITE, flags & DXGI_MAP_WRITE.0 != 0);
    access.set(MapAccess::DISCARD, flags & DXGI_MAP_DISCARD.0 != 0);
    // SAFETY: Direct3D's contract.
    unsafe {
        write(output, DXGI_MAPPED_RECT::default());
        write_or_fail(output, map_surface(this.object(), access))
    }
}

fn map_surface(texture: &Object, access: MapAccess) -> Result<DXGI_MAPPED_RECT, HResult> {
    let context = immediate_context(texture)?;
    let mapped = map(&context, texture, 0, access, 0)?;
    Ok(DXGI_MAPPED_RECT {
        Pitch: mapped.row_pitch.cast_signed(),
        pBits: mapped.data,
    })
}

pub(crate) unsafe extern "system" fn dxgi_surface_unmap(this: Pointer) -> HResult {
    // SAFETY: Direct3D's contract.
    let texture = unsafe { this.object() };
    match immediate_context(texture) {
        Ok(context) => {
            unmap(&context, texture, 0);
            HResult::OK
        }
        Err(result) => result,
    }
}

/// The contents are always there, even if the program would let them be discarded.
pub(crate) unsafe extern "system" fn dxgi_surface1_get_dc(
    this: Pointer,
    _discard: Bool,
    output: *mut HDC,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe { write_or_fail(output, get_dc(this.object())) }
}

fn get_dc(texture: &Object) -> Result<HDC, HResult> {
    let desc = texture.ask_once(&GetDesc {}).desc.0;
    let has_gdi_format = desc
        .format
        .packing()
        .is_some_and(|packing| packing.block_bytes == BYTES_PER_PIXEL);
    let state = texture
        .state::<ResourceState>()
        .ok_or(HResult::INVALID_CALL)?;
    let mut open = state.gdi_surface.lock();
    if open.is_some() || !desc.misc_flags.contains(MiscFlags::GDI_COMPATIBLE) || !has_gdi_format {
        return Err(HResult::INVALID_CALL);
    }

    let pixels = read_back(texture, &desc)?.into_slot();
    let surface = open.insert(GdiSurface::new(&desc, pixels)?);
    Ok(surface.dc())
}

fn read_back(texture: &Object, desc: &Texture2dDesc) -> Result<Readback, HResult> {
    let device = texture.device().ok_or(HResult::INVALID_CALL)?;
    let context = immediate_context(texture)?;
    let staging = create_texture(&device, &staging_desc(desc))?;
    let _guard = lock_context(&context);
    context.send(&CopySubresourceRegion {
        dst_resource: staging.id(),
        src_resource: texture.id(),
        ..Default::default()
    });
    Readback::new(&context, &staging)
}

/// Describes a staging texture for reading the first level of a texture that is like `desc`.
pub(crate) fn staging_desc(desc: &Texture2dDesc) -> Texture2dDesc {
    Texture2dDesc {
        mip_levels: 1,
        array_size: 1,
        usage: Usage::STAGING,
        bind_flags: BindFlags::empty(),
        cpu_access_flags: CpuAccess::READ,
        misc_flags: MiscFlags::empty(),
        ..*desc
    }
}

/// The rectangle only says what has changed, so all is copied back.
pub(crate) unsafe extern "system" fn dxgi_surface1_release_dc(
    this: Pointer,
    _changed: *const Rect,
) -> HResult {
    // SAFETY: Direct3D's contract.
    let texture = unsafe { this.object() };
    let surface = texture
        .state::<ResourceState>()
        .and_then(|state| state.gdi_surface.lock().take());
    let Some((surface, context)) = surface.zip(immediate_context(texture).ok()) else {
        return HResult::INVALID_CALL;
    };
    let context = context.pointer(Interface::DeviceContext);
    // SAFETY: the device keeps its context alive, and the bitmap has the size of the texture's
    // first level.
    unsafe {
        let _ = GdiFlush();
        device_context_update_subresource(
            context,
            Some(this),
            0,
            ptr::null(),
            surface.pixels.as_ptr(),
            surface.row_pitch,
            0,
        );
    }
    HResult::OK
}
