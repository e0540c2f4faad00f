//! A texture as a DXGI surface, which the program can map or draw on with GDI.

use core::ffi::c_void;
use core::ptr;

use despina_wire::neptune::calls::device_context::CopySubresourceRegion;
use despina_wire::neptune::calls::texture2d::GetDesc;
use despina_wire::neptune::transport::MapAccess;
use despina_wire::neptune::types::{BindFlags, CpuAccess, MiscFlags, Rect, Texture2dDesc, Usage};
use despina_wire::neptune::{Bool, HResult, Interface};
use windows::Win32::Graphics::Dxgi::{
    DXGI_MAP_DISCARD, DXGI_MAP_READ, DXGI_MAP_WRITE, DXGI_MAPPED_RECT,
};
use windows::Win32::Graphics::Gdi::{CreateCompatibleDC, DeleteDC, GdiFlush, HBITMAP, HDC};
use windows_core::link;

use super::arguments::{to_result, write};
use super::contexts::take_turn;
use super::maps::{ReadMap, map, unmap};
use super::objects::immediate_context;
use super::resources::{ResourceState, create_texture, device_context_update_subresource};
use crate::com::{Object, Pointer};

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
        let mapped =
            immediate_context(texture).and_then(|context| map(&context, texture, 0, access, 0));
        to_result(mapped.map(|it| {
            write(
                output,
                DXGI_MAPPED_RECT {
                    Pitch: it.row_pitch.cast_signed(),
                    pBits: it.data,
                },
            )
        }))
    }
}

pub(super) unsafe extern "system" fn dxgi_surface_unmap(this: Pointer) -> HResult {
    // SAFETY: Direct3D's contract.
    let texture = unsafe { this.object() };
    to_result(immediate_context(texture).map(|context| unmap(&context, texture, 0)))
}

/// `D3DKMT_CREATEDCFROMMEMORY`.
#[derive(Default)]
#[repr(C)]
struct DcFromMemory {
    memory: *mut u8,
    format: u32,
    width: u32,
    height: u32,
    pitch: u32,
    device_dc: HDC,
    colour_table: *mut c_void,
    created: MemoryDc,
}

/// `D3DKMT_DESTROYDCFROMMEMORY`.
#[derive(Default)]
#[repr(C)]
struct MemoryDc {
    dc: HDC,
    bitmap: HBITMAP,
}

link!("gdi32.dll" "system" fn D3DKMTCreateDCFromMemory(request: *mut DcFromMemory) -> i32);
link!("gdi32.dll" "system" fn D3DKMTDestroyDCFromMemory(dc: *const MemoryDc) -> i32);

/// A copy of a texture's first level, between `GetDC` and `ReleaseDC`.
pub(super) struct GdiSurface {
    handles: MemoryDc,
    pixels: ReadMap,
    row_pitch: u32,
}

// SAFETY: GDI's objects belong to the process.
unsafe impl Send for GdiSurface {}

impl GdiSurface {
    fn new(desc: &Texture2dDesc, pixels: ReadMap) -> Result<Self, HResult> {
        const D3DDDIFMT_A8R8G8B8: u32 = 21;
        let row_pitch = desc.width * BYTES_PER_PIXEL;
        // SAFETY: the memory has that size, and outlives the handles.
        unsafe {
            let mut request = DcFromMemory {
                memory: pixels.as_ptr(),
                format: D3DDDIFMT_A8R8G8B8,
                width: desc.width,
                height: desc.height,
                pitch: row_pitch,
                device_dc: CreateCompatibleDC(None),
                ..DcFromMemory::default()
            };
            let status = D3DKMTCreateDCFromMemory(&mut request);
            let _ = DeleteDC(request.device_dc);
            if status == 0 {
                Ok(Self {
                    handles: request.created,
                    pixels,
                    row_pitch,
                })
            } else {
                Err(HResult::FAIL)
            }
        }
    }
}

impl Drop for GdiSurface {
    fn drop(&mut self) {
        // SAFETY: the handles are ours.
        unsafe { D3DKMTDestroyDCFromMemory(&self.handles) };
    }
}

/// The contents are always there, even if the program would let them be discarded.
pub(super) unsafe extern "system" fn dxgi_surface1_get_dc(
    this: Pointer,
    _discard: Bool,
    output: *mut HDC,
) -> HResult {
    // SAFETY: Direct3D's contract.
    to_result(unsafe { get_dc(this.object()).map(|dc| write(output, dc)) })
}

fn get_dc(texture: &Object) -> Result<HDC, HResult> {
    let desc = texture.ask_once(&GetDesc {}).desc.0;
    let has_gdi_format = desc
        .format
        .packing()
        .is_some_and(|packing| packing.block_bytes == BYTES_PER_PIXEL);
    let mut open = texture
        .state::<ResourceState>()
        .ok_or(HResult::INVALID_CALL)?
        .gdi_surface
        .lock();
    if open.is_some() || !desc.misc_flags.contains(MiscFlags::GDI_COMPATIBLE) || !has_gdi_format {
        return Err(HResult::INVALID_CALL);
    }
    let surface = GdiSurface::new(&desc, read_back(texture, &desc)?)?;
    Ok(open.insert(surface).handles.dc)
}

fn read_back(texture: &Object, desc: &Texture2dDesc) -> Result<ReadMap, HResult> {
    let (device, context) = (
        texture.device().ok_or(HResult::INVALID_CALL)?,
        immediate_context(texture)?,
    );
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
pub(super) unsafe extern "system" fn dxgi_surface1_release_dc(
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
