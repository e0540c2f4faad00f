//! The requests about the one scanout and its cursor.

use despina_renderer::{Rect, ResourceId, Storage};
use despina_wire::gpu::{
    CommandType, Cursor, DisplayMode, Edid, GetEdid, MAX_SCANOUTS, ResourceFlush, ScanoutId,
    SetScanout, SetScanoutBlob,
};

use super::{Control, Error, Next, fixed};
use crate::paint::{Job, Layout, MAX_PIXELS, Scanout, Surface};

const MAX_CURSOR_SIDE: u32 = 256;

fn check_scanout(scanout: ScanoutId) -> Result<(), Error> {
    if scanout == ScanoutId(0) {
        Ok(())
    } else {
        Err(Error::UnknownScanout(scanout))
    }
}

impl Control {
    /// Windows's drivers ask for it without having accepted the feature.
    pub(super) fn edid(&self, GetEdid { scanout, .. }: GetEdid) -> Result<Next, Error> {
        check_scanout(scanout)?;
        let bytes = crate::edid::edid(self.monitor.size_in_edid());
        let mut reply = Edid {
            size: bytes.len().try_into().unwrap_or(0),
            ..Edid::default()
        };
        reply.bytes[..bytes.len()].copy_from_slice(&bytes);
        Ok(Next::reply(CommandType::OK_EDID, &reply))
    }

    /// The scanout is enabled even with no viewer, as Triton finds its adapter by listing displays.
    pub(super) fn display_info(&self) -> Next {
        let size = self.monitor.report();
        let mut modes = [DisplayMode::default(); MAX_SCANOUTS];
        modes[0] = DisplayMode {
            rect: Rect::of_size(size.width(), size.height()),
            enabled: 1,
            flags: 0,
        };
        Next::reply(CommandType::OK_DISPLAY_INFO, &modes)
    }

    pub(super) fn set_scanout(
        &mut self,
        SetScanout {
            rect,
            scanout,
            resource,
        }: SetScanout,
    ) -> Result<Next, Error> {
        check_scanout(scanout)?;
        if resource == ResourceId::NONE {
            return Ok(Next::Paint(self.painter.show(None)));
        }
        let surface = self.resources.get(resource)?.surface(None)?;
        self.show(resource, surface, rect)
    }

    pub(super) fn set_scanout_blob(&mut self, set: SetScanoutBlob) -> Result<Next, Error> {
        let SetScanoutBlob {
            rect,
            scanout,
            resource: id,
            width,
            height,
            ..
        } = set;
        check_scanout(scanout)?;
        if id == ResourceId::NONE {
            return Ok(Next::Paint(self.painter.show(None)));
        }
        let resource = self.resources.get(id)?;
        let mut layout = Layout {
            format: set.format,
            width,
            height,
            stride: set.strides[0].into(),
            offset: set.offsets[0].into(),
        };
        // Of a texture we know the true format, and that it starts at the start. The rest must
        // still add up.
        if let Some(Storage::Image(image)) = &resource.storage {
            layout.format = image.format().ok_or(despina_renderer::Error::OpaqueImage)?;
            if layout.offset != 0 || width > image.width() || height > image.height() {
                return Err(Error::Parameter(
                    "the offset or size is not that of the texture",
                ));
            }
        }
        layout.check(resource.size)?;
        if !rect.fits(width, height) {
            return Err(Error::BadRect(rect, width, height));
        }
        let surface = resource.surface(Some(layout))?;
        self.show(id, surface, rect)
    }

    fn show(&mut self, resource: ResourceId, surface: Surface, rect: Rect) -> Result<Next, Error> {
        surface.check(rect)?;
        surface.format()?;
        // Each frame is copied, for the display and for each of its viewers.
        if u64::from(rect.width) * u64::from(rect.height) > MAX_PIXELS {
            return Err(Error::Limit("many pixels on its screen"));
        }
        Ok(Next::Paint(self.painter.show(Some(Scanout {
            resource,
            surface,
            rect,
        }))))
    }

    pub(super) fn flush(
        &mut self,
        ResourceFlush { rect, resource, .. }: ResourceFlush,
    ) -> Result<Next, Error> {
        self.resources.get(resource)?;
        Ok(if self.painter.scanout == Some(resource) {
            Next::Paint(Job::Flush(rect))
        } else {
            Next::Acknowledge
        })
    }

    pub(super) fn cursor_command(&mut self, kind: CommandType, body: &[u8]) -> Result<Next, Error> {
        let cursor: Cursor = fixed(body)?;
        check_scanout(cursor.scanout)?;
        let position = (cursor.resource != ResourceId::NONE).then_some((cursor.x, cursor.y));
        let shape = match kind {
            CommandType::UPDATE_CURSOR if position.is_some() => {
                let surface = self.resources.get(cursor.resource)?.cursor_surface()?;
                if !surface.whole().fits(MAX_CURSOR_SIDE, MAX_CURSOR_SIDE) {
                    return Err(Error::BadRect(
                        surface.whole(),
                        MAX_CURSOR_SIDE,
                        MAX_CURSOR_SIDE,
                    ));
                }
                Some((surface, cursor.hot_x, cursor.hot_y))
            }
            CommandType::UPDATE_CURSOR | CommandType::MOVE_CURSOR => None,
            _ => return Err(Error::UnknownCommand),
        };
        Ok(Next::Paint(Job::Cursor { shape, position }))
    }
}

impl super::resources::Resource {
    /// A blob that is used as a cursor has the specification's one size and format.
    fn cursor_surface(&self) -> Result<Surface, Error> {
        self.surface(Some(Layout {
            format: despina_renderer::PixelFormat::B8G8R8A8,
            width: 64,
            height: 64,
            stride: 256,
            offset: 0,
        }))
    }
}
