//! Pixels in host memory: [`Rows`] borrows them, and [`Picture`] owns them.

use std::sync::Arc;

use crate::convert::convert;
use crate::{PixelFormat, Rect};

/// Borrowed rows of pixels, top row first.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    /// The format of each pixel.
    pub format: PixelFormat,
    /// The number of pixels in a row.
    pub width: u32,
    /// The number of rows.
    pub height: u32,
    /// The distance from the start of one row to the start of the next, in bytes.
    pub stride: usize,
    /// The bytes, from the first pixel on.
    pub bytes: &'a [u8],
}

fn size_of_pixels(format: PixelFormat, count: u32) -> usize {
    format.bytes_per_pixel().unwrap_or(0) * count as usize
}

impl<'a> Rows<'a> {
    /// Rows with nothing between them.
    pub fn packed(format: PixelFormat, width: u32, height: u32, bytes: &'a [u8]) -> Self {
        Self {
            format,
            width,
            height,
            stride: size_of_pixels(format, width),
            bytes,
        }
    }

    /// The bytes of each row.
    pub fn iter(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let size = size_of_pixels(self.format, self.width);
        self.bytes
            .chunks(self.stride.max(1))
            .take(self.height as usize)
            .filter_map(move |row| row.get(..size))
    }

    /// The part within `rect`, which must fit.
    pub fn crop(&self, rect: Rect) -> Self {
        let start = rect.y as usize * self.stride + size_of_pixels(self.format, rect.x);
        Self {
            width: rect.width,
            height: rect.height,
            bytes: self.bytes.get(start..).unwrap_or_default(),
            ..*self
        }
    }

    /// Writes the rows out, tightly packed in `format`.
    pub fn pack_as(&self, format: PixelFormat, into: &mut [u8]) {
        let row_size = size_of_pixels(format, self.width).max(1);
        for (from, to) in self.iter().zip(into.chunks_mut(row_size)) {
            convert(self.format, from, format, to);
        }
    }

    /// A copy in `format`.
    pub fn to_picture(&self, format: PixelFormat) -> Picture {
        let mut picture = Picture::black(format, self.width, self.height);
        self.pack_as(format, picture.bytes_mut());
        picture
    }
}

/// Read-only bytes in someone else's buffer, such as one that the GPU has copied a frame to. The
/// owner leaves the buffer unchanged until the last reference is dropped.
pub type SharedBytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

#[derive(Clone)]
enum Bytes {
    Owned(Vec<u8>),
    Shared(SharedBytes),
}

/// Owned, tightly packed pixels.
#[derive(Clone)]
pub struct Picture {
    format: PixelFormat,
    width: u32,
    height: u32,
    bytes: Bytes,
}

impl PartialEq for Picture {
    fn eq(&self, other: &Self) -> bool {
        self.format == other.format
            && self.width == other.width
            && self.height == other.height
            && self.rows().bytes == other.rows().bytes
    }
}

impl Picture {
    /// A picture whose bytes are all zero. The caller bounds the size.
    pub fn black(format: PixelFormat, width: u32, height: u32) -> Self {
        Self {
            format,
            width,
            height,
            bytes: Bytes::Owned(vec![0; size_of_pixels(format, width) * height as usize]),
        }
    }

    /// A picture of shared bytes, which are only copied if the picture is changed.
    #[doc(hidden)]
    pub fn from_shared(format: PixelFormat, width: u32, height: u32, bytes: SharedBytes) -> Self {
        Self {
            format,
            width,
            height,
            bytes: Bytes::Shared(bytes),
        }
    }

    /// The same bytes, with any alpha among them to be ignored.
    #[doc(hidden)]
    pub fn opaque(self) -> Self {
        let format = match self.format {
            PixelFormat::B8G8R8A8 => PixelFormat::B8G8R8X8,
            PixelFormat::R8G8B8A8 => PixelFormat::R8G8B8X8,
            other => other,
        };
        Self { format, ..self }
    }

    /// Borrows the whole picture.
    pub fn rows(&self) -> Rows<'_> {
        let bytes = match &self.bytes {
            Bytes::Owned(bytes) => bytes,
            Bytes::Shared(bytes) => (**bytes).as_ref(),
        };
        Rows::packed(self.format, self.width, self.height, bytes)
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        if let Bytes::Shared(_) = self.bytes {
            self.bytes = Bytes::Owned(self.rows().bytes.to_vec());
        }
        match &mut self.bytes {
            Bytes::Owned(bytes) => bytes,
            Bytes::Shared(_) => unreachable!("they have just been copied"),
        }
    }

    /// The bytes of each row, top first.
    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [u8]> {
        let size = size_of_pixels(self.format, self.width).max(1);
        self.bytes_mut().chunks_mut(size)
    }

    /// Copies rows in, converting them if need be. What falls outside is left out.
    pub fn paste(&mut self, x: u32, y: u32, rows: Rows<'_>) {
        let format = self.format;
        let start = size_of_pixels(format, x);
        let own_rows = self.rows_mut().skip(y as usize);
        for (from, row) in rows.iter().zip(own_rows) {
            let to = row.get_mut(start..).unwrap_or_default();
            convert(rows.format, from, format, to);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::PixelFormat as F;

    #[test]
    fn shared_bytes_are_given_back_unchanged_when_the_picture_changes() {
        let bytes = Arc::new([1, 2, 3, 4]);
        let mut picture = Picture::from_shared(F::B5G6R5, 2, 1, bytes.clone());
        picture.paste(1, 0, Rows::packed(F::B5G6R5, 1, 1, &[5, 6]));
        assert_eq!(picture.rows().bytes, [1, 2, 5, 6]);
        assert_eq!(Arc::into_inner(bytes), Some([1, 2, 3, 4]));
    }

    #[test]
    fn pasting_stops_at_the_edges() {
        let mut picture = Picture::black(F::B5G6R5, 2, 2);
        picture.paste(
            1,
            1,
            Rows::packed(F::B5G6R5, 2, 2, &[1, 2, 3, 4, 5, 6, 7, 8]),
        );
        assert_eq!(picture.rows().bytes, [0, 0, 0, 0, 0, 0, 1, 2]);
    }
}
