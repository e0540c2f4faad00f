//! Shared textures, and waiting for a frame.

use core::sync::atomic::Ordering;

use despina_wire::gpu::{BlobId, PixelFormat, ResourceId, Timeline};
use despina_wire::neptune::calls::{device_context, device_context4, device5, fence};
use despina_wire::neptune::interfaces::{Fence, Texture2D};
use despina_wire::neptune::transport::{
    ArmFence, ArmFlags, EventRegister, ExportBlob, ExportInfo, OpenResource, RegisterFence,
};
use despina_wire::neptune::types::{BindFlags, MiscFlags, Texture2dDesc};
use despina_wire::neptune::{EventToken, Id, Interface, ObjectId};
use despina_wire::virgl::SetType;
use zerocopy::IntoBytes;

use super::Device;
use crate::kernel::{BlitEnd, Shmem, Ticket};
use crate::{Error, Result};

/// A handle's value, which is the same for every frame.
const TOKEN: EventToken = EventToken(0x2c8);
const FEEDBACK_POOL_SIZE: usize = 16 << 10;

/// A texture that is also a resource, as any process or the kernel knows it.
#[derive(Clone, Copy, Debug)]
pub struct SharedTexture {
    /// Its id in the process that made it.
    pub id: Id<Texture2D>,
    pub resource: ResourceId,
    pub desc: Texture2dDesc,
    pub info: ExportInfo,
}

impl SharedTexture {
    pub fn for_kernel(&self) -> BlitEnd {
        const BIND: u32 = 0x0010_0002;
        let plane = self.info.planes[0];
        BlitEnd::Texture(SetType {
            resource: self.resource,
            // Whatever Triton cannot name, it calls this.
            format: self
                .desc
                .format
                .pixel_format()
                .unwrap_or(PixelFormat::B8G8R8A8),
            bind: BIND,
            width: self.desc.width,
            height: self.desc.height,
            usage: 0,
            modifier: zerocopy::transmute!(self.info.modifier),
            stride: plane.pitch.try_into().unwrap_or(0),
            offset: plane.offset.try_into().unwrap_or(0),
        })
    }
}

/// The fence that counts a device's frames.
#[derive(Clone, Copy)]
pub(super) struct Presenter {
    fence: Id<Fence>,
    feedback: Shmem,
    frames: u64,
}

impl Device {
    /// Creates a texture and makes it a resource of the process's runtime device.
    pub fn shared_texture(&mut self, desc: &Texture2dDesc) -> Result<SharedTexture> {
        let (bind_flags, misc_flags) = (
            desc.bind_flags | BindFlags::SHADER_RESOURCE,
            desc.misc_flags | MiscFlags::SHARED,
        );
        let desc = Texture2dDesc {
            bind_flags,
            misc_flags,
            ..*desc
        };
        let id = self.texture(&desc)?;
        let (slot, place) = self.slot(size_of::<ExportInfo>())?;
        let blob_id = BlobId(id.erase().0);
        let result = self.ring.request(
            id.erase(),
            &ExportBlob {
                blob_id,
                info_blob: place.blob,
                info_offset: place.blob_offset,
            },
        )?;
        result
            .check()
            .map_err(|result| Error::Call("Exporting a texture", result))?;
        let mut info = ExportInfo::default();
        slot.read(0, info.as_mut_bytes());
        if !(1..=4).contains(&info.plane_count) || info.allocation_size == 0 {
            return Err(Error::Device("exports textures with no layout"));
        }

        let process = self.process();
        let (runtime, resource) = (process.runtime()?, process.adapter().new_resource());
        process
            .transport
            .create_blob(resource, blob_id, info.allocation_size)?;
        runtime.own(resource);
        runtime.attach(resource).map(|()| SharedTexture {
            id,
            resource,
            desc,
            info,
        })
    }

    /// Opens another process's texture. The attach is not awaited, so the command may overtake it.
    pub fn open(&mut self, shared: &SharedTexture) -> Result<Id<Texture2D>> {
        let process = self.process();
        process.runtime()?.attach(shared.resource)?;
        process.transport.attach(shared.resource)?;
        let id = process.new_id();
        let result = self.ring.request(
            self.id.erase(),
            &OpenResource::new(id.erase(), shared.resource, &shared.desc, shared.info),
        )?;
        result
            .check()
            .map(|()| id)
            .map_err(|result| Error::Call("Opening a texture", result))
    }

    fn presenter(&mut self) -> Result<Presenter> {
        if let Some(presenter) = self.presenter {
            return Ok(presenter);
        }
        let returned_interface = Some(Interface::Fence.iid());
        let fence = self
            .create(|fence| device5::CreateFence {
                returned_interface,
                fence,
                ..Default::default()
            })?
            .erase();
        let feedback = self.ring.new_pool(FEEDBACK_POOL_SIZE)?;
        self.ring.post(
            fence,
            &RegisterFence {
                blob: feedback.resource,
                offset: 0,
            },
        )?;
        self.ring
            .post(ObjectId::NULL, &EventRegister { token: TOKEN })?;
        Ok(Presenter {
            fence: Id::new(fence),
            feedback,
            frames: 0,
        })
    }

    /// Submits the frame. The ticket is answered when the GPU has finished it.
    pub fn submit_frame(&mut self) -> Result<Ticket> {
        let presenter = self.presenter()?;
        let Presenter {
            fence,
            frames: value,
            ..
        } = *self.presenter.insert(Presenter {
            frames: presenter.frames + 1,
            ..presenter
        });
        self.run(&device_context4::Signal { fence, value })?;
        self.run(&device_context::Flush {})?;

        let timeline = self.process().next_event_timeline();
        let arm = ArmFence {
            token: TOKEN,
            timeline: Timeline(timeline.into()),
            flags: ArmFlags::empty(),
        };
        self.ring
            .request(ObjectId::NULL, &arm)?
            .check()
            .map_err(|result| Error::Call("Arming a fence", result))?;
        let ticket = self.process().transport.submit(timeline, &[])?;
        let result = self.ring.ask(
            fence,
            &fence::SetEventOnCompletion {
                value,
                event: TOKEN,
            },
        )?;
        result
            .check()
            .map(|()| ticket)
            .map_err(|result| Error::Call("SetEventOnCompletion", result))
    }

    /// Submits the frame and waits for it.
    pub fn finish_frame(&mut self) -> Result<()> {
        let ticket = self.submit_frame()?;
        self.process().adapter().wait(ticket)?.check()?;
        let Presenter {
            feedback, frames, ..
        } = self.presenter()?;
        let is_current = feedback.memory.u64_at(0).load(Ordering::Acquire) == frames;
        if is_current {
            Ok(())
        } else {
            Err(Error::Device(
                "retired a frame's fence before its value was published",
            ))
        }
    }
}
