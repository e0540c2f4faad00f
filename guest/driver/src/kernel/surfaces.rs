//! The kernel driver's own surfaces, and the two ways to present: flips and blits.

use alloc::vec::Vec;

use despina_wire::gpu::{
    AttachBacking, ContextId, MemoryEntry, PixelFormat, Rect, ResourceCreate3d, ResourceFlush,
    ResourceId, ScanoutId, SetScanout, SetScanoutBlob, Submit, Transfer3d, TransferFromHost3d,
    TransferToHost3d,
};
use despina_wire::virgl::{CopyRegion, SetType, TARGET_TEXTURE_2D};
use zerocopy::IntoBytes;

use super::virtqueue::PAGE;
use super::{Adapter, GuestDevice, Ticket};
use crate::{Error, Memory, Result, size_u32};

/// Guest pages for a resource. They run backwards through memory, so that no two entries can be
/// merged.
#[derive(Clone, Copy, Debug)]
pub struct Backing {
    address: u64,
    memory: Memory,
}

impl Backing {
    pub fn new(adapter: &Adapter, size: usize) -> Result<Self> {
        let (platform, size) = (adapter.platform(), size.next_multiple_of(PAGE));
        let pages = platform.allocate(size).and_then(|address| {
            Some(Self {
                address,
                memory: platform.memory(address, size)?,
            })
        });
        pages.ok_or(Error::NoRoom("a surface"))
    }

    /// Where each page lies in `memory`.
    fn pages(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.memory.size()).step_by(PAGE).rev()
    }

    pub fn entries(&self) -> Vec<MemoryEntry> {
        let entry = |offset| MemoryEntry {
            address: self.address + offset as u64,
            length: size_u32(PAGE),
            padding: 0,
        };
        self.pages().map(entry).collect()
    }

    pub fn attach(&self, adapter: &Adapter, resource: ResourceId) -> Result<()> {
        let entries = self.entries();
        let attach = AttachBacking {
            resource,
            entries: size_u32(entries.len()),
        };
        adapter
            .send(ContextId(0), &attach, entries.as_bytes())
            .map(|ticket| adapter.forget(ticket))
    }

    /// Fills it from its start.
    pub fn write(&self, bytes: &[u8]) {
        self.pages()
            .zip(bytes.chunks(PAGE))
            .for_each(|(offset, page)| self.memory.write(offset, page));
    }

    pub fn read(&self, size: usize) -> Vec<u8> {
        let mut bytes = alloc::vec![0; size];
        self.pages()
            .zip(bytes.chunks_mut(PAGE))
            .for_each(|(offset, page)| self.memory.read(offset, page));
        bytes
    }
}

/// A primary, shadow or staging surface: a 3D resource of four bytes a pixel.
#[derive(Clone, Copy, Debug)]
pub struct Surface {
    pub resource: ResourceId,
    pub width: u32,
    pub height: u32,
    pub backing: Backing,
}

impl Surface {
    pub fn new(adapter: &Adapter, format: PixelFormat, width: u32, height: u32) -> Result<Self> {
        const BIND: u32 = 0x0004_008a;
        let (resource, target, depth, array_size) =
            (adapter.new_resource(), TARGET_TEXTURE_2D, 1, 1);
        let create = ResourceCreate3d {
            resource,
            target,
            format,
            bind: BIND,
            width,
            height,
            depth,
            array_size,
            ..Default::default()
        };
        adapter.post(ContextId(0), &create)?;
        let backing = Backing::new(adapter, width as usize * height as usize * 4)?;
        backing.attach(adapter, resource)?;
        Ok(Self {
            resource,
            width,
            height,
            backing,
        })
    }

    pub fn pixels(&self) -> Vec<u8> {
        self.backing
            .read(self.width as usize * self.height as usize * 4)
    }

    pub fn transfer(
        &self,
        Rect {
            x,
            y,
            width,
            height,
        }: Rect,
    ) -> Transfer3d {
        let (resource, stride) = (self.resource, self.width * 4);
        let offset = u64::from(y * stride + x * 4);
        Transfer3d {
            x,
            y,
            width,
            height,
            depth: 1,
            offset,
            resource,
            stride,
            ..Transfer3d::default()
        }
    }
}

/// One side of a blit, or what a flip shows.
#[derive(Clone, Copy, Debug)]
pub enum BlitEnd {
    /// A primary, whose true pixels are the host's.
    Primary(Surface),
    /// A shadow or staging surface, whose pixels are moved by transfers.
    Paged(Surface),
    Texture(SetType),
}

impl BlitEnd {
    fn resource(&self) -> ResourceId {
        match self {
            Self::Primary(surface) | Self::Paged(surface) => surface.resource,
            Self::Texture(texture) => texture.resource,
        }
    }
}

impl Adapter {
    /// Shows something. Windows waits for neither request; the ticket is the flush's.
    pub fn flip(&self, source: &BlitEnd) -> Result<Ticket> {
        let (resource, scanout) = (source.resource(), ScanoutId(0));
        let rect = match *source {
            BlitEnd::Primary(Surface { width, height, .. })
            | BlitEnd::Paged(Surface { width, height, .. }) => {
                let rect = Rect::of_size(width, height);
                self.post(
                    ContextId(0),
                    &SetScanout {
                        rect,
                        scanout,
                        resource,
                    },
                )
                .map(|()| rect)?
            }
            BlitEnd::Texture(SetType {
                format,
                width,
                height,
                stride,
                offset,
                ..
            }) => {
                let (rect, strides, offsets) = (
                    Rect::of_size(width, height),
                    [stride, 0, 0, 0],
                    [offset, 0, 0, 0],
                );
                let set = SetScanoutBlob {
                    rect,
                    scanout,
                    resource,
                    width,
                    height,
                    format,
                    padding: 0,
                    strides,
                    offsets,
                };
                self.post(ContextId(0), &set).map(|()| rect)?
            }
        };
        self.send(
            ContextId(0),
            &ResourceFlush {
                rect,
                resource,
                padding: 0,
            },
            &[],
        )
    }
}

impl GuestDevice {
    /// A copy present: each dirty rectangle goes to the same place in the destination.
    pub fn blit(&self, source: &BlitEnd, destination: &BlitEnd, dirty: &[Rect]) -> Result<()> {
        let Some(bounds) = dirty.iter().copied().reduce(|all, rect| all.union(&rect)) else {
            return Ok(());
        };
        if !self.has_shadow.get() {
            self.create_shadow("virgl-gdi-blt")?;
        }
        let new_ends: Vec<_> = [source, destination]
            .into_iter()
            .filter(|end| !self.is_attached_to(self.shadow, end.resource()))
            .collect();
        new_ends
            .iter()
            .try_for_each(|end| self.attach_to(self.shadow, end.resource()))?;

        if let BlitEnd::Paged(surface) = source {
            self.adapter.call(
                self.shadow,
                &TransferToHost3d {
                    transfer: surface.transfer(bounds),
                },
            )?;
        }
        for end in new_ends {
            if let BlitEnd::Texture(set_type) = end {
                self.submit_virgl(&[SetType::FIRST_WORD.as_bytes(), set_type.as_bytes()].concat())?;
            }
        }
        let copy = |rect: &Rect| {
            let [x, y, width, height] =
                [rect.x, rect.y, rect.width, rect.height].map(u32::cast_signed);
            let ends = CopyRegion {
                source: source.resource(),
                destination: destination.resource(),
                ..Default::default()
            };
            let copy = CopyRegion {
                source_x: x,
                source_y: y,
                destination_x: x,
                destination_y: y,
                width,
                height,
                depth: 1,
                ..ends
            };
            [CopyRegion::FIRST_WORD.as_bytes(), copy.as_bytes()].concat()
        };
        self.submit_virgl(&dirty.iter().flat_map(copy).collect::<Vec<_>>())?;
        if let BlitEnd::Paged(surface) = destination {
            self.adapter.call(
                self.shadow,
                &TransferFromHost3d {
                    transfer: surface.transfer(bounds),
                },
            )?;
        }
        Ok(())
    }

    pub fn submit_virgl(&self, commands: &[u8]) -> Result<()> {
        let ticket = self.adapter.send(
            self.shadow,
            &Submit {
                size: size_u32(commands.len()),
                padding: 0,
            },
            commands,
        )?;
        self.adapter.wait(ticket)?.check().map(drop)
    }
}
