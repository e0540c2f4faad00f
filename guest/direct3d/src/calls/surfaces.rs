//! A texture as a DXGI surface, which the program can map or draw on with GDI.

use core::ffi::c_void;
use core::ptr;

use despina_wire::neptune::calls::device_context::CopySubresourceRegion;
use despina_wire::neptune::calls::texture2d::GetDesc;
use despina_wire::neptune::transport::MapAccess;
use despina_wire::neptune::types::{BindFlags, CpuAccess, MiscFlags, Rect, Texture2dDesc, Usage};
use despina_wire::neptune::{Bool, HResult, Interface};
use windows::Win32::Graphics::Dxgi::{DXGI_MAP_DISCARD, DXGI_MAP_READ, DXGI_MAP_WRITE, DXGI_MAPPED_RECT};
use windows::Win32::Graphics::Gdi::{
    BITMAPINFO, CreateCompatibleDC, CreateDIBSection, DIB_RGB_COLORS, DeleteDC, DeleteObject, GdiFlush, HBITMAP, HDC,
    SelectObject,
};

use super::arguments::{to_result, write};
use super::contexts::take_turn;
use super::maps::{ReadMap, map, unmap};
use super::objects::immediate_context;
use super::resources::{ResourceState, create_texture, device_context_update_subresource};
use crate::com::{Object, Pointer};
use crate::dxgi::bitmap_header;

const BYTES_PER_PIXEL: u32 = 4;

pub(super) unsafe extern "system" fn dxgi_surface_map(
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
        let texture = this.object();
        write(output, DXGI_MAPPED_RECT::default());
        let mapped = immediate_context(texture).and_then(|context| map(&context, texture, 0, access, 0));
        to_result(
            mapped.map(|it| write(output, DXGI_MAPPED_RECT { Pitch: it.row_pitch.cast_signed(), pBits: it.data })),
        )
    }
}

pub(super) unsafe extern "system" fn dxgi_surface_unmap(this: Pointer) -> HResult {
    // SAFETY: Direct3D's contract.
    let texture = unsafe { this.object() };
    to_result(immediate_context(texture).map(|context| unmap(&context, texture, 0)))
}

/// A copy of a texture's first level, between `GetDC` and `ReleaseDC`.
pub(super) struct GdiSurface {
    dc: HDC,
    bitmap: HBITMAP,
    pixels: *mut c_void,
    row_pitch: u32,
}

// SAFETY: GDI's objects belong to the process.
unsafe impl Send for GdiSurface {}

impl GdiSurface {
    fn new(desc: &Texture2dDesc) -> Result<Self, HResult> {
        let info = BITMAPINFO { bmiHeader: bitmap_header(desc.width, desc.height), ..BITMAPINFO::default() };
        let mut pixels = ptr::null_mut();
        // SAFETY: the header describes a bitmap that needs no table of colours.
        unsafe {
            let bitmap = CreateDIBSection(None, &info, DIB_RGB_COLORS, &mut pixels, None, 0)
                .map_err(|_| HResult::OUT_OF_MEMORY)?;
            let dc = CreateCompatibleDC(None);
            SelectObject(dc, bitmap.into());
            Ok(Self { dc, bitmap, pixels, row_pitch: desc.width * BYTES_PER_PIXEL })
        }
    }
}

impl Drop for GdiSurface {
    fn drop(&mut self) {
        // SAFETY: both are ours.
        let _ = unsafe { (DeleteDC(self.dc), DeleteObject(self.bitmap.into())) };
    }
}

pub(super) unsafe extern "system" fn dxgi_surface1_get_dc(this: Pointer, discard: Bool, output: *mut HDC) -> HResult {
    // SAFETY: Direct3D's contract.
    to_result(unsafe { get_dc(this.object(), discard != Bool::FALSE).map(|dc| write(output, dc)) })
}

fn get_dc(texture: &Object, discard: bool) -> Result<HDC, HResult> {
    let desc = texture.ask_once(&GetDesc {}).desc.0;
    let has_gdi_format = desc.format.packing().is_some_and(|packing| packing.block_bytes == BYTES_PER_PIXEL);
    let mut open = texture.state::<ResourceState>().ok_or(HResult::INVALID_CALL)?.gdi_surface.lock();
    if open.is_some() || !desc.misc_flags.contains(MiscFlags::GDI_COMPATIBLE) || !has_gdi_format {
        return Err(HResult::INVALID_CALL);
    }
    let surface = GdiSurface::new(&desc)?;
    if !discard {
        let contents = read_back(texture, &desc)?;
        // SAFETY: the bitmap has the texture's size, and both are tightly packed.
        unsafe { surface.pixels.cast::<u8>().copy_from(contents.bytes().as_ptr(), contents.bytes().len()) };
    }
    Ok(open.insert(surface).dc)
}

fn read_back(texture: &Object, desc: &Texture2dDesc) -> Result<ReadMap, HResult> {
    let (device, context) = (texture.device().ok_or(HResult::INVALID_CALL)?, immediate_context(texture)?);
    let staging = create_texture(&device, &staging_desc(desc))?;
    let _turn = take_turn(&context);
    context.send(&CopySubresourceRegion {
        dst_resource: staging.id(),
        src_resource: texture.id(),
        ..Default::default()
    });
    ReadMap::new(&context, &staging)
}

/// For reading the first level of a texture that is like `desc`.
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
pub(super) unsafe extern "system" fn dxgi_surface1_release_dc(this: Pointer, _changed: *const Rect) -> HResult {
    // SAFETY: Direct3D's contract.
    let texture = unsafe { this.object() };
    let surface = texture.state::<ResourceState>().and_then(|state| state.gdi_surface.lock().take());
    let Some((surface, context)) = surface.zip(immediate_context(texture).ok()) else { return HResult::INVALID_CALL };
    let context = context.pointer(Interface::DeviceContext);
    // SAFETY: the device keeps its context alive, and the bitmap has the size of the texture's first level.
    unsafe {
        let _ = GdiFlush();
        device_context_update_subresource(
            context,
            Some(this),
            0,
            ptr::null(),
            surface.pixels.cast(),
            surface.row_pitch,
            0,
        );
    }
    HResult::OK
}
