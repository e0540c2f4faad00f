//! 2D and 3D resources: images that the host keeps, and transfers between them and guest memory.

use std::sync::Arc;

use despina_renderer::{
    ContextId, Direction, Image, MAX_SIDE, Picture, PixelFormat, Rect, ResourceId, Storage,
};
use despina_wire::gpu::{ResourceCreate2d, ResourceCreate3d, Transfer3d, TransferToHost2d};
use despina_wire::virgl::{BIND_RENDER_TARGET, FLAG_STARTS_AT_TOP, TARGET_TEXTURE_2D};

use super::pools::Pool;
use super::resources::Resource;
use super::{Control, Error, Next};
use crate::paint::{Job, Layout, Surface, Transfer};

/// Over all such images. A desktop at 4K needs a tenth of it.
const MAX_IMAGE_BYTES: u64 = 2 << 30;

impl Control {
    pub(super) fn create_2d(&mut self, create: ResourceCreate2d) -> Result<Next, Error> {
        let ResourceCreate2d {
            resource,
            format,
            width,
            height,
        } = create;
        let (target, bind, flags) = (TARGET_TEXTURE_2D, BIND_RENDER_TARGET, FLAG_STARTS_AT_TOP);
        let flat = ResourceCreate3d {
            target,
            bind,
            flags,
            depth: 1,
            array_size: 1,
            ..Default::default()
        };
        let next = self.create_3d(ResourceCreate3d {
            resource,
            format,
            width,
            height,
            ..flat
        })?;
        if create.format == PixelFormat::B8G8R8X8 {
            self.frame_object = Some(create.resource);
        }
        Ok(next)
    }

    /// The blue screen's pages in the guest, which no transfer ever brings to us.
    pub(crate) fn frame_object(&mut self) -> Option<Surface> {
        let id = self.frame_object?;
        let whole = self.resources.get(id).ok()?.surface(None).ok()?.whole();
        Some(self.transfer(id, whole, None, 0).ok()?.pages)
    }

    pub(super) fn create_3d(&mut self, create: ResourceCreate3d) -> Result<Next, Error> {
        self.resources.check_place_for(create.resource)?;
        if let Some(kept) = self.renderers.create_resource(&create) {
            self.resources.add(create.resource, || {
                Ok(Resource::new(Some(Storage::Renderer(kept)), 0, None))
            })?;
            return Ok(Next::Acknowledge);
        }
        let is_flat = create.depth <= 1
            && create.array_size <= 1
            && create.last_level == 0
            && create.samples <= 1;
        if create.target != TARGET_TEXTURE_2D || !is_flat {
            return Err(Error::Parameter(
                "a 3D resource can only be one plain 2D image",
            ));
        }
        self.create_image(create.resource, create.format, create.width, create.height)
    }

    fn create_image(
        &mut self,
        id: ResourceId,
        format: PixelFormat,
        width: u32,
        height: u32,
    ) -> Result<Next, Error> {
        let pixel_size = format
            .bytes_per_pixel()
            .ok_or(Error::UnknownFormat(format))?;
        let whole = Rect::of_size(width, height);
        if whole.is_empty() || !whole.fits(MAX_SIDE, MAX_SIDE) {
            return Err(Error::BadRect(whole, MAX_SIDE, MAX_SIDE));
        }
        let size = u64::from(width) * u64::from(height) * pixel_size as u64;
        self.resources
            .pools
            .check_room(Pool::Images, size, MAX_IMAGE_BYTES)?;
        let image = || {
            Storage::Image(Arc::new(Image::in_memory(Picture::black(
                format, width, height,
            ))))
        };
        self.resources.add(id, || {
            Ok(Resource::new(Some(image()), size, Some(Pool::Images)))
        })?;
        Ok(Next::Acknowledge)
    }

    pub(super) fn transfer_2d(&mut self, transfer: TransferToHost2d) -> Result<Next, Error> {
        let TransferToHost2d {
            rect,
            offset,
            resource,
            ..
        } = transfer;
        // Linux sends these for blobs in its own memory too, which need none.
        if self.resources.get(resource)?.storage.is_none() || rect.is_empty() {
            return Ok(Next::Acknowledge);
        }
        if self.resources.get(resource)?.kept().is_some() {
            let Rect {
                x,
                y,
                width,
                height,
            } = rect;
            let transfer = Transfer3d {
                x,
                y,
                width,
                height,
                depth: 1,
                offset,
                resource,
                ..Default::default()
            };
            return self.transfer_3d(ContextId(0), Direction::ToHost, transfer);
        }
        Ok(Next::Paint(Job::ToHost(self.transfer(
            resource,
            rect,
            Some(offset),
            0,
        )?)))
    }

    pub(super) fn transfer_3d(
        &mut self,
        context: ContextId,
        direction: Direction,
        transfer: Transfer3d,
    ) -> Result<Next, Error> {
        if let Some(kept) = self.resources.get(transfer.resource)?.kept() {
            return Ok(Next::delegate(move |done| {
                kept.transfer(context, direction, transfer, done)
            }));
        }
        let Transfer3d {
            x,
            y,
            width,
            height,
            offset,
            stride,
            ..
        } = transfer;
        if transfer.z != 0 || transfer.depth > 1 || transfer.level != 0 {
            return Err(Error::Parameter("images have one slice and one level"));
        }
        // Older Triton drivers send neither, and mean the rectangle's own place in the backing.
        let offset = (offset != 0 || stride != 0).then_some(offset);
        let transfer = self.transfer(
            transfer.resource,
            Rect {
                x,
                y,
                width,
                height,
            },
            offset,
            stride,
        )?;
        Ok(Next::Paint(if direction == Direction::ToHost {
            Job::ToHost(transfer)
        } else {
            Job::FromHost(transfer)
        }))
    }

    /// A stride of zero is that of the whole image.
    fn transfer(
        &mut self,
        id: ResourceId,
        rect: Rect,
        offset: Option<u64>,
        stride: u32,
    ) -> Result<Transfer, Error> {
        let resource = self.resources.get(id)?;
        let image = resource.surface(None)?;
        image.check(rect)?;
        let backing = resource
            .backing
            .clone()
            .ok_or(Error::Parameter("the resource has no backing"))?;
        let format = image.format()?;
        let pixel_size = format.bytes_per_pixel().unwrap_or(0) as u64;
        let stride = if stride == 0 {
            u64::from(image.whole().width) * pixel_size
        } else {
            stride.into()
        };
        let offset = offset.unwrap_or(u64::from(rect.y) * stride + u64::from(rect.x) * pixel_size);
        let layout = Layout {
            format,
            width: rect.width,
            height: rect.height,
            stride,
            offset,
        };
        Ok(Transfer {
            image,
            rect,
            pages: Surface::in_guest_memory(backing, layout)?,
        })
    }
}
