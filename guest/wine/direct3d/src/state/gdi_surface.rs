//! A GDI device context that draws in a copy of a texture.

use core::ffi::c_void;

use despina_wire::neptune::HResult;
use despina_wire::neptune::types::Texture2dDesc;
use windows::Win32::Graphics::Gdi::{CreateCompatibleDC, DeleteDC, HBITMAP, HDC};
use windows_core::link;

use crate::host::Slot;

/// GDI can draw only in textures with pixels of this size.
pub(crate) const BYTES_PER_PIXEL: u32 = 4;
const D3DDDIFMT_A8R8G8B8: u32 = 21;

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
pub(crate) struct GdiSurface {
    handles: MemoryDc,
    pub(crate) pixels: Slot,
    pub(crate) row_pitch: u32,
}

// SAFETY: GDI's objects belong to the process.
unsafe impl Send for GdiSurface {}

impl GdiSurface {
    /// Takes a slot that holds the texture's first level, tightly packed.
    pub(crate) fn new(desc: &Texture2dDesc, pixels: Slot) -> Result<Self, HResult> {
        let row_pitch = desc.width * BYTES_PER_PIXEL;
        let mut request = DcFromMemory {
            memory: pixels.as_ptr(),
            format: D3DDDIFMT_A8R8G8B8,
            width: desc.width,
            height: desc.height,
            pitch: row_pitch,
            // SAFETY: the function takes no pointer.
            device_dc: unsafe { CreateCompatibleDC(None) },
            ..DcFromMemory::default()
        };
        // SAFETY: the memory has that size, and outlives the handles.
        let status = unsafe { D3DKMTCreateDCFromMemory(&mut request) };
        // SAFETY: the device context is ours, and was only needed for that call.
        let _ = unsafe { DeleteDC(request.device_dc) };
        if status != 0 {
            return Err(HResult::FAIL);
        }
        Ok(Self {
            handles: request.created,
            pixels,
            row_pitch,
        })
    }

    pub(crate) fn dc(&self) -> HDC {
        self.handles.dc
    }
}

impl Drop for GdiSurface {
    fn drop(&mut self) {
        // SAFETY: the handles are ours.
        unsafe { D3DKMTDestroyDCFromMemory(&self.handles) };
    }
}
