//! Exports textures as resources, and opens resources as textures.

use std::any::Any;
use std::sync::Arc;

use despina_renderer::{BlobId, Image, PixelFormat, Storage, Texture};
use despina_wire::neptune::interfaces::{self, Resource};
use despina_wire::neptune::transport::{ExportBlob, ExportInfo, OpenResource, Plane};
use despina_wire::neptune::types::{BindFlags, Format, SampleDesc, Texture2dDesc};
use despina_wire::neptune::{HResult, ObjectId};
use zerocopy::IntoBytes;

use super::{Naming, Object, Session};
use crate::dxvk::{Device, SharedTexture};
use crate::fault::{Fault, require};

impl Session {
    pub(super) fn export(&mut self, id: ObjectId, export: &ExportBlob) -> Result<(), Fault> {
        let (device, resource) = (
            self.objects.device_of(id)?,
            self.objects.target::<Resource>(id)?,
        );
        let texture = device
            .shared_texture_of(*resource)
            .ok_or(Fault::Unmet("the texture was created as shared"))?;
        require(export.blob_id != BlobId(0), "the blob id is not zero")?;
        let info = self.link.range(
            export.info_blob,
            export.info_offset,
            size_of::<ExportInfo>(),
        );
        let info = info.ok_or(Fault::OutsideBlob(export.info_blob))?;
        // Whoever opens it must find at least its initial zeros.
        device.submit();

        let desc = *texture.desc();
        let format = desc
            .format
            .pixel_format()
            .filter(|_| desc.sample_desc.count == 1);
        self.link.offer_export(
            export.blob_id,
            Arc::new(Image::of_texture(desc.width, desc.height, format, texture)),
        )?;
        info.write(0, nominal_layout(&desc).as_bytes());
        Ok(())
    }

    pub(super) fn open(&mut self, device: ObjectId, open: &OpenResource) -> Result<(), Fault> {
        let texture = self.open_texture(device, open);
        // One that only comes too early is struck off the list when it is filed.
        let texture = texture.inspect_err(|fault| {
            if !matches!(fault, Fault::UnknownResource(_)) {
                self.objects.note_failure(open.new_id);
            }
        })?;
        self.objects.file(open.new_id, texture, Naming::AsOffered);
        if self.objects.refused == Some(open.new_id) {
            Err(HResult::OUT_OF_MEMORY.into())
        } else {
            Ok(())
        }
    }

    fn open_texture(&mut self, device: ObjectId, open: &OpenResource) -> Result<Object, Fault> {
        self.objects.target::<interfaces::Device>(device)?;
        let device = self.objects.device_of(device)?;
        let image = match self
            .link
            .resource(open.resource)
            .ok_or(Fault::UnknownResource(open.resource))?
        {
            Storage::Image(image) => image,
            Storage::Memory(_) | Storage::Renderer(_) => {
                return Err(Fault::Unmet("the resource is an image"));
            }
        };
        let texture: Arc<dyn Any + Send + Sync> =
            image.texture_or_move(|| texture_for(self, &device, &image))?;
        let texture = texture
            .downcast::<SharedTexture>()
            .map_err(|_| Fault::Unmet("the texture is Neptune's"))?;
        require(
            describes(open, texture.desc()),
            "the description is that of the resource",
        )?;
        let opened = device.open_shared(&texture)?;
        if let Some(capture) = &mut self.capture {
            capture.pixels(&image);
        }
        Ok(Object::new(opened, Some(device)))
    }
}

/// A texture to take over from an image in host memory, such as one of the kernel driver's own
/// surfaces.
fn texture_for(
    session: &Session,
    device: &Device,
    image: &Image,
) -> Result<(Arc<dyn Texture>, PixelFormat), Fault> {
    let (format, pixel_format) = match image.format() {
        Some(PixelFormat::B8G8R8A8) => (Format::B8G8R8A8_UNORM, PixelFormat::B8G8R8A8),
        Some(PixelFormat::B8G8R8X8) => (Format::B8G8R8X8_UNORM, PixelFormat::B8G8R8X8),
        Some(PixelFormat::R8G8B8A8 | PixelFormat::R8G8B8X8) => {
            (Format::R8G8B8A8_UNORM, PixelFormat::R8G8B8A8)
        }
        Some(PixelFormat::R10G10B10A2) => (Format::R10G10B10A2_UNORM, PixelFormat::R10G10B10A2),
        _ => return Err(Fault::Unmet("Direct3D has the image's format")),
    };
    let desc = Texture2dDesc {
        width: image.width(),
        height: image.height(),
        mip_levels: 1,
        array_size: 1,
        format,
        sample_desc: SampleDesc {
            count: 1,
            quality: 0,
        },
        bind_flags: BindFlags::SHADER_RESOURCE | BindFlags::RENDER_TARGET,
        ..Texture2dDesc::default()
    };
    let texture = device.create_shared(&desc, |bytes| session.reserve_on_gpu(bytes))?;
    // Its zeros must come before the image's pixels.
    device.submit();
    Ok((
        device
            .shared_texture_of(*texture.get())
            .ok_or(HResult::FAIL)?,
        pixel_format,
    ))
}

/// Whether the guest's description agrees with ours in all that sizes depend on. Ours is the one
/// that is used.
fn describes(open: &OpenResource, desc: &Texture2dDesc) -> bool {
    (open.width, open.height) == (desc.width, desc.height)
        && open.array_size.max(1) == desc.array_size
        && open.sample_count.max(1) == desc.sample_desc.count
        && (open.mip_levels == 0 || open.mip_levels == desc.mip_levels)
        && open.format.packing() == desc.format.packing()
}

/// The image is in whatever layout the GPU likes. Guests only hand these numbers back, so they need
/// only be plausible.
fn nominal_layout(desc: &Texture2dDesc) -> ExportInfo {
    let (pitch, rows) = desc
        .format
        .packing()
        .map_or((1, 1), |p| (p.row_bytes(desc.width), p.rows(desc.height)));
    let mut info = ExportInfo {
        allocation_size: pitch * rows,
        plane_count: 1,
        ..ExportInfo::default()
    };
    info.planes[0] = Plane { offset: 0, pitch };
    info
}
