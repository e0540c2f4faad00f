//! What WDDM calls allocations: the kernel driver's own surfaces with their guest pages, and the
//! textures that the user-mode driver shares with it.

use alloc::vec::Vec;

use despina_wire::gpu::{
    AttachBacking, MemoryEntry, PixelFormat, Rect, ResourceCreate3d, ResourceId, Transfer3d,
};
use despina_wire::virgl::{SetType, TARGET_TEXTURE_2D};
use zerocopy::IntoBytes;

use super::adapter::{Adapter, NO_CONTEXT};
use crate::size::{PAGE_SIZE, size_u32};
use crate::{Error, Memory, Result};

/// Every format that the kernel drivers give a surface has pixels of this size.
pub(super) const BYTES_PER_PIXEL: u32 = 4;

// virgl's bind flags.
pub(crate) const BIND_RENDER_TARGET: u32 = 1 << 1;
const BIND_SAMPLER_VIEW: u32 = 1 << 3;
const BIND_DISPLAY_TARGET: u32 = 1 << 7;
const BIND_SCANOUT: u32 = 1 << 18;
pub(crate) const BIND_SHARED: u32 = 1 << 20;

/// Guest pages for a resource. They run backwards through memory, so that no two entries can be
/// merged.
#[derive(Clone, Copy, Debug)]
pub struct Backing {
    address: u64,
    memory: Memory,
}

impl Backing {
    pub fn new(adapter: &Adapter, size: usize) -> Result<Self> {
        let no_room = Error::NoRoom("a surface");
        let size = size.next_multiple_of(PAGE_SIZE);
        let address = adapter.platform().allocate(size).ok_or(no_room)?;
        let memory = adapter.platform().memory(address, size).ok_or(no_room)?;
        Ok(Self { address, memory })
    }

    /// Where each page lies in `memory`.
    fn page_offsets(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.memory.size()).step_by(PAGE_SIZE).rev()
    }

    /// Lists the pages for the device, one entry for each.
    pub fn entries(&self) -> Vec<MemoryEntry> {
        let entry = |offset| MemoryEntry {
            address: self.address + offset as u64,
            length: size_u32(PAGE_SIZE),
            padding: 0,
        };
        self.page_offsets().map(entry).collect()
    }

    pub fn attach(&self, adapter: &Adapter, resource: ResourceId) -> Result<()> {
        let entries = self.entries();
        let attach = AttachBacking {
            resource,
            entries: size_u32(entries.len()),
        };
        let request = adapter.send(NO_CONTEXT, &attach, entries.as_bytes())?;
        adapter.forget(request);
        Ok(())
    }

    /// Fills the pages, starting with the first.
    pub fn write(&self, bytes: &[u8]) {
        for (offset, page) in self.page_offsets().zip(bytes.chunks(PAGE_SIZE)) {
            self.memory.write(offset, page);
        }
    }

    /// Reads the first `size` bytes.
    pub fn read(&self, size: usize) -> Vec<u8> {
        let mut bytes = alloc::vec![0; size];
        for (offset, page) in self.page_offsets().zip(bytes.chunks_mut(PAGE_SIZE)) {
            self.memory.read(offset, page);
        }
        bytes
    }
}

/// A primary, shadow or staging surface: a 3D resource whose guest pages are tightly packed.
#[derive(Clone, Copy, Debug)]
pub struct Surface {
    pub resource: ResourceId,
    pub width: u32,
    pub height: u32,
    pub backing: Backing,
}

impl Surface {
    /// Creates the resource, in the one shape that Triton uses, and attaches its pages.
    pub fn new(adapter: &Adapter, format: PixelFormat, width: u32, height: u32) -> Result<Self> {
        let resource = adapter.new_resource();
        let create = ResourceCreate3d {
            resource,
            target: TARGET_TEXTURE_2D,
            format,
            bind: BIND_RENDER_TARGET | BIND_SAMPLER_VIEW | BIND_DISPLAY_TARGET | BIND_SCANOUT,
            width,
            height,
            depth: 1,
            array_size: 1,
            ..Default::default()
        };
        adapter.post(NO_CONTEXT, &create)?;

        let backing = Backing::new(adapter, packed_size(width, height))?;
        backing.attach(adapter, resource)?;
        Ok(Self {
            resource,
            width,
            height,
            backing,
        })
    }

    /// Reads the guest's copy of the pixels.
    pub fn pixels(&self) -> Vec<u8> {
        self.backing.read(packed_size(self.width, self.height))
    }

    /// Describes a transfer of a rectangle, in either direction.
    pub fn transfer(&self, rect: Rect) -> Transfer3d {
        let stride = self.width * BYTES_PER_PIXEL;
        Transfer3d {
            x: rect.x,
            y: rect.y,
            width: rect.width,
            height: rect.height,
            depth: 1,
            offset: u64::from(rect.y * stride + rect.x * BYTES_PER_PIXEL),
            resource: self.resource,
            stride,
            ..Transfer3d::default()
        }
    }
}

fn packed_size(width: u32, height: u32) -> usize {
    width as usize * height as usize * BYTES_PER_PIXEL as usize
}

/// What a flip shows, or one side of a blit.
#[derive(Clone, Copy, Debug)]
pub enum Allocation {
    /// A primary, whose true pixels are the host's.
    Primary(Surface),
    /// A shadow or staging surface, whose pixels are moved by transfers.
    Paged(Surface),
    /// A shared Direct3D texture, which is a blob, with the layout that its export gave.
    Texture(SetType),
}

impl Allocation {
    pub(super) fn resource(&self) -> ResourceId {
        match self {
            Self::Primary(surface) | Self::Paged(surface) => surface.resource,
            Self::Texture(texture) => texture.resource,
        }
    }
}
