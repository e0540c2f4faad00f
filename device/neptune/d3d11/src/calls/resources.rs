//! Creating buffers and textures, whose memory is charged for.

#![expect(unsafe_code, reason = "calls DXVK")]

use despina_wire::neptune::calls::{device, device3};
use despina_wire::neptune::interfaces::{Device, Resource, Texture2D};
use despina_wire::neptune::types::{CpuAccess, Texture2dDesc, Texture2dDesc1, Usage};
use despina_wire::neptune::{HResult, Id, ObjectId};

use super::arguments::{only_validated, present};
use super::checks::resource_is_sound;
use super::{Forward, Handle};
use crate::dxvk::resource_desc::ResourceDesc;
use crate::dxvk::{keep_alive, private_data};
use crate::fault::{Fault, require};
use crate::session::{Naming, Object, Session};

fn create<'a>(
    call: &impl Forward<'a, Reply = HResult>,
    session: &mut Session,
    target: ObjectId,
    shape: ResourceDesc,
    id: ObjectId,
) -> Result<HResult, Fault> {
    session.objects.target::<Device>(target)?;
    require(resource_is_sound(&shape), "the description is sound")?;
    let device = session.objects.device_of(target)?;
    device.return_memory();
    let (charge, is_new_id) = (
        session.reserve_on_gpu(shape.memory_size())?,
        session.objects.get(id).is_err(),
    );
    let result = call.forward(session, target)?;
    if !result.is_failure() {
        let hold = keep_alive(device.memory.track_resource(charge));
        if is_new_id && let Ok(resource) = session.objects.target::<Resource>(id) {
            // SAFETY: the data is an object. The resource keeps it, even when only a view or a
            // binding keeps that.
            unsafe {
                resource
                    .set_private_data_interface(&private_data::RESOURCE_MEMORY, hold.get().as_raw())
            };
        }
    }
    Ok(result)
}

/// Only 2D textures can be exported. Any other resource that is to be shared is made as an ordinary
/// one.
macro_rules! never_shared {
    ($($call:ty => $id:ident,)*) => {$(
        impl Handle<'_> for $call {
            fn handle(&self, session: &mut Session, target: ObjectId) -> Result<HResult, Fault> {
                let mut desc = present(self.desc, "desc")?;
                desc.misc_flags -= ResourceDesc::SHARING_FLAGS;
                create(&Self { desc: Some(desc), ..*self }, session, target, ResourceDesc::from(&desc), self.$id.erase())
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

/// Textures that the CPU can map cannot be shared. They are made as ordinary ones, and fail when
/// they are exported.
fn is_to_be_shared(desc: &Texture2dDesc) -> bool {
    desc.misc_flags.intersects(ResourceDesc::SHARING_FLAGS)
        && desc.usage <= Usage::IMMUTABLE
        && desc.cpu_access_flags == CpuAccess::empty()
}

fn create_shared(
    session: &mut Session,
    target: ObjectId,
    desc: &Texture2dDesc,
    id: Id<Texture2D>,
) -> Result<HResult, Fault> {
    session.objects.target::<Device>(target)?;
    let device = session.objects.device_of(target)?;
    device.return_memory();
    let texture = device.create_shared(desc, |bytes| session.reserve_on_gpu(bytes))?;
    session.objects.file(
        id.erase(),
        Object::new(texture, Some(device)),
        Naming::AsOffered,
    );
    Ok(only_validated(HResult::OK, id))
}

impl Handle<'_> for device::CreateTexture2D {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<HResult, Fault> {
        let mut desc = present(self.desc, "desc")?;
        if is_to_be_shared(&desc) {
            return create_shared(session, target, &desc, self.texture);
        }
        desc.misc_flags -= ResourceDesc::SHARING_FLAGS;
        create(
            &Self {
                desc: Some(desc),
                ..*self
            },
            session,
            target,
            ResourceDesc::from(&desc),
            self.texture.erase(),
        )
    }
}

impl Handle<'_> for device3::CreateTexture2D1 {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<HResult, Fault> {
        let mut desc = present(self.desc, "desc")?;
        let Texture2dDesc1 {
            width,
            height,
            mip_levels,
            array_size,
            format,
            sample_desc,
            ..
        } = desc;
        let Texture2dDesc1 {
            usage,
            bind_flags,
            cpu_access_flags,
            misc_flags,
            ..
        } = desc;
        let plain = Texture2dDesc {
            width,
            height,
            mip_levels,
            array_size,
            format,
            sample_desc,
            usage,
            bind_flags,
            cpu_access_flags,
            misc_flags,
        };
        if is_to_be_shared(&plain) {
            return create_shared(session, target, &plain, self.texture.upcast());
        }
        desc.misc_flags -= ResourceDesc::SHARING_FLAGS;
        create(
            &Self {
                desc: Some(desc),
                ..*self
            },
            session,
            target,
            ResourceDesc::from(&desc),
            self.texture.erase(),
        )
    }
}
