//! Rows of pixels, borrowed and owned.

use std::sync::Arc;

use crate::convert::convert;
use crate::{PixelFormat, Rect};

/// Borrowed rows of pixels, top row first.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    /// Of each pixel.
    pub format: PixelFormat,
    /// In pixels.
    pub width: u32,
    /// The number of rows.
    pub height: u32,
    /// From the start of one row to the start of the next, in bytes.
    pub stride: usize,
    /// From the first pixel on.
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
        for (from, to) in self
            .iter()
            .zip(into.chunks_mut(size_of_pixels(format, self.width).max(1)))
        {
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

/// Bytes that their owner lends for as long as this is kept, and does not change meanwhile.
pub type LentBytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

#[derive(Clone)]
enum Bytes {
    Own(Vec<u8>),
    Lent(LentBytes),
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
        let [ours, theirs] =
            [self, other].map(|it| (it.format, it.width, it.height, it.rows().bytes));
        ours == theirs
    }
}

impl Picture {
    /// All zeros. The caller bounds the size.
    pub fn black(format: PixelFormat, width: u32, height: u32) -> Self {
        Self {
            format,
            width,
            height,
            bytes: Bytes::Own(vec![0; size_of_pixels(format, width) * height as usize]),
        }
    }

    /// The bytes are only copied if the picture is changed.
    #[doc(hidden)]
    pub fn lent(format: PixelFormat, width: u32, height: u32, bytes: LentBytes) -> Self {
        Self {
            format,
            width,
            height,
            bytes: Bytes::Lent(bytes),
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

    /// All of it.
    pub fn rows(&self) -> Rows<'_> {
        let bytes = match &self.bytes {
            Bytes::Own(bytes) => bytes,
            Bytes::Lent(bytes) => (**bytes).as_ref(),
        };
        Rows::packed(self.format, self.width, self.height, bytes)
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        if let Bytes::Lent(_) = self.bytes {
            self.bytes = Bytes::Own(self.rows().bytes.to_vec());
        }
        match &mut self.bytes {
            Bytes::Own(bytes) => bytes,
            Bytes::Lent(_) => unreachable!("they have just been copied"),
        }
    }

    /// The bytes of each row, top first.
    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [u8]> {
        let size = size_of_pixels(self.format, self.width).max(1);
        self.bytes_mut().chunks_mut(size)
    }

    /// Copies rows in, converting them if need be. What falls outside is left out.
    pub fn paste(&mut self, x: u32, y: u32, rows: Rows<'_>) {
        let (format, start) = (self.format, size_of_pixels(self.format, x));
        for (from, to) in rows.iter().zip(self.rows_mut().skip(y as usize)) {
            convert(
                rows.format,
                from,
                format,
                to.get_mut(start..).unwrap_or_default(),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::PixelFormat as F;

    #[test]
    fn lent_bytes_are_given_back_unchanged_when_the_picture_changes() {
        let bytes = Arc::new([1, 2, 3, 4]);
        let mut picture = Picture::lent(F::B5G6R5, 2, 1, bytes.clone());
        picture.paste(1, 0, Rows::packed(F::B5G6R5, 1, 1, &[5, 6]));
        assert_eq!(
            (picture.rows().bytes, Arc::into_inner(bytes)),
            (&[1, 2, 5, 6][..], Some([1, 2, 3, 4]))
        );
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
