//! Guest devices, their contexts, and blobs.

use alloc::rc::Rc;
use alloc::vec::Vec;
use core::cell::{Cell, RefCell};

use despina_wire::gpu::{
    BlobFlags, BlobId, BlobMemory, CapsetId, CommandType, ContextAttach, ContextCreate,
    ContextDestroy, ContextDetach, ContextId, Header, HeaderFlags, MapBlob, ResourceCreateBlob,
    ResourceId, ResourceUnref, Submit, UnmapBlob,
};
use zerocopy::IntoBytes;

use super::{Adapter, Ticket};
use crate::{Error, Memory, Result, size_u32};

/// A blob of host memory that is mapped in the window.
#[derive(Clone, Copy, Debug)]
pub struct Shmem {
    pub resource: ResourceId,
    pub offset: u64,
    pub memory: Memory,
}

/// One of Windows's device objects. It has two context ids, which it may never use.
pub struct GuestDevice {
    pub adapter: Rc<Adapter>,
    pub main: ContextId,
    pub shadow: ContextId,
    pub(super) has_shadow: Cell<bool>,
    attachments: RefCell<Vec<(ContextId, ResourceId)>>,
    /// The resources that it made, with the place in the window of those that have one.
    owned: RefCell<Vec<(ResourceId, Option<u64>)>>,
}

impl GuestDevice {
    /// Sends nothing.
    pub fn new(adapter: &Rc<Adapter>) -> Self {
        let (main, shadow) = (adapter.new_context(), adapter.new_context());
        let (has_shadow, attachments, owned) = Default::default();
        Self {
            adapter: adapter.clone(),
            main,
            shadow,
            has_shadow,
            attachments,
            owned,
        }
    }

    pub fn for_neptune(adapter: &Rc<Adapter>, name: &str) -> Result<Self> {
        let device = Self::new(adapter);
        device.create_context(device.main, CapsetId::NEPTUNE, name)?;
        device.create_shadow("virgl-shadow-win32").map(|()| device)
    }

    pub(super) fn create_shadow(&self, name: &str) -> Result<()> {
        self.has_shadow.set(true);
        self.create_context(self.shadow, CapsetId::VIRGL2, name)
    }

    fn create_context(&self, id: ContextId, capset: CapsetId, name: &str) -> Result<()> {
        let mut create = ContextCreate {
            name_length: size_u32(name.len()),
            init: capset.0,
            name: [0; _],
        };
        create.name[..name.len()].copy_from_slice(name.as_bytes());
        self.adapter.post(id, &create)
    }

    pub fn attach(&self, resource: ResourceId) -> Result<()> {
        self.attach_to(self.main, resource)
    }

    pub(super) fn attach_to(&self, context: ContextId, resource: ResourceId) -> Result<()> {
        self.attachments.borrow_mut().push((context, resource));
        self.adapter.post(
            context,
            &ContextAttach {
                resource,
                padding: 0,
            },
        )
    }

    pub(super) fn is_attached_to(&self, context: ContextId, resource: ResourceId) -> bool {
        self.attachments.borrow().contains(&(context, resource))
    }

    /// Has the resource freed when this device closes it.
    pub fn own(&self, resource: ResourceId) {
        self.owned.borrow_mut().push((resource, None));
    }

    /// Claims an export of this device's Neptune context, or with id zero makes memory.
    pub fn create_blob(&self, resource: ResourceId, blob_id: BlobId, size: u64) -> Result<()> {
        let flags = if blob_id == BlobId(0) {
            BlobFlags::MAPPABLE
        } else {
            BlobFlags::SHAREABLE
        };
        let size = size.next_multiple_of(self.adapter.blob_alignment);
        let create = ResourceCreateBlob {
            resource,
            memory: BlobMemory::HOST,
            flags,
            entries: 0,
            blob_id,
            size,
        };
        self.adapter.call(self.main, &create).map(drop)
    }

    pub fn shmem(&self, size: usize) -> Result<Shmem> {
        let (adapter, size) = (
            &self.adapter,
            (size as u64).next_multiple_of(self.adapter.blob_alignment),
        );
        let (resource, hostmem) = (
            adapter.new_resource(),
            adapter.registers.borrow().hostmem.clone(),
        );
        self.create_blob(resource, BlobId(0), size)?;
        self.attach(resource)?;
        let offset = self
            .find_room(size, hostmem.end - hostmem.start)
            .ok_or(Error::NoRoom("a blob"))?;
        adapter.call(
            self.main,
            &MapBlob {
                resource,
                padding: 0,
                offset,
            },
        )?;
        adapter.window.borrow_mut().insert(offset, size);
        self.owned.borrow_mut().push((resource, Some(offset)));
        let memory = usize::try_from(size)
            .ok()
            .and_then(|size| adapter.platform().memory(hostmem.start + offset, size));
        Ok(Shmem {
            resource,
            offset,
            memory: memory.ok_or(Error::Device("has no window where its BAR is"))?,
        })
    }

    /// The first gap from the middle of the window on, or else from its start.
    fn find_room(&self, size: u64, window_size: u64) -> Option<u64> {
        let taken = self.adapter.window.borrow();
        [window_size / 2, 0].into_iter().find_map(|mut offset| {
            for (&start, &length) in taken.iter() {
                if start >= offset + size {
                    break;
                }
                offset = offset.max(start + length);
            }
            (offset + size <= window_size).then_some(offset)
        })
    }

    /// The last close of a resource by this device. Nothing is awaited, and its place in the window
    /// is free at once.
    pub fn close(&self, resource: ResourceId) -> Result<()> {
        let adapter = &self.adapter;
        let owned = self
            .owned
            .borrow_mut()
            .extract_if(.., |(id, _)| *id == resource)
            .next();
        if let Some((_, Some(offset))) = owned {
            adapter.post(
                self.main,
                &UnmapBlob {
                    resource,
                    padding: 0,
                },
            )?;
            adapter.window.borrow_mut().remove(&offset);
        }
        for (context, _) in self
            .attachments
            .borrow_mut()
            .extract_if(.., |(_, id)| *id == resource)
        {
            adapter.post(
                context,
                &ContextDetach {
                    resource,
                    padding: 0,
                },
            )?;
        }
        owned.map_or(Ok(()), |_| {
            adapter.post(
                ContextId(0),
                &ResourceUnref {
                    resource,
                    padding: 0,
                },
            )
        })
    }

    /// Closes everything, and destroys both contexts whether or not they were ever created.
    pub fn destroy(&self) -> Result<()> {
        let mut resources: Vec<_> = self
            .owned
            .borrow()
            .iter()
            .map(|&(resource, _)| resource)
            .collect();
        resources.extend(
            self.attachments
                .borrow()
                .iter()
                .map(|&(_, resource)| resource),
        );
        resources
            .into_iter()
            .try_for_each(|resource| self.close(resource))?;
        self.adapter.post(self.shadow, &ContextDestroy {})?;
        self.adapter.post(self.main, &ContextDestroy {})
    }

    /// Submits Neptune commands to the main context, with a fence on that timeline.
    pub fn submit(&self, timeline: u8, commands: &[u8]) -> Result<Ticket> {
        let header = self.adapter.header(CommandType::SUBMIT_3D, self.main);
        let header = Header {
            flags: header.flags | HeaderFlags::TIMELINE,
            timeline,
            ..header
        };
        self.adapter.send_raw(
            header,
            Submit {
                size: size_u32(commands.len()),
                padding: 0,
            }
            .as_bytes(),
            commands,
        )
    }
}
