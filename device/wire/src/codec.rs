//! How numbers, pointers and arrays become bytes in Neptune's stream.
//!
//! Everything is packed in 4-byte steps, so nothing is aligned to 8. Padding holds garbage.
//!
//! The module lies outside `neptune` because every id and enum that `macros` declares has an
//! encoding, virtio-gpu's included.

use alloc::vec::Vec;

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

open_enum! {
    /// The version of Neptune. A guest only talks to a host that advertises exactly its own.
    WireVersion {
        V1 = 1,
        V2 = 2,
    }
}

/// Later guests send this count for an array that is there but has no elements.
pub(crate) const EMPTY_ARRAY: u64 = u64::MAX;

/// Why a command's body could not be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("it ends before its last parameter")]
    Truncated,
    #[error("an array of fixed length has another length")]
    WrongLength,
}

/// What a piece of an encoding stands for. Only sinks that show values need to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    Integer,
    Float,
    Guid,
    /// A length, or a pointer's presence.
    Count,
    Bytes,
    Text,
    Utf16,
}

/// Takes an encoding, piece by piece.
pub trait Sink {
    /// Appends the bytes, and padding up to a multiple of 4.
    fn put(&mut self, kind: ValueKind, bytes: &[u8]);

    /// The version to encode for.
    fn version(&self) -> WireVersion {
        WireVersion::V1
    }

    /// Appends an array's length, or 0 or 1 for a pointer.
    #[inline]
    fn put_count(&mut self, count: usize) {
        self.put(ValueKind::Count, (count as u64).as_bytes());
    }
}

impl Sink for Vec<u8> {
    #[inline]
    fn put(&mut self, _: ValueKind, bytes: &[u8]) {
        let padding = bytes.len().wrapping_neg() % 4;
        self.extend_from_slice(bytes);
        self.extend_from_slice(&[0; 3][..padding]);
    }
}

/// Appends to a vector in a given wire version. The vector by itself takes version 1.
pub struct Writer<'a>(pub &'a mut Vec<u8>, pub WireVersion);

impl Sink for Writer<'_> {
    #[inline]
    fn put(&mut self, kind: ValueKind, bytes: &[u8]) {
        self.0.put(kind, bytes);
    }

    fn version(&self) -> WireVersion {
        self.1
    }
}

/// A value with a Neptune encoding. The value may borrow from the words that it was decoded from.
pub trait Wire<'a>: Sized {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError>;
    fn encode(&self, sink: &mut impl Sink);
}

/// A cursor over words that the guest can no longer change.
#[derive(Clone, Debug)]
pub struct Reader<'a> {
    rest: &'a [u32],
    version: WireVersion,
}

impl<'a> Reader<'a> {
    /// A reader of wire version 1.
    #[inline]
    pub fn new(words: &'a [u32]) -> Self {
        Self::in_version(words, WireVersion::V1)
    }

    #[inline]
    pub fn in_version(words: &'a [u32], version: WireVersion) -> Self {
        Self {
            rest: words,
            version,
        }
    }

    pub fn version(&self) -> WireVersion {
        self.version
    }

    /// The words that have not been read.
    #[inline]
    pub fn rest(&self) -> &'a [u32] {
        self.rest
    }

    /// Decodes the next value.
    #[inline]
    pub fn read<T: Wire<'a>>(&mut self) -> Result<T, DecodeError> {
        T::decode(self)
    }

    /// Takes whole words.
    #[inline]
    pub fn words(&mut self, count: usize) -> Result<&'a [u32], DecodeError> {
        self.rest.split_off(..count).ok_or(DecodeError::Truncated)
    }

    /// Takes bytes and the padding after them.
    #[inline]
    pub fn bytes(&mut self, length: usize) -> Result<&'a [u8], DecodeError> {
        Ok(&self.words(length.div_ceil(4))?.as_bytes()[..length])
    }

    /// Takes a value whose bytes in memory are its bytes on the wire.
    #[inline]
    pub fn plain<T: FromBytes>(&mut self) -> Result<T, DecodeError> {
        T::read_from_bytes(self.bytes(size_of::<T>())?).map_err(|_| DecodeError::Truncated)
    }

    /// As [`Reader::plain`], for a layout that grew: older guests send only `shortest` bytes, and
    /// the rest reads as zero.
    pub fn plain_or_shorter<T: FromBytes + IntoBytes>(
        &mut self,
        shortest: usize,
    ) -> Result<T, DecodeError> {
        let length = size_of_val(self.rest).clamp(shortest, size_of::<T>());
        let sent = self.bytes(length)?;

        let mut value = <T as FromZeros>::new_zeroed();
        value.as_mut_bytes()[..sent.len()].copy_from_slice(sent);
        Ok(value)
    }

    /// Takes an array's count, which is then known to be no more than the bytes that remain.
    #[inline]
    pub fn count(&mut self) -> Result<usize, DecodeError> {
        let count = self.plain::<u64>()?;
        match usize::try_from(count) {
            Ok(count) if count <= size_of_val(self.rest) => Ok(count),
            _ if count == EMPTY_ARRAY => Ok(0),
            _ => Err(DecodeError::Truncated),
        }
    }
}

macro_rules! numbers {
    ($kind:ident: $($number:ty),*) => {$(
        impl Wire<'_> for $number {
            #[inline]
            fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
                reader.plain()
            }

            #[inline]
            fn encode(&self, sink: &mut impl Sink) {
                sink.put(ValueKind::$kind, self.as_bytes());
            }
        }
    )*};
}
numbers!(Integer: u8, u16, u32, i32, u64, i64);
numbers!(Float: f32);

/// A pointer to one value.
impl<'a, T: Wire<'a>> Wire<'a> for Option<T> {
    #[inline]
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        if reader.plain::<u64>()? == 0 {
            return Ok(None);
        }
        reader.read().map(Some)
    }

    fn encode(&self, sink: &mut impl Sink) {
        sink.put_count(self.is_some().into());
        if let Some(value) = self {
            value.encode(sink);
        }
    }
}

fn encode_array<'a, T: Wire<'a>>(elements: &[T], sink: &mut impl Sink) {
    sink.put_count(elements.len());
    for element in elements {
        element.encode(sink);
    }
}

/// An array of fixed length, which is still sent with its count.
impl<'a, T: Wire<'a> + Copy + Default, const N: usize> Wire<'a> for [T; N] {
    #[inline]
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        if reader.plain::<u64>()? != N as u64 {
            return Err(DecodeError::WrongLength);
        }
        let mut elements = [T::default(); N];
        for element in &mut elements {
            *element = reader.read()?;
        }
        Ok(elements)
    }

    fn encode(&self, sink: &mut impl Sink) {
        encode_array(self, sink);
    }
}

/// An array whose elements lie on the wire as they do in memory. Null and empty are the same.
impl<'a, T: Wire<'a> + FromBytes + Immutable> Wire<'a> for &'a [T] {
    #[inline]
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        const { assert!(size_of::<T>().is_multiple_of(4) && align_of::<T>() <= 4) };
        let count = reader.count()?;
        let words = reader.words(count * (size_of::<T>() / 4))?;
        <[T]>::ref_from_bytes_with_elems(words.as_bytes(), count)
            .map_err(|_| DecodeError::Truncated)
    }

    fn encode(&self, sink: &mut impl Sink) {
        encode_array(self, sink);
    }
}

/// Any other array. The vector grows as elements are read, so a false count allocates nothing.
impl<'a, T: Wire<'a>> Wire<'a> for Vec<T> {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        (0..reader.count()?).map(|_| reader.read()).collect()
    }

    fn encode(&self, sink: &mut impl Sink) {
        encode_array(self, sink);
    }
}
