//! Anything that holds pixels, read and written in one way.

use std::sync::Arc;

use despina_renderer::{
    Image, MAX_SIDE, Picture, PixelFormat, Rect, Rows, SharedMemory, SharedRange,
};

use super::Backing;
use crate::control::Error;
use crate::queues::Queues;

/// How plain bytes make an image.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) format: PixelFormat,
    pub(crate) width: u32,
    pub(crate) height: u32,
    pub(crate) stride: u64,
    pub(crate) offset: u64,
}

impl Layout {
    /// Checks that the image lies within `size` bytes.
    pub(crate) fn check(&self, size: u64) -> Result<(), Error> {
        let pixel_size = self
            .format
            .bytes_per_pixel()
            .ok_or(Error::UnknownFormat(self.format))?;
        let whole = Rect::of_size(self.width, self.height);
        if whole.is_empty() || !whole.fits(MAX_SIDE, MAX_SIDE) {
            return Err(Error::BadRect(whole, MAX_SIDE, MAX_SIDE));
        }
        let row_size = u64::from(self.width) * pixel_size as u64;
        let span = self
            .stride
            .saturating_mul((self.height - 1).into())
            .saturating_add(row_size);
        if self.stride < row_size || self.offset.saturating_add(span) > size {
            return Err(Error::Parameter(
                "the rows overlap, or run past the end of their memory",
            ));
        }
        Ok(())
    }

    /// The offset of each row of a rectangle.
    fn rows(&self, rect: Rect) -> impl Iterator<Item = u64> {
        let left =
            self.offset + u64::from(rect.x) * self.format.bytes_per_pixel().unwrap_or(0) as u64;
        (rect.y..rect.y + rect.height).map(move |y| left + u64::from(y) * self.stride)
    }
}

/// The layouts have been checked against their memory.
#[derive(Clone)]
pub(crate) enum Surface {
    Image(Arc<Image>),
    HostMemory(SharedRange, Layout),
    GuestMemory(Arc<Backing>, Layout),
}

fn index(offset: u64) -> usize {
    offset.try_into().unwrap_or(usize::MAX)
}

impl Surface {
    pub(crate) fn in_host_memory(
        memory: &Arc<SharedMemory>,
        layout: Layout,
    ) -> Result<Self, Error> {
        layout.check(memory.size() as u64)?;
        Ok(Self::HostMemory(
            memory.range(0, memory.size()).ok_or(Error::Truncated)?,
            layout,
        ))
    }

    pub(crate) fn in_guest_memory(backing: Arc<Backing>, layout: Layout) -> Result<Self, Error> {
        layout
            .check(backing.size())
            .map(|()| Self::GuestMemory(backing, layout))
    }

    pub(crate) fn whole(&self) -> Rect {
        match self {
            Self::Image(image) => Rect::of_size(image.width(), image.height()),
            Self::HostMemory(_, layout) | Self::GuestMemory(_, layout) => {
                Rect::of_size(layout.width, layout.height)
            }
        }
    }

    pub(crate) fn format(&self) -> Result<PixelFormat, Error> {
        match self {
            Self::Image(image) => Ok(image.format().ok_or(despina_renderer::Error::OpaqueImage)?),
            Self::HostMemory(_, layout) | Self::GuestMemory(_, layout) => Ok(layout.format),
        }
    }

    pub(crate) fn check(&self, rect: Rect) -> Result<(), Error> {
        let Rect { width, height, .. } = self.whole();
        if !rect.is_empty() && rect.fits(width, height) {
            Ok(())
        } else {
            Err(Error::BadRect(rect, width, height))
        }
    }

    pub(super) fn read(
        &self,
        guest: &Queues,
        rect: Rect,
        mut take: impl FnMut(Rows<'_>),
    ) -> Result<(), Error> {
        self.read_or_copy(guest, rect, &mut take)
            .map(|copy| copy.iter().for_each(|copy| take(copy.rows())))
    }

    /// If reading makes a copy anyway, returns that and shows `take` nothing.
    pub(super) fn read_or_copy(
        &self,
        guest: &Queues,
        rect: Rect,
        take: impl FnOnce(Rows<'_>),
    ) -> Result<Option<Picture>, Error> {
        match self {
            Self::Image(image) => Ok(image.read_or_copy(rect, take)?),
            _ => self.to_picture(guest, rect).map(Some),
        }
    }

    /// A private copy of a rectangle.
    pub(crate) fn to_picture(&self, guest: &Queues, rect: Rect) -> Result<Picture, Error> {
        self.check(rect)?;
        let mut picture = Picture::black(self.format()?, rect.width, rect.height);
        match self {
            Self::Image(image) => image.read(rect, |rows| picture.paste(0, 0, rows))?,
            Self::HostMemory(memory, layout) => {
                layout
                    .rows(rect)
                    .zip(picture.rows_mut())
                    .for_each(|(offset, row)| memory.read(index(offset), row));
            }
            Self::GuestMemory(backing, layout) => {
                let rows = layout.rows(rect).zip(picture.rows_mut());
                guest
                    .with_memory(|memory| {
                        rows.for_each(|(offset, row)| backing.read(memory, offset, row))
                    })
                    .ok_or(Error::Reset)?;
            }
        }
        Ok(picture)
    }

    pub(super) fn write(
        &self,
        guest: &Queues,
        x: u32,
        y: u32,
        rows: Rows<'_>,
    ) -> Result<(), Error> {
        let rect = Rect {
            x,
            y,
            width: rows.width,
            height: rows.height,
        };
        self.check(rect)?;
        let needs_converting = !matches!(self, Self::Image(_)) && rows.format != self.format()?;
        if needs_converting {
            return self.write(guest, x, y, rows.to_picture(self.format()?).rows());
        }
        match self {
            Self::Image(image) => image.write(x, y, rows)?,
            Self::HostMemory(memory, layout) => {
                layout
                    .rows(rect)
                    .zip(rows.iter())
                    .for_each(|(offset, row)| memory.write(index(offset), row));
            }
            Self::GuestMemory(backing, layout) => {
                let rows = layout.rows(rect).zip(rows.iter());
                guest
                    .with_memory(|memory| {
                        rows.for_each(|(offset, row)| backing.write(memory, offset, row))
                    })
                    .ok_or(Error::Reset)?;
            }
        }
        Ok(())
    }

    /// Copies a rectangle to another surface, which must not be this one.
    pub(super) fn copy_to(
        &self,
        guest: &Queues,
        rect: Rect,
        other: &Self,
        x: u32,
        y: u32,
    ) -> Result<(), Error> {
        let mut written = Ok(());
        self.read(guest, rect, |rows| written = other.write(guest, x, y, rows))?;
        written
    }
}
