//! Turns our pixels into the format and the encoding that a client wants.

use std::io::{self, Write};
use std::ops::Range;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use zerocopy::IntoBytes;
use zerocopy::big_endian::U16;

use super::rfb::{PixelFormat, SetColourMapEntries, server_message};

/// The width and height of ZRLE's tiles.
pub(super) const TILE_SIZE: usize = 64;

/// The format that a client gets unless it asks for another. It is that of our own pixels.
pub(super) const SERVER_FORMAT: PixelFormat = PixelFormat {
    bits_per_pixel: 32,
    depth: 24,
    big_endian_flag: 0,
    true_colour_flag: 1,
    red_max: U16::new(255),
    green_max: U16::new(255),
    blue_max: U16::new(255),
    red_shift: 16,
    green_shift: 8,
    blue_shift: 0,
    padding: [0; 3],
};

/// Red, green and blue in an index into our colour map. The map is fixed, so an index can be
/// computed as if it were a true colour.
const MAPPED_CHANNELS: [Channel; 3] = [
    Channel { max: 7, shift: 0 },
    Channel { max: 7, shift: 3 },
    Channel { max: 3, shift: 6 },
];
const COLOUR_MAP_LENGTH: u16 = 256;

/// Where one of red, green and blue is in a client's pixel.
#[derive(Clone, Copy)]
struct Channel {
    max: u32,
    shift: u8,
}

impl Channel {
    fn new(max: U16, shift: u8) -> Self {
        Self {
            max: max.get().into(),
            shift,
        }
    }

    /// Rounds an 8-bit intensity to the channel's range, and moves it to the channel's bits.
    fn encode(self, intensity: u8) -> u32 {
        ((u32::from(intensity) * self.max + 127) / 255) << self.shift
    }

    /// Returns the channel's 8-bit intensity in a pixel.
    fn decode(self, pixel: u32) -> u8 {
        let value = (pixel >> self.shift) & self.max;
        u8::try_from(value * 255 / self.max).unwrap_or(u8::MAX)
    }
}

/// Converts pixels to a [`PixelFormat`] that has been checked.
#[derive(Clone, Copy)]
pub(super) struct PixelEncoder {
    bytes_per_pixel: usize,
    depth: u8,
    is_big_endian: bool,
    /// The client looks pixels up in the map that [`colour_map_message`] sets.
    pub(super) needs_colour_map: bool,
    /// Red, green and blue.
    channels: [Channel; 3],
}

impl Default for PixelEncoder {
    fn default() -> Self {
        Self::new(&SERVER_FORMAT).expect("our own format is valid")
    }
}

impl PixelEncoder {
    /// Returns `None` for a format that cannot be served.
    pub(super) fn new(format: &PixelFormat) -> Option<Self> {
        let bits = format.bits_per_pixel;
        let is_true_colour = format.true_colour_flag != 0;
        if !is_true_colour && bits == 8 {
            return Some(Self {
                bytes_per_pixel: 1,
                depth: format.depth,
                is_big_endian: false,
                needs_colour_map: true,
                channels: MAPPED_CHANNELS,
            });
        }

        let channels = [
            Channel::new(format.red_max, format.red_shift),
            Channel::new(format.green_max, format.green_shift),
            Channel::new(format.blue_max, format.blue_shift),
        ];
        let channels_fit = channels.iter().all(|channel| channel.shift < bits);
        if !(is_true_colour && matches!(bits, 8 | 16 | 32) && channels_fit) {
            return None;
        }
        Some(Self {
            bytes_per_pixel: (bits / 8).into(),
            depth: format.depth,
            is_big_endian: format.big_endian_flag != 0,
            needs_colour_map: false,
            channels,
        })
    }

    /// Converts one pixel. Only the first `bytes_per_pixel` of the result count.
    fn encode(&self, pixel: u32) -> [u8; 4] {
        let [blue, green, red, _] = pixel.to_le_bytes();
        let [red_channel, green_channel, blue_channel] = self.channels;
        let value =
            red_channel.encode(red) | green_channel.encode(green) | blue_channel.encode(blue);
        if self.is_big_endian {
            let unused_bits = 32 - 8 * self.bytes_per_pixel;
            (value << unused_bits).to_be_bytes()
        } else {
            value.to_le_bytes()
        }
    }

    /// Appends pixels in the raw encoding.
    pub(super) fn append(&self, pixels: impl IntoIterator<Item = u32>, output: &mut Vec<u8>) {
        for pixel in pixels {
            output.extend(&self.encode(pixel)[..self.bytes_per_pixel]);
        }
    }

    /// Returns which bytes make ZRLE's `CPIXEL`: three of four, if the other is never used.
    fn cpixel_bytes(&self) -> Range<usize> {
        let may_be_shortened = self.bytes_per_pixel == 4 && self.depth <= 24;
        let white = self.encode(u32::MAX);
        match white {
            [.., 0] if may_be_shortened => 0..3,
            [0, ..] if may_be_shortened => 1..4,
            _ => 0..self.bytes_per_pixel,
        }
    }
}

/// Returns the message that sets all of a client's colour map.
pub(super) fn colour_map_message() -> Vec<u8> {
    let header = SetColourMapEntries {
        message_type: server_message::SET_COLOUR_MAP_ENTRIES,
        padding: 0,
        first_colour: U16::ZERO,
        number_of_colours: COLOUR_MAP_LENGTH.into(),
    };
    let mut message = header.as_bytes().to_vec();
    for index in 0..COLOUR_MAP_LENGTH {
        for channel in MAPPED_CHANNELS {
            // Repeating the byte widens it to 16 bits.
            message.extend([channel.decode(index.into()); 2]);
        }
    }
    message
}

/// The ZRLE encoding (RFC 6143, section 7.7.6). One zlib stream lasts for a whole connection.
pub(super) struct ZrleEncoder {
    zlib: ZlibEncoder<Vec<u8>>,
}

impl ZrleEncoder {
    // Of ZRLE's kinds of tile we only use these two, and leave the rest of the work to zlib.
    const RAW_TILE: u8 = 0;
    const SOLID_TILE: u8 = 1;

    pub(super) fn new() -> Self {
        Self {
            zlib: ZlibEncoder::new(Vec::new(), Compression::fast()),
        }
    }

    /// Appends the rows of a rectangle that is at most one tile high.
    pub(super) fn append(
        &mut self,
        rows: &[&[u32]],
        encoder: &PixelEncoder,
        output: &mut Vec<u8>,
    ) -> io::Result<()> {
        let width = rows[0].len();
        let cpixel = encoder.cpixel_bytes();
        let mut tiles = Vec::new();
        for left in (0..width).step_by(TILE_SIZE) {
            let right = width.min(left + TILE_SIZE);
            let tile_rows = rows.iter().map(|row| &row[left..right]);
            let first = rows[0][left];
            if tile_rows.clone().flatten().all(|pixel| *pixel == first) {
                tiles.push(Self::SOLID_TILE);
                tiles.extend(&encoder.encode(first)[cpixel.clone()]);
                continue;
            }
            tiles.push(Self::RAW_TILE);
            for row in tile_rows {
                for pixel in row {
                    tiles.extend(&encoder.encode(*pixel)[cpixel.clone()]);
                }
            }
        }

        self.zlib.write_all(&tiles)?;
        self.zlib.flush()?;
        let compressed = self.zlib.get_mut();
        let length = u32::try_from(compressed.len()).map_err(io::Error::other)?;
        output.extend(length.to_be_bytes());
        output.append(compressed);
        Ok(())
    }
}
