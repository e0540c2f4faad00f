//! The GUIDs that name COM interfaces and private data.

use core::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::codec::{DecodeError, Reader, Sink, ValueKind, Wire};

/// Windows's `GUID`. The first three fields are little-endian, unlike those of a UUID.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Guid {
    data1: u32,
    data2: u16,
    data3: u16,
    data4: [u8; 8],
}

impl Guid {
    /// Takes the digits in the order in which they are written.
    pub const fn from_u128(digits: u128) -> Self {
        let [a, b, c, d, e, f, g, h, data4 @ ..] = digits.to_be_bytes();
        Self {
            data1: u32::from_be_bytes([a, b, c, d]),
            data2: u16::from_be_bytes([e, f]),
            data3: u16::from_be_bytes([g, h]),
            data4,
        }
    }
}

impl fmt::Debug for Guid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            data1,
            data2,
            data3,
            data4,
        } = self;
        let [a, b, rest @ ..] = data4;
        write!(
            formatter,
            "{data1:08x}-{data2:04x}-{data3:04x}-{a:02x}{b:02x}-"
        )?;
        for byte in rest {
            write!(formatter, "{byte:02x}")?;
        }
        Ok(())
    }
}

impl Wire<'_> for Guid {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        reader.plain()
    }

    fn encode(&self, sink: &mut impl Sink) {
        sink.put(ValueKind::Guid, self.as_bytes());
    }
}
