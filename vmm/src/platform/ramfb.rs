//! QEMU's `ramfb`: a framebuffer in guest RAM, which is all that Windows has until a GPU driver is
//! installed.

use despina_renderer::{Picture, PixelFormat};
use vm_memory::{GuestAddress, GuestMemoryBackend, GuestMemoryMmap};
use zerocopy::big_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::arch::host;

const XRGB8888: u32 = u32::from_le_bytes(*b"XR24");
const MAX_SIDE: u32 = 8192;

/// What firmware writes to `etc/ramfb`.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Mode {
    address: U64,
    format: U32,
    flags: U32,
    width: U32,
    height: U32,
    stride: U32,
}

/// One that lies wholly in RAM.
#[derive(Clone)]
pub(crate) struct BootFramebuffer {
    memory: GuestMemoryMmap,
    address: u64,
    size: [u32; 2],
    stride: usize,
}

impl BootFramebuffer {
    pub(super) fn new(mode: Mode, memory: &GuestMemoryMmap) -> Option<Self> {
        let (address, size @ [width, height]) =
            (mode.address.get(), [mode.width.get(), mode.height.get()]);
        if mode.format != XRGB8888 || !size.iter().all(|side| (1..=MAX_SIDE).contains(side)) {
            return None;
        }
        let row = 4 * width as usize;
        let stride = if mode.stride == 0 {
            row
        } else {
            mode.stride.get() as usize
        };
        let length = stride * (height as usize - 1) + row;
        let fits = stride >= row && memory.get_slice(GuestAddress(address), length).is_ok();
        fits.then(|| Self {
            memory: memory.clone(),
            address,
            size,
            stride,
        })
    }

    pub(crate) fn read(&self) -> Picture {
        let mut picture = Picture::black(PixelFormat::B8G8R8X8, self.size[0], self.size[1]);
        for (row, address) in picture
            .rows_mut()
            .zip((self.address..).step_by(self.stride))
        {
            let pixels = self
                .memory
                .get_slice(GuestAddress(address), row.len())
                .expect("the range was checked");
            host::discard_stale_lines(&pixels);
            pixels.copy_to(row);
        }
        picture
    }
}
