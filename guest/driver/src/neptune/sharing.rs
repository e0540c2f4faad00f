//! Shared textures. An ordinary texture exists only inside the Neptune stream. A shared one is also
//! a virtio-gpu resource, so the kernel can show it and other processes can open it.

use despina_wire::gpu::{BlobId, PixelFormat, ResourceId};
use despina_wire::neptune::Id;
use despina_wire::neptune::interfaces::Texture2D;
use despina_wire::neptune::transport::{ExportBlob, ExportInfo, OpenResource};
use despina_wire::neptune::types::{BindFlags, MiscFlags, Texture2dDesc};
use despina_wire::virgl::SetType;
use zerocopy::IntoBytes;

use super::device::Device;
use crate::error::check_hresult;
use crate::kernel::{Allocation, BIND_RENDER_TARGET, BIND_SHARED};
use crate::{Error, Result};

const MAX_PLANES: u32 = 4;

/// A texture that is also a resource, as any process or the kernel knows it.
#[derive(Clone, Copy, Debug)]
pub struct SharedTexture {
    /// The texture's id in the process that made it.
    pub id: Id<Texture2D>,
    pub resource: ResourceId,
    pub desc: Texture2dDesc,
    pub info: ExportInfo,
}

impl SharedTexture {
    /// Describes the texture for the kernel driver, which can flip to it or copy it.
    pub fn as_allocation(&self) -> Allocation {
        let plane = self.info.planes[0];
        let format = self.desc.format.pixel_format();
        Allocation::Texture(SetType {
            resource: self.resource,
            // Triton gives this label to every format that it cannot name.
            format: format.unwrap_or(PixelFormat::B8G8R8A8),
            bind: BIND_RENDER_TARGET | BIND_SHARED,
            width: self.desc.width,
            height: self.desc.height,
            usage: 0,
            modifier: zerocopy::transmute!(self.info.modifier),
            stride: plane.pitch.try_into().unwrap_or(0),
            offset: plane.offset.try_into().unwrap_or(0),
        })
    }
}

impl Device {
    /// Creates a texture and makes it a resource of the process's runtime device.
    pub fn shared_texture(&mut self, desc: &Texture2dDesc) -> Result<SharedTexture> {
        let desc = Texture2dDesc {
            bind_flags: desc.bind_flags | BindFlags::SHADER_RESOURCE,
            misc_flags: desc.misc_flags | MiscFlags::SHARED,
            ..*desc
        };
        let id = self.texture(&desc)?;
        self.share(id, desc)
    }

    /// Makes a resource of a texture of either API that was created to be shared.
    pub(super) fn share(
        &mut self,
        id: Id<Texture2D>,
        desc: Texture2dDesc,
    ) -> Result<SharedTexture> {
        let blob_id = BlobId(id.erase().0);
        let info = self.export(id, blob_id)?;

        let process = self.process();
        let runtime = process.runtime()?;
        let resource = process.adapter().new_resource();
        process
            .transport
            .create_blob(resource, blob_id, info.allocation_size)?;
        runtime.own(resource);
        runtime.attach(resource)?;

        Ok(SharedTexture {
            id,
            resource,
            desc,
            info,
        })
    }

    /// Has the host offer a texture's memory under a blob id, and returns its layout.
    fn export(&mut self, texture: Id<Texture2D>, blob_id: BlobId) -> Result<ExportInfo> {
        let (memory, slot) = self.slot(size_of::<ExportInfo>())?;
        let export = ExportBlob {
            blob_id,
            info_blob: slot.blob,
            info_offset: slot.blob_offset,
        };
        let result = self.ring.request(texture.erase(), &export)?;
        check_hresult("Exporting a texture", result)?;

        let mut info = ExportInfo::default();
        memory.read(0, info.as_mut_bytes());
        if !(1..=MAX_PLANES).contains(&info.plane_count) || info.allocation_size == 0 {
            return Err(Error::Device("exports textures with no layout"));
        }
        Ok(info)
    }

    /// Opens another process's texture. The attach is not awaited, so the command may overtake it.
    pub fn open(&mut self, shared: &SharedTexture) -> Result<Id<Texture2D>> {
        let process = self.process();
        process.runtime()?.attach(shared.resource)?;
        process.transport.attach(shared.resource)?;

        let id = process.new_id();
        let open = OpenResource::new(id.erase(), shared.resource, &shared.desc, shared.info);
        let result = self.ring.request(self.id.erase(), &open)?;
        check_hresult("Opening a texture", result)?;
        Ok(id)
    }
}
