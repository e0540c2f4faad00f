//! Textures that several devices use, in one process or in many.
//!
//! The host exports a texture as a virtio-gpu resource. Whoever imports that resource can open it
//! as a texture.

use alloc::boxed::Box;
use core::ffi::c_void;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use despina_wire::gpu::BlobId;
use despina_wire::neptune::calls::texture2d::GetDesc;
use despina_wire::neptune::transport::{ExportBlob, ExportInfo, OpenResource};
use despina_wire::neptune::types::{MiscFlags, Texture2dDesc, Texture2dDesc1};
use despina_wire::neptune::{Guid, HResult, Handle, Interface, ObjectId};
use once_cell::race::OnceBox;
use windows::Win32::Foundation::HANDLE;
use windows_core::PCWSTR;

use super::arguments::{to_result, write};
use super::forward;
use super::objects::hand_out_as;
use super::resources::ResourceState;
use super::shared_record::{self, Record, Section};
use crate::com::{Object, Origin, Pointer};
use crate::host::{Resource, host};
use crate::system::OwnedHandle;
use crate::system::sync::Mutex;

const SHARING_FLAGS: MiscFlags = MiscFlags::SHARED
    .union(MiscFlags::SHARED_KEYEDMUTEX)
    .union(MiscFlags::SHARED_NTHANDLE);

static IS_IN_USE: AtomicBool = AtomicBool::new(false);

/// Whether this process has ever shared a texture.
pub(super) fn is_in_use() -> bool {
    IS_IN_USE.load(Ordering::Relaxed)
}

#[derive(Default)]
pub(super) struct Sharing {
    /// As the program gave them. The host has one way of sharing, and reports that.
    flags: AtomicU32,
    shared: OnceBox<Shared>,
    pub(super) holds_mutex: AtomicBool,
}

pub(super) struct Shared {
    handle: Handle,
    pub(super) record: Section<Record>,
    _resource: Resource,
    /// Only the texture that was exported has it.
    image: Option<OwnedHandle>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        if self.image.is_some() {
            self.record.withdraw();
        }
    }
}

impl Drop for Sharing {
    fn drop(&mut self) {
        if let Some(shared) = self
            .shared
            .get()
            .filter(|_| self.holds_mutex.load(Ordering::Relaxed))
        {
            shared.record.mutex.abandon();
        }
    }
}

impl Sharing {
    pub(super) fn of(texture: &Object) -> Result<&Self, HResult> {
        texture
            .state::<ResourceState>()
            .map(|state| &state.sharing)
            .ok_or(HResult::INVALID_ARG)
    }

    pub(super) fn flags(&self) -> MiscFlags {
        MiscFlags(self.flags.load(Ordering::Relaxed))
    }

    /// Exports the texture the first time.
    pub(super) fn shared(&self, texture: &Object) -> Result<&Shared, HResult> {
        // The host takes one export of a texture.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        self.shared
            .get_or_try_init(|| export(texture, self.flags()).map(Box::new))
    }
}

/// Notes the flags that a resource was created with.
pub(super) fn note_flags(resource: &Object, flags: MiscFlags) {
    if flags.intersects(SHARING_FLAGS)
        && resource.is_known_as(Interface::Texture2D)
        && let Ok(sharing) = Sharing::of(resource)
    {
        sharing
            .flags
            .store((flags & SHARING_FLAGS).0, Ordering::Relaxed);
    }
}

fn export(texture: &Object, flags: MiscFlags) -> Result<Shared, HResult> {
    let slot = host().slot(size_of::<ExportInfo>())?;
    let blob_id = BlobId(texture.id.0);
    let export = ExportBlob {
        blob_id,
        info_blob: slot.blob(),
        info_offset: slot.offset(),
    };
    host()
        .request(texture.id, &export, |reply| reply.read::<HResult>())?
        .check()?;
    // SAFETY: the slot is aligned and large enough, and the host has filled it.
    let info = unsafe { slot.as_ptr().cast::<ExportInfo>().read() };
    let (resource, image) = host().create_image(blob_id, info.allocation_size)?;

    let mut desc = texture.ask_once(&GetDesc {}).desc.0;
    desc.misc_flags = (desc.misc_flags - SHARING_FLAGS) | flags;
    let (handle, record) = Record::publish(
        &image,
        OpenResource::new(ObjectId::NULL, resource.id, &desc, info),
    )?;
    IS_IN_USE.store(true, Ordering::Relaxed);
    Ok(Shared {
        handle,
        record,
        _resource: resource,
        image: Some(image),
    })
}

/// # Safety
/// The pointers are null or valid.
unsafe fn open(
    device: &Object,
    handle: Result<Handle, HResult>,
    iid: *const Guid,
    output: *mut Option<Pointer>,
) -> HResult {
    let import = |handle| {
        let record = Record::find(handle)?;
        let resource = host().import_image(&record.image()?)?;
        let open = OpenResource {
            new_id: host().new_id(),
            resource: resource.id,
            ..record.description
        };
        host()
            .request(device.id, &open, |reply| reply.read::<HResult>())?
            .check()?;

        let texture = Object::created(open.new_id, Interface::Texture2D, Origin::of(device));
        note_flags(&texture, open.misc_flags);
        let shared = Shared {
            handle,
            record,
            _resource: resource,
            image: None,
        };
        Sharing::of(&texture)?
            .shared
            .get_or_init(|| Box::new(shared));
        IS_IN_USE.store(true, Ordering::Relaxed);
        Ok(texture)
    };
    // SAFETY: the caller promises it.
    unsafe {
        write(output, None);
        match handle.and_then(import) {
            Ok(_) if output.is_null() => HResult::FALSE,
            Ok(texture) => hand_out_as(Some(&texture), iid, output),
            Err(result) => result,
        }
    }
}

pub(super) unsafe extern "system" fn device_open_shared_resource(
    this: Pointer,
    handle: Handle,
    iid: *const Guid,
    output: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe { open(this.object(), Ok(handle), iid, output) }
}

pub(super) unsafe extern "system" fn device1_open_shared_resource1(
    this: Pointer,
    handle: HANDLE,
    iid: *const Guid,
    output: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe {
        open(
            this.object(),
            shared_record::resolve_nt_handle(handle),
            iid,
            output,
        )
    }
}

pub(super) unsafe extern "system" fn device1_open_shared_resource_by_name(
    this: Pointer,
    name: PCWSTR,
    _access: u32,
    iid: *const Guid,
    output: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe {
        open(
            this.object(),
            shared_record::resolve_name(name),
            iid,
            output,
        )
    }
}

/// A resource that is not shared has a null handle.
pub(super) unsafe extern "system" fn dxgi_resource_get_shared_handle(
    this: Pointer,
    output: *mut Handle,
) -> HResult {
    // SAFETY: Direct3D's contract.
    let texture = unsafe { this.object() };
    let handle = Sharing::of(texture).and_then(|sharing| match sharing.flags() {
        flags if flags.is_empty() => Ok(Handle(0)),
        flags if flags.contains(MiscFlags::SHARED_NTHANDLE) => Err(HResult::INVALID_ARG),
        _ => sharing.shared(texture).map(|shared| shared.handle),
    });
    // SAFETY: Direct3D's contract.
    to_result(handle.map(|handle| unsafe { write(output, handle) }))
}

pub(super) unsafe extern "system" fn dxgi_resource1_create_shared_handle(
    this: Pointer,
    _attributes: *const c_void,
    _access: u32,
    name: PCWSTR,
    output: *mut HANDLE,
) -> HResult {
    // SAFETY: Direct3D's contract.
    let texture = unsafe { this.object() };
    let create = |sharing: &Sharing| {
        if output.is_null() || !sharing.flags().contains(MiscFlags::SHARED_NTHANDLE) {
            return Err(HResult::INVALID_ARG);
        }
        let global = sharing.shared(texture)?.handle;
        // SAFETY: Direct3D's contract.
        unsafe { shared_record::create_nt_handle(global, name).map(|handle| write(output, handle)) }
    };
    to_result(Sharing::of(texture).and_then(create))
}

macro_rules! describe_with_own_flags {
    ($($name:ident($desc:ty),)*) => {$(
        pub(super) unsafe extern "system" fn $name(this: Pointer, desc: *mut $desc) {
            // SAFETY: Direct3D's contract.
            unsafe {
                forward::$name(this, desc);
                if let Some((desc, sharing)) = desc.as_mut().zip(Sharing::of(this.object()).ok()) {
                    desc.misc_flags = (desc.misc_flags - SHARING_FLAGS) | sharing.flags();
                }
            }
        }
    )*};
}

describe_with_own_flags! {
    texture2d_get_desc(Texture2dDesc),
    texture2d1_get_desc1(Texture2dDesc1),
}
