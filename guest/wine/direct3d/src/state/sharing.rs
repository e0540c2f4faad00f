//! Textures that several devices use, in one process or in many.
//!
//! The host exports a texture as a virtio-gpu resource. Whoever imports that resource can open it
//! as a texture. A shared record tells the importer where the resource is.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use despina_wire::gpu::BlobId;
use despina_wire::neptune::calls::texture2d::GetDesc;
use despina_wire::neptune::transport::{ExportBlob, ExportInfo, OpenResource};
use despina_wire::neptune::types::MiscFlags;
use despina_wire::neptune::{HResult, Handle, Interface, ObjectId};
use once_cell::race::OnceBox;

use super::keyed_mutex::KeyedMutex;
use super::shared_record::{Record, Section};
use crate::com::{Object, Origin};
use crate::host::{Resource, host};
use crate::system::OwnedHandle;
use crate::system::sync::Mutex;

pub(crate) const SHARING_FLAGS: MiscFlags = MiscFlags::SHARED
    .union(MiscFlags::SHARED_KEYEDMUTEX)
    .union(MiscFlags::SHARED_NTHANDLE);

static HAS_SHARED: AtomicBool = AtomicBool::new(false);

/// Whether this process has ever exported or imported a texture.
pub(crate) fn has_shared_a_texture() -> bool {
    HAS_SHARED.load(Ordering::Relaxed)
}

/// How one texture is shared, if it is.
#[derive(Default)]
pub(crate) struct SharingState {
    /// The flags as the program gave them. The host has one way of sharing, and reports that.
    flags: AtomicU32,
    resource: OnceBox<SharedResource>,
    /// Whether the keyed mutex was acquired through this texture.
    pub(crate) holds_mutex: AtomicBool,
}

impl SharingState {
    pub(crate) fn flags(&self) -> MiscFlags {
        MiscFlags(self.flags.load(Ordering::Relaxed))
    }

    pub(crate) fn set_flags(&self, flags: MiscFlags) {
        self.flags
            .store((flags & SHARING_FLAGS).0, Ordering::Relaxed);
    }

    /// Replaces the sharing flags that the host has reported with the program's own.
    pub(crate) fn with_own_flags(&self, reported: MiscFlags) -> MiscFlags {
        (reported - SHARING_FLAGS) | self.flags()
    }

    /// Returns the texture's resource, and exports the texture if it has none yet.
    pub(crate) fn resource(&self, texture: &Object) -> Result<&SharedResource, HResult> {
        // The host takes one export of a texture.
        static EXPORTING: Mutex<()> = Mutex::new(());
        let _guard = EXPORTING.lock();
        self.resource
            .get_or_try_init(|| self.export(texture).map(Box::new))
    }

    /// Gives an imported texture its resource.
    pub(crate) fn set_resource(&self, resource: SharedResource) {
        self.resource.get_or_init(|| Box::new(resource));
        HAS_SHARED.store(true, Ordering::Relaxed);
    }

    fn export(&self, texture: &Object) -> Result<SharedResource, HResult> {
        let slot = host().slot(size_of::<ExportInfo>())?;
        let blob_id = BlobId(texture.id.0);
        let export = ExportBlob {
            blob_id,
            info_blob: slot.blob(),
            info_offset: slot.offset(),
        };
        let result: HResult = host().request(texture.id, &export, |reply| reply.read())?;
        result.check()?;
        // SAFETY: the slot is aligned and large enough, and the host has filled it.
        let info = unsafe { slot.as_ptr().cast::<ExportInfo>().read() };
        let (resource, image) = host().create_image(blob_id, info.allocation_size)?;

        let mut desc = texture.ask_once(&GetDesc {}).desc.0;
        desc.misc_flags = self.with_own_flags(desc.misc_flags);
        let description = OpenResource::new(ObjectId::NULL, resource.id, &desc, info);
        let (handle, record) = Record::publish(&image, description)?;

        HAS_SHARED.store(true, Ordering::Relaxed);
        Ok(SharedResource {
            handle,
            record,
            _resource: resource,
            exported_image: Some(image),
        })
    }
}

impl Drop for SharingState {
    fn drop(&mut self) {
        if let Some(resource) = self.resource.get()
            && self.holds_mutex.load(Ordering::Relaxed)
        {
            resource.mutex().abandon();
        }
    }
}

/// The virtio-gpu resource behind a shared texture, and the record by which others find it.
pub(crate) struct SharedResource {
    /// The texture's global handle.
    pub(crate) handle: Handle,
    record: Section<Record>,
    _resource: Resource,
    /// Importers copy this handle. Only the texture that was exported has it.
    exported_image: Option<OwnedHandle>,
}

impl SharedResource {
    /// Imports the resource that a global handle names, and opens it as a texture of `device`.
    pub(crate) fn import(device: &Object, handle: Handle) -> Result<(Arc<Object>, Self), HResult> {
        let record = Record::find(handle)?;
        let resource = host().import_image(&record.image()?)?;
        let open = OpenResource {
            new_id: host().new_id(),
            resource: resource.id,
            ..record.description
        };
        let result: HResult = host().request(device.id, &open, |reply| reply.read())?;
        result.check()?;

        let texture = Object::created(open.new_id, Interface::Texture2D, Origin::of(device));
        let shared = Self {
            handle,
            record,
            _resource: resource,
            exported_image: None,
        };
        Ok((texture, shared))
    }

    /// The flags that the texture was created with.
    pub(crate) fn misc_flags(&self) -> MiscFlags {
        self.record.description.misc_flags
    }

    pub(crate) fn mutex(&self) -> &KeyedMutex {
        &self.record.mutex
    }
}

impl Drop for SharedResource {
    fn drop(&mut self) {
        if self.exported_image.is_some() {
            self.record.withdraw();
        }
    }
}
