//! QEMU's `ramfb`: a framebuffer in guest RAM, which is all that Windows has until a GPU driver is
//! installed.

use despina_renderer::{Picture, PixelFormat};
use vm_memory::{GuestAddress, GuestMemoryBackend, GuestMemoryMmap};
use zerocopy::big_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// DRM's code for the only format that firmware uses.
const XRGB8888: u32 = u32::from_le_bytes(*b"XR24");
const BYTES_PER_PIXEL: usize = 4;
const MAX_SIDE: u32 = 8192;

/// What firmware writes to the `fw_cfg` file `etc/ramfb`.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct RamfbConfig {
    address: U64,
    format: U32,
    flags: U32,
    width: U32,
    height: U32,
    /// The distance between rows, in bytes. Zero means that they have no padding.
    stride: U32,
}

/// A framebuffer that is known to lie wholly in RAM.
#[derive(Clone)]
pub(crate) struct BootFramebuffer {
    memory: GuestMemoryMmap,
    address: u64,
    width: u32,
    height: u32,
    stride: usize,
}

impl BootFramebuffer {
    pub(crate) fn new(config: RamfbConfig, memory: &GuestMemoryMmap) -> Option<Self> {
        let address = config.address.get();
        let width = config.width.get();
        let height = config.height.get();
        let sides = 1..=MAX_SIDE;
        if config.format != XRGB8888 || !sides.contains(&width) || !sides.contains(&height) {
            return None;
        }

        let row_size = BYTES_PER_PIXEL * width as usize;
        let stride = match config.stride.get() {
            0 => row_size,
            stride => stride as usize,
        };
        let size = stride * (height as usize - 1) + row_size;
        if stride < row_size || memory.get_slice(GuestAddress(address), size).is_err() {
            return None;
        }
        Some(Self {
            memory: memory.clone(),
            address,
            width,
            height,
            stride,
        })
    }

    /// Copies what the framebuffer holds now.
    pub(super) fn read(&self) -> Picture {
        let mut picture = Picture::black(PixelFormat::B8G8R8X8, self.width, self.height);
        let row_addresses = (self.address..).step_by(self.stride);
        for (row, address) in picture.rows_mut().zip(row_addresses) {
            let pixels = self
                .memory
                .get_slice(GuestAddress(address), row.len())
                .expect("the range was checked");
            // x86's caches never hold stale lines.
            #[cfg(target_arch = "aarch64")]
            super::cache::discard_stale_lines(&pixels);
            pixels.copy_to(row);
        }
        picture
    }
}
