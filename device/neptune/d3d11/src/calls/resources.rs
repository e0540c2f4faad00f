//! Creating buffers and textures, whose memory is charged for.
//!
//! DXVK cannot share a resource on Linux, so it never sees the flags that ask for that. A 2D
//! texture that has them is made round an image of the host's own. Any other resource is made as an
//! ordinary one, and fails when it is exported.

#![expect(unsafe_code, reason = "calls DXVK")]

use despina_ring::Naming;
use despina_wire::neptune::calls::{device, device3};
use despina_wire::neptune::interfaces::{Device, Resource, Texture2D};
use despina_wire::neptune::types::{CpuAccess, Texture2dDesc, Texture2dDesc1, Usage};
use despina_wire::neptune::{HResult, Id, ObjectId};

use super::arguments::present;
use super::checks::resource_is_sound;
use super::handler::{Forward, Handle};
use super::returned::only_validated;
use crate::dxvk::resource_desc::ResourceDesc;
use crate::dxvk::{keep_alive, private_data};
use crate::error::{CallError, require};
use crate::executor::Executor;
use crate::objects::Object;

/// Charges for the resource that `desc` describes, and has `call` create it under `id`.
fn create_unshared<'a>(
    call: &impl Forward<'a, Reply = HResult>,
    executor: &mut Executor,
    target: ObjectId,
    desc: &ResourceDesc,
    id: ObjectId,
) -> Result<HResult, CallError> {
    executor.objects.target::<Device>(target)?;
    require(resource_is_sound(desc), "the description is sound")?;

    let device = executor.objects.device_of(target)?;
    device.return_memory();
    let charge = executor.reserve_on_gpu(desc.memory_size())?;

    let is_new_id = !executor.objects.contains(id);
    let result = call.forward(executor, target)?;
    if result.is_failure() {
        return Ok(result);
    }

    // The resource itself keeps the charge, as a view or a binding can keep it beyond its id.
    let memory = keep_alive(device.memory.track_resource(charge));
    if is_new_id && let Ok(resource) = executor.objects.target::<Resource>(id) {
        let key = private_data::RESOURCE_MEMORY;
        // SAFETY: the data is a live COM object, to which the method adds a reference.
        unsafe { resource.set_private_data_interface(&key, memory.get().as_raw()) };
    }
    Ok(result)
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

/// `$id` is the parameter that has the new resource's id.
macro_rules! never_shared {
    ($($call:ty => $id:ident,)*) => {$(
        impl Handle<'_> for $call {
            fn handle(
                &self,
                executor: &mut Executor,
                target: ObjectId,
            ) -> Result<HResult, CallError> {
                let mut desc = present(self.desc, "desc")?;
                desc.misc_flags -= ResourceDesc::SHARING_FLAGS;
                let call = Self { desc: Some(desc), ..*self };
                let desc = ResourceDesc::from(&desc);
                create_unshared(&call, executor, target, &desc, self.$id.erase())
            }
        }
    )*};
}

never_shared! {
    device::CreateBuffer => buffer,
    device::CreateTexture1D => texture,
    device::CreateTexture3D => texture,
    device3::CreateTexture3D1 => texture,
}

impl Handle<'_> for device::CreateTexture2D {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let mut desc = present(self.desc, "desc")?;
        if is_to_be_shared(&desc) {
            return create_shared(executor, target, &desc, self.texture);
        }

        desc.misc_flags -= ResourceDesc::SHARING_FLAGS;
        let call = Self {
            desc: Some(desc),
            ..*self
        };
        let desc = ResourceDesc::from(&desc);
        create_unshared(&call, executor, target, &desc, self.texture.erase())
    }
}

impl Handle<'_> for device3::CreateTexture2D1 {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let mut desc = present(self.desc, "desc")?;
        let older_desc = without_layout(&desc);
        if is_to_be_shared(&older_desc) {
            return create_shared(executor, target, &older_desc, self.texture.upcast());
        }

        desc.misc_flags -= ResourceDesc::SHARING_FLAGS;
        let call = Self {
            desc: Some(desc),
            ..*self
        };
        let desc = ResourceDesc::from(&desc);
        create_unshared(&call, executor, target, &desc, self.texture.erase())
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
