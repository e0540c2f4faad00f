//! Creating buffers and textures, whose memory is charged for.
//!
//! DXVK cannot share a resource on Linux, so it never sees the flags that ask for that. A 2D
//! texture that has them is made round an image of the host's own. Any other resource is made as an
//! ordinary one, and fails when it is exported.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::ptr;
use std::sync::Arc;

use despina_com::{Com, Raw, Ref};
use despina_renderer::Charge;
use despina_ring::{CallError, Naming, require};
use despina_wire::neptune::calls::{buffer, device, device3};
use despina_wire::neptune::interfaces::{Device, Device5, Resource, Texture2D};
use despina_wire::neptune::types::{CpuAccess, Texture2dDesc, Texture2dDesc1, Usage};
use despina_wire::neptune::{HResult, Id, InterfaceType, ObjectId};

use super::arguments::present;
use super::checks::resource_is_sound;
use super::handler::{Forward, Handle};
use super::returned::only_validated;
use crate::dxvk::external_buffer::{EXTERNAL_FLAG, may_become_external};
use crate::dxvk::memory_tracker::RESOURCE_MEMORY;
use crate::dxvk::resource_desc::ResourceDesc;
use crate::dxvk::tiles::TilePool;
use crate::dxvk::{self, Pool};
use crate::executor::Executor;
use crate::objects::{Object, Role};

/// A resource of this size or more may take long to allocate, so it is created as a job.
const MIN_JOB_SIZE: u64 = 256 << 10;

/// One of DXVK's methods that create a resource: it takes a description, and the place for the
/// resource.
type CreateResource<Desc> = unsafe fn(Ref<'_, Device5>, &Desc, *mut Raw) -> HResult;

/// All that is needed to create a resource without the execution lock.
#[derive(Clone)]
struct Creation<Desc> {
    device: Arc<dxvk::Device>,
    desc: Desc,
    general: ResourceDesc,
    create: CreateResource<Desc>,
}

impl<Desc> Creation<Desc> {
    /// # Safety
    /// The description is sound, and the method makes a resource whose interface is `I`.
    unsafe fn run<I: InterfaceType>(&self, charge: Charge) -> Result<Object, CallError> {
        let device = &self.device;
        // SAFETY: the caller promises it.
        let com = unsafe {
            Com::<I>::receive(|output| (self.create)(device.d3d11(), &self.desc, output))
        }?;
        let resource = com.get().query::<Resource>()?;

        let mut object = Object::new(com, Some(device.clone()));
        let memory = device.memory.track_resource(charge);
        if self.general.is_tile_pool() {
            let size = self.general.extent.width.into();
            object.role = Role::TilePool(Arc::new(TilePool::new(size, memory)));
        } else {
            RESOURCE_MEMORY.set(resource.get(), memory.into());
        }
        Ok(object)
    }
}

/// Charges for the resource that `desc` describes, and creates it under `id`.
///
/// # Safety
/// `create` makes a resource whose interface is `I`.
unsafe fn create_unshared<Desc, I: InterfaceType + 'static>(
    executor: &mut Executor,
    target: ObjectId,
    desc: Desc,
    id: Id<I>,
    create: CreateResource<Desc>,
) -> Result<HResult, CallError>
where
    Desc: Clone + Send + 'static,
    for<'a> ResourceDesc: From<&'a Desc>,
{
    executor.objects.target::<Device>(target)?;
    let general = ResourceDesc::from(&desc);
    require(resource_is_sound(&general), "the description is sound")?;
    let size = general.memory_size();

    let creation = Creation {
        device: executor.objects.device_of(target)?,
        desc,
        general,
        create,
    };
    creation.device.return_memory();

    let mut created = None;
    if size >= MIN_JOB_SIZE {
        let creation = creation.clone();
        let reserver = executor.reserver.clone();
        created = executor.run_unlocked(move || {
            let charge = reserver.try_reserve(Pool::Device, size).ok()?;
            // SAFETY: the description was checked, and the caller vouches for the method.
            Some(unsafe { creation.run::<I>(charge) })
        })?;
    }
    let object = match created {
        Some(created) => created?,
        // Only under the lock can we wait for the GPU to free some memory.
        // SAFETY: the description was checked, and the caller vouches for the method.
        None => unsafe { creation.run::<I>(executor.reserve_on_gpu(size)?) }?,
    };

    executor
        .objects
        .insert(id.erase(), object, Naming::AsOffered);
    Ok(only_validated(HResult::OK, id))
}

/// Creates the resource of `$desc` without its flags of sharing, by DXVK's `$method`.
macro_rules! create_by {
    ($method:ident, $executor:ident, $target:ident, $desc:ident, $id:expr) => {{
        $desc.misc_flags -= ResourceDesc::SHARING_FLAGS;
        // SAFETY: the method is the call's own, so it makes what the call's id is for. Initial data
        // is optional.
        unsafe {
            create_unshared($executor, $target, $desc, $id, |device, desc, output| {
                device.$method(desc, ptr::null(), output)
            })
        }
    }};
}

fn create_shared(
    executor: &mut Executor,
    target: ObjectId,
    desc: &Texture2dDesc,
    id: Id<Texture2D>,
) -> Result<HResult, CallError> {
    executor.objects.target::<Device>(target)?;
    let device = executor.objects.device_of(target)?;
    device.return_memory();

    let texture = device.create_shared(desc, |bytes| executor.reserve_on_gpu(bytes))?;
    let object = Object::new(texture, Some(device));
    executor
        .objects
        .insert(id.erase(), object, Naming::AsOffered);
    Ok(only_validated(HResult::OK, id))
}

/// A texture that the CPU can map cannot be shared, whatever its flags say.
fn is_to_be_shared(desc: &Texture2dDesc) -> bool {
    desc.misc_flags.intersects(ResourceDesc::SHARING_FLAGS)
        && desc.usage <= Usage::IMMUTABLE
        && desc.cpu_access_flags == CpuAccess::empty()
}

impl Handle<'_> for device::CreateBuffer {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let mut desc = present(self.desc, "desc")?;
        if may_become_external(&ResourceDesc::from(&desc)) && executor.allows_external_buffers() {
            desc.bind_flags |= EXTERNAL_FLAG;
        }
        create_by!(create_buffer, executor, target, desc, self.buffer)
    }
}

/// The guest sees the buffer that it asked for, and a tile pool at its present size.
impl Handle<'_> for buffer::GetDesc {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Self::Reply, CallError> {
        let mut reply = self.forward(executor, target)?;
        let desc = &mut reply.desc.0;
        if may_become_external(&ResourceDesc::from(&*desc)) {
            desc.bind_flags -= EXTERNAL_FLAG;
        }
        if let Role::TilePool(pool) = &executor.objects.get(target)?.role {
            desc.byte_width = pool.size().try_into().unwrap_or(u32::MAX);
        }
        Ok(reply)
    }
}

impl Handle<'_> for device::CreateTexture1D {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let mut desc = present(self.desc, "desc")?;
        create_by!(create_texture1d, executor, target, desc, self.texture)
    }
}

impl Handle<'_> for device::CreateTexture2D {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let mut desc = present(self.desc, "desc")?;
        if is_to_be_shared(&desc) {
            return create_shared(executor, target, &desc, self.texture);
        }
        create_by!(create_texture2d, executor, target, desc, self.texture)
    }
}

impl Handle<'_> for device3::CreateTexture2D1 {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let mut desc = present(self.desc, "desc")?;
        let older_desc = without_layout(&desc);
        if is_to_be_shared(&older_desc) {
            return create_shared(executor, target, &older_desc, self.texture.upcast());
        }
        create_by!(create_texture2d1, executor, target, desc, self.texture)
    }
}

impl Handle<'_> for device::CreateTexture3D {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let mut desc = present(self.desc, "desc")?;
        create_by!(create_texture3d, executor, target, desc, self.texture)
    }
}

impl Handle<'_> for device3::CreateTexture3D1 {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let mut desc = present(self.desc, "desc")?;
        create_by!(create_texture3d1, executor, target, desc, self.texture)
    }
}

fn without_layout(desc: &Texture2dDesc1) -> Texture2dDesc {
    Texture2dDesc {
        width: desc.width,
        height: desc.height,
        mip_levels: desc.mip_levels,
        array_size: desc.array_size,
        format: desc.format,
        sample_desc: desc.sample_desc,
        usage: desc.usage,
        bind_flags: desc.bind_flags,
        cpu_access_flags: desc.cpu_access_flags,
        misc_flags: desc.misc_flags,
    }
}
