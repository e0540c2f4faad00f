//! WDDM's device objects, with their virtio-gpu contexts and the resources that they have open.

use alloc::rc::Rc;
use alloc::vec::Vec;
use core::cell::{Cell, RefCell};

use despina_wire::gpu::{
    BlobFlags, BlobId, BlobMemory, CapsetId, CommandType, ContextAttach, ContextCreate,
    ContextDestroy, ContextDetach, ContextId, Header, HeaderFlags, MapBlob, ResourceCreateBlob,
    ResourceId, ResourceUnref, Submit, UnmapBlob,
};
use zerocopy::IntoBytes;

use super::adapter::{Adapter, NO_CONTEXT};
use super::requests::RequestId;
use crate::size::size_u32;
use crate::{Error, Memory, Result};

/// The blob id that asks for new shared memory, where any other names an export.
const SHMEM_BLOB_ID: BlobId = BlobId(0);

/// A blob of host memory that is mapped in the window.
#[derive(Clone, Copy, Debug)]
pub struct Shmem {
    pub resource: ResourceId,
    pub offset: u64,
    pub memory: Memory,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Attachment {
    context: ContextId,
    resource: ResourceId,
}

/// A resource that a device made, and frees when it closes it.
#[derive(Clone, Copy)]
struct OwnedResource {
    resource: ResourceId,
    /// Where the resource is mapped in the window, if it is.
    hostmem_offset: Option<u64>,
}

/// A WDDM device. A process can have several, and Windows has its own. Each reserves two context
/// ids, which it may never use.
pub struct GuestDevice {
    pub adapter: Rc<Adapter>,
    /// The Neptune context.
    pub main: ContextId,
    /// The virgl context, which carries the kernel's blits.
    pub shadow: ContextId,
    pub(super) has_shadow: Cell<bool>,
    attachments: RefCell<Vec<Attachment>>,
    owned: RefCell<Vec<OwnedResource>>,
}

impl GuestDevice {
    /// Reserves the context ids, but sends nothing.
    pub fn new(adapter: &Rc<Adapter>) -> Self {
        Self {
            adapter: adapter.clone(),
            main: adapter.new_context(),
            shadow: adapter.new_context(),
            has_shadow: Cell::new(false),
            attachments: RefCell::default(),
            owned: RefCell::default(),
        }
    }

    /// Makes a device for the user-mode driver, and creates both of its contexts.
    pub fn for_neptune(adapter: &Rc<Adapter>, name: &str) -> Result<Self> {
        let device = Self::new(adapter);
        device.create_context(device.main, CapsetId::NEPTUNE, name)?;
        device.create_shadow("virgl-shadow-win32")?;
        Ok(device)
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

    /// Attaches a resource to the main context.
    pub fn attach(&self, resource: ResourceId) -> Result<()> {
        self.attach_to(self.main, resource)
    }

    pub(super) fn attach_to(&self, context: ContextId, resource: ResourceId) -> Result<()> {
        let attachment = Attachment { context, resource };
        self.attachments.borrow_mut().push(attachment);

        let attach = ContextAttach {
            resource,
            padding: 0,
        };
        self.adapter.post(context, &attach)
    }

    pub(super) fn is_attached_to(&self, context: ContextId, resource: ResourceId) -> bool {
        let attachment = Attachment { context, resource };
        self.attachments.borrow().contains(&attachment)
    }

    /// Has the resource freed when this device closes it.
    pub fn own(&self, resource: ResourceId) {
        self.owned.borrow_mut().push(OwnedResource {
            resource,
            hostmem_offset: None,
        });
    }

    /// Claims an export of this device's Neptune context, or with id zero makes shared memory.
    pub fn create_blob(&self, resource: ResourceId, blob_id: BlobId, size: u64) -> Result<()> {
        let flags = match blob_id {
            SHMEM_BLOB_ID => BlobFlags::MAPPABLE,
            _ => BlobFlags::SHAREABLE,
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
        self.adapter.call(self.main, &create)?;
        Ok(())
    }

    /// Makes a blob of shared memory, and maps it in the hostmem window.
    pub fn shmem(&self, size: usize) -> Result<Shmem> {
        let adapter = &self.adapter;
        let size = (size as u64).next_multiple_of(adapter.blob_alignment);
        let resource = adapter.new_resource();
        self.create_blob(resource, SHMEM_BLOB_ID, size)?;
        self.attach(resource)?;

        let window = adapter.registers.borrow().hostmem.clone();
        let window_size = window.end - window.start;
        let Some(offset) = adapter.hostmem.borrow().find_room(size, window_size) else {
            return Err(Error::NoRoom("a blob"));
        };
        let map = MapBlob {
            resource,
            padding: 0,
            offset,
        };
        adapter.call(self.main, &map)?;
        adapter.hostmem.borrow_mut().reserve(offset, size);
        self.owned.borrow_mut().push(OwnedResource {
            resource,
            hostmem_offset: Some(offset),
        });

        let no_window = Error::Device("has no window where its BAR is");
        let size = usize::try_from(size).map_err(|_| no_window)?;
        let memory = adapter.platform().memory(window.start + offset, size);
        Ok(Shmem {
            resource,
            offset,
            memory: memory.ok_or(no_window)?,
        })
    }

    /// Closes this device's last handle to a resource. Nothing is awaited, and the resource's place
    /// in the window is free at once.
    pub fn close(&self, resource: ResourceId) -> Result<()> {
        let owned = self.take_owned(resource);
        if let Some(offset) = owned.and_then(|owned| owned.hostmem_offset) {
            let unmap = UnmapBlob {
                resource,
                padding: 0,
            };
            self.adapter.post(self.main, &unmap)?;
            self.adapter.hostmem.borrow_mut().free(offset);
        }

        let detach = ContextDetach {
            resource,
            padding: 0,
        };
        let mut attachments = self.attachments.borrow_mut();
        for attachment in attachments.extract_if(.., |attachment| attachment.resource == resource) {
            self.adapter.post(attachment.context, &detach)?;
        }

        if owned.is_some() {
            let unref = ResourceUnref {
                resource,
                padding: 0,
            };
            self.adapter.post(NO_CONTEXT, &unref)?;
        }
        Ok(())
    }

    fn take_owned(&self, resource: ResourceId) -> Option<OwnedResource> {
        let mut owned = self.owned.borrow_mut();
        let index = owned.iter().position(|owned| owned.resource == resource)?;
        Some(owned.remove(index))
    }

    /// Closes everything, and destroys both contexts whether or not they were ever created.
    pub fn destroy(&self) -> Result<()> {
        let mut resources = Vec::new();
        resources.extend(self.owned.borrow().iter().map(|owned| owned.resource));
        resources.extend(self.attachments.borrow().iter().map(|open| open.resource));
        for resource in resources {
            self.close(resource)?;
        }

        self.adapter.post(self.shadow, &ContextDestroy {})?;
        self.adapter.post(self.main, &ContextDestroy {})
    }

    /// Submits Neptune commands to the main context, with a fence on that timeline.
    pub fn submit(&self, timeline: u8, commands: &[u8]) -> Result<RequestId> {
        let header = self.adapter.header(CommandType::SUBMIT_3D, self.main);
        let header = Header {
            flags: header.flags | HeaderFlags::TIMELINE,
            timeline,
            ..header
        };
        let submit = Submit {
            size: size_u32(commands.len()),
            padding: 0,
        };
        self.adapter.send_raw(header, submit.as_bytes(), commands)
    }
}
