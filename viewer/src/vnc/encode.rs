//! Pixels in the form that a client wants.

use std::io::{self, Write};
use std::ops::Range;

use flate2::Compression;
use flate2::write::ZlibEncoder;

/// The side of ZRLE's tiles.
pub(super) const TILE: usize = 64;

const MAPPED_CHANNELS: [(u32, u8); 3] = [(7, 0), (7, 3), (3, 6)];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct PixelLayout {
    size: usize,
    depth: u8,
    is_big_endian: bool,
    /// The client looks pixels up in [`Self::colour_map`].
    pub(super) needs_map: bool,
    /// For red, green and blue: the highest value, and how far it is shifted.
    channels: [(u32, u8); 3],
}

impl Default for PixelLayout {
    fn default() -> Self {
        Self::parse(Self::OURS).expect("it is true colour")
    }
}

impl PixelLayout {
    pub(super) const OURS: [u8; 16] = [32, 24, 0, 1, 0, 255, 0, 255, 0, 255, 16, 8, 0, 0, 0, 0];

    pub(super) fn parse(bytes: [u8; 16]) -> Option<Self> {
        let [bits, depth, is_big_endian, is_true_colour, ..] = bytes;
        if (bits, is_true_colour) == (8, 0) {
            return Some(Self {
                size: 1,
                depth,
                is_big_endian: false,
                needs_map: true,
                channels: MAPPED_CHANNELS,
            });
        }
        let channel = |index: usize| {
            (
                u16::from_be_bytes([bytes[4 + 2 * index], bytes[5 + 2 * index]]).into(),
                bytes[10 + index],
            )
        };
        let layout = Self {
            size: (bits / 8).into(),
            depth,
            is_big_endian: is_big_endian != 0,
            needs_map: false,
            channels: [0, 1, 2].map(channel),
        };
        let is_sound =
            [8, 16, 32].contains(&bits) && layout.channels.iter().all(|(_, shift)| *shift < bits);
        (is_sound && is_true_colour != 0).then_some(layout)
    }

    /// The message that sets all 256 entries.
    pub(super) fn colour_map() -> Vec<u8> {
        let entry = |index: u32| {
            MAPPED_CHANNELS.map(|(highest, shift)| {
                [((index >> shift & highest) * 255 / highest).to_le_bytes()[0]; 2]
            })
        };
        [1, 0, 0, 0, 1, 0]
            .into_iter()
            .chain((0..256).flat_map(entry).flatten())
            .collect()
    }

    /// Only the first `size` bytes count.
    fn bytes(&self, pixel: u32) -> [u8; 4] {
        let [blue, green, red, _] = pixel.to_le_bytes();
        let place = |(value, (highest, shift)): (u8, (u32, u8))| {
            ((u32::from(value) * highest + 127) / 255) << shift
        };
        let value = [red, green, blue]
            .into_iter()
            .zip(self.channels)
            .map(place)
            .fold(0, |all, channel| all | channel);
        if self.is_big_endian {
            (value << (32 - 8 * self.size)).to_be_bytes()
        } else {
            value.to_le_bytes()
        }
    }

    pub(super) fn append(&self, pixels: impl Iterator<Item = u32>, output: &mut Vec<u8>) {
        pixels.for_each(|pixel| output.extend(&self.bytes(pixel)[..self.size]));
    }

    /// The bytes of a pixel that ZRLE sends: three, if the fourth is never used.
    fn compact(&self) -> Range<usize> {
        let white = self.bytes(u32::MAX);
        match (self.size == 4 && self.depth <= 24, white) {
            (true, [.., 0]) => 0..3,
            (true, [0, ..]) => 1..4,
            _ => 0..self.size,
        }
    }
}

/// One stream lasts for a whole connection.
pub(super) struct Zrle(ZlibEncoder<Vec<u8>>);

impl Zrle {
    pub(super) fn new() -> Self {
        Self(ZlibEncoder::new(Vec::new(), Compression::fast()))
    }

    /// Takes the rows of a rectangle that is at most one tile high.
    pub(super) fn append(
        &mut self,
        rows: &[&[u32]],
        layout: &PixelLayout,
        output: &mut Vec<u8>,
    ) -> io::Result<()> {
        let (width, compact, mut tiles) = (rows[0].len(), layout.compact(), Vec::new());
        for left in (0..width).step_by(TILE) {
            let pixels = || {
                rows.iter()
                    .flat_map(|row| &row[left..width.min(left + TILE)])
            };
            let is_solid = pixels().all(|pixel| *pixel == rows[0][left]);
            tiles.push(is_solid.into());
            let sent = pixels().take(if is_solid { 1 } else { usize::MAX });
            sent.for_each(|pixel| tiles.extend(&layout.bytes(*pixel)[compact.clone()]));
        }
        self.0.write_all(&tiles).and_then(|()| self.0.flush())?;
        output.extend(
            u32::try_from(self.0.get_ref().len())
                .map_err(io::Error::other)?
                .to_be_bytes(),
        );
        output.append(self.0.get_mut());
        Ok(())
    }
}
