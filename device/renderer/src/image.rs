//! Two-dimensional images that the device can show and copy, wherever their pixels are.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Error, Picture, PixelFormat, Rect, Rows, SharedBytes};

/// The most pixels across or down in a picture, which is Direct3D 11's limit.
pub const MAX_SIDE: u32 = 16384;

/// Pixels that a renderer stores, which cross this interface tightly packed. The methods may wait
/// for the GPU, but only for a bounded time.
pub trait Texture: Any + Send + Sync {
    /// The rectangle as all work submitted so far leaves it.
    fn read(&self, rect: Rect) -> Result<SharedBytes, Error>;

    /// Replaces the rectangle with what `fill` writes, for all work submitted from now on.
    fn write(&self, rect: Rect, fill: &mut dyn FnMut(&mut [u8])) -> Result<(), Error>;
}

/// An image, with the layout that the host knows it to have. A guest's claims about it are never
/// used.
///
/// The size and format can be had at once. The other methods may wait.
pub struct Image {
    width: u32,
    height: u32,
    format: Option<PixelFormat>,
    location: Mutex<Location>,
}

/// Where the pixels are now.
enum Location {
    Memory(Picture),
    Texture {
        texture: Arc<dyn Texture>,
        /// This differs from the image's format if the pixels were converted as they moved here.
        format: Option<PixelFormat>,
    },
}

impl Image {
    /// An image whose pixels are in host memory.
    pub fn in_memory(picture: Picture) -> Self {
        let rows = picture.rows();
        Self {
            width: rows.width,
            height: rows.height,
            format: Some(rows.format),
            location: Mutex::new(Location::Memory(picture)),
        }
    }

    /// An image whose pixels a renderer stores.
    ///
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
            location: Mutex::new(Location::Texture { texture, format }),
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
        if let Location::Texture { texture, .. } = &*self.location.lock() {
            return Ok(texture.clone());
        }

        // The lock is not held here, so that a stalled renderer does not hold up the device's
        // copies.
        let (texture, format) = create()?;
        let mut location = self.location.lock();
        match &*location {
            // Another thread has moved the pixels meanwhile.
            Location::Texture { texture: first, .. } => return Ok(first.clone()),
            Location::Memory(picture) => {
                let whole = Rect::of_size(self.width, self.height);
                texture.write(whole, &mut |bytes| picture.rows().pack_as(format, bytes))?;
            }
        }
        *location = Location::Texture {
            texture: texture.clone(),
            format: Some(format),
        };
        Ok(texture)
    }

    /// Passes a rectangle to `take`, in whichever format it is stored.
    pub fn read(&self, rect: Rect, mut take: impl FnMut(Rows<'_>)) -> Result<(), Error> {
        if let Some(copy) = self.read_or_copy(rect, &mut take)? {
            take(copy.rows());
        }
        Ok(())
    }

    /// As [`Image::read`], but if reading makes a copy anyway, returns the copy and does not call
    /// `take`.
    pub fn read_or_copy(
        &self,
        rect: Rect,
        take: impl FnOnce(Rows<'_>),
    ) -> Result<Option<Picture>, Error> {
        self.check_bounds(rect)?;
        match &*self.location.lock() {
            Location::Memory(picture) => {
                take(picture.rows().crop(rect));
                Ok(None)
            }
            Location::Texture { texture, format } => {
                let format = format.ok_or(Error::OpaqueImage)?;
                let bytes = texture.read(rect)?;
                let copy = Picture::from_shared(format, rect.width, rect.height, bytes);
                Ok(Some(copy))
            }
        }
    }

    /// Copies rows in, converting them if need be, with their corner at `x` and `y`.
    pub fn write(&self, x: u32, y: u32, rows: Rows<'_>) -> Result<(), Error> {
        let rect = Rect {
            x,
            y,
            width: rows.width,
            height: rows.height,
        };
        self.check_bounds(rect)?;
        match &mut *self.location.lock() {
            Location::Memory(picture) => picture.paste(x, y, rows),
            Location::Texture { texture, format } => {
                let format = format.ok_or(Error::OpaqueImage)?;
                texture.write(rect, &mut |bytes| rows.pack_as(format, bytes))?;
            }
        }
        Ok(())
    }

    fn check_bounds(&self, rect: Rect) -> Result<(), Error> {
        if rect.is_empty() || !rect.fits(self.width, self.height) {
            Err(Error::OutsideImage(rect))
        } else {
            Ok(())
        }
    }
}
