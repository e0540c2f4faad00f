//! Two-dimensional images that the device can show and copy, wherever their pixels are.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Error, LentBytes, Picture, PixelFormat, Rect, Rows};

/// Pixels in a renderer's hands, seen tightly packed. These calls may wait for the GPU, but only
/// for a bounded time.
pub trait Texture: Any + Send + Sync {
    /// The rectangle as all work submitted so far leaves it.
    fn read(&self, rect: Rect) -> Result<LentBytes, Error>;

    /// Replaces the rectangle with what `fill` writes, for all work submitted from now on.
    fn write(&self, rect: Rect, fill: &mut dyn FnMut(&mut [u8])) -> Result<(), Error>;
}

/// An image, with the layout that the host knows it to have. A guest's claims about it are never
/// used.
///
/// Its size and format can be had at once. Its other methods may wait.
pub struct Image {
    width: u32,
    height: u32,
    format: Option<PixelFormat>,
    home: Mutex<Home>,
}

enum Home {
    Memory(Picture),
    Texture(Arc<dyn Texture>, Option<PixelFormat>),
}

impl Image {
    pub fn in_memory(picture: Picture) -> Self {
        let Rows {
            width,
            height,
            format,
            ..
        } = picture.rows();
        Self {
            width,
            height,
            format: Some(format),
            home: Mutex::new(Home::Memory(picture)),
        }
    }

    /// With no `format`, the texture can be shared between contexts but not read by the device.
    pub fn of_texture(
        width: u32,
        height: u32,
        format: Option<PixelFormat>,
        texture: Arc<dyn Texture>,
    ) -> Self {
        Self {
            width,
            height,
            format,
            home: Mutex::new(Home::Texture(texture, format)),
        }
    }

    pub fn width(&self) -> u32 {
        self.width
    }

    pub fn height(&self) -> u32 {
        self.height
    }

    pub fn format(&self) -> Option<PixelFormat> {
        self.format
    }

    /// The texture that holds the pixels. If they are in memory, they move for good to one that
    /// `create` makes.
    pub fn texture_or_move<E: From<Error>>(
        &self,
        create: impl FnOnce() -> Result<(Arc<dyn Texture>, PixelFormat), E>,
    ) -> Result<Arc<dyn Texture>, E> {
        if let Home::Texture(texture, _) = &*self.home.lock() {
            return Ok(texture.clone());
        }
        // Not under the lock, which would let one renderer's stall hold up the device's copies.
        let (texture, format) = create()?;
        let mut home = self.home.lock();
        match &*home {
            Home::Texture(winner, _) => return Ok(winner.clone()),
            Home::Memory(picture) => {
                let whole = Rect::of_size(self.width, self.height);
                texture.write(whole, &mut |bytes| picture.rows().pack_as(format, bytes))?;
            }
        }
        *home = Home::Texture(texture.clone(), Some(format));
        Ok(texture)
    }

    /// Shows `take` a rectangle, in whichever format it is kept.
    pub fn read(&self, rect: Rect, mut take: impl FnMut(Rows<'_>)) -> Result<(), Error> {
        if let Some(copy) = self.read_or_copy(rect, &mut take)? {
            take(copy.rows());
        }
        Ok(())
    }

    /// The same, but if reading makes a copy anyway, returns that and shows nothing.
    pub fn read_or_copy(
        &self,
        rect: Rect,
        take: impl FnOnce(Rows<'_>),
    ) -> Result<Option<Picture>, Error> {
        self.check(rect)?;
        match &*self.home.lock() {
            Home::Memory(picture) => take(picture.rows().crop(rect)),
            Home::Texture(texture, format) => {
                let format = format.ok_or(Error::OpaqueImage)?;
                return Ok(Some(Picture::lent(
                    format,
                    rect.width,
                    rect.height,
                    texture.read(rect)?,
                )));
            }
        }
        Ok(None)
    }

    /// Copies rows in, converting them if need be, with their corner at `x` and `y`.
    pub fn write(&self, x: u32, y: u32, rows: Rows<'_>) -> Result<(), Error> {
        let rect = Rect {
            x,
            y,
            width: rows.width,
            height: rows.height,
        };
        self.check(rect)?;
        match &mut *self.home.lock() {
            Home::Memory(picture) => picture.paste(x, y, rows),
            Home::Texture(texture, format) => {
                let format = format.ok_or(Error::OpaqueImage)?;
                texture.write(rect, &mut |bytes| rows.pack_as(format, bytes))?;
            }
        }
        Ok(())
    }

    fn check(&self, rect: Rect) -> Result<(), Error> {
        if rect.is_empty() || !rect.fits(self.width, self.height) {
            Err(Error::OutsideImage(rect))
        } else {
            Ok(())
        }
    }
}
