//! The parameters and results of calls that are not plain numbers, pointers or arrays, and so have
//! an encoding of their own.

use alloc::vec::Vec;
use core::fmt;
use core::ops::Deref;

use zerocopy::IntoBytes;

use super::ObjectId;
use crate::codec::{DecodeError, EMPTY_ARRAY, Reader, Sink, ValueKind, Wire, WireVersion};

open_enum! {
    /// The result of a COM call.
    HResult {
        OK = 0,
        FALSE = 1,
        NOT_IMPLEMENTED = 0x8000_4001,
        NO_INTERFACE = 0x8000_4002,
        FAIL = 0x8000_4005,
        OUT_OF_MEMORY = 0x8007_000e,
        INVALID_ARG = 0x8007_0057,
        INSUFFICIENT_BUFFER = 0x8007_007a,
        INVALID_CALL = 0x887a_0001,
        NOT_FOUND = 0x887a_0002,
        MORE_DATA = 0x887a_0003,
        UNSUPPORTED = 0x887a_0004,
        DEVICE_REMOVED = 0x887a_0005,
        WAS_STILL_DRAWING = 0x887a_000a,
    }
}

impl HResult {
    /// Windows's `FAILED`.
    pub fn is_failure(self) -> bool {
        self.0.cast_signed() < 0
    }

    /// Turns a failure into an error, for use with `?`.
    pub fn check(self) -> Result<(), Self> {
        if self.is_failure() { Err(self) } else { Ok(()) }
    }
}

open_enum! {
    /// Windows's `BOOL`: anything but zero is true.
    Bool {
        FALSE = 0,
        TRUE = 1,
    }
}

identifier! {
    /// A Windows handle, which means nothing on the host.
    Handle(u64)
}

identifier! {
    /// The guest's name for an event. Zero is none.
    EventToken(u64)
}

/// The length of an array whose elements have no encoding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BareCount(pub u64);

impl Wire<'_> for BareCount {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        match u64::decode(reader)? {
            EMPTY_ARRAY => Ok(Self(0)),
            count => Ok(Self(count)),
        }
    }

    fn encode(&self, sink: &mut impl Sink) {
        self.0.encode(sink);
    }
}

/// Raw bytes in a command. Logs show only how many there are.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Blob<'a>(pub &'a [u8]);

impl Deref for Blob<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0
    }
}

impl fmt::Debug for Blob<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "<{} bytes>", self.len())
    }
}

impl<'a> Wire<'a> for Blob<'a> {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let length = reader.count()?;
        reader.bytes(length).map(Self)
    }

    fn encode(&self, sink: &mut impl Sink) {
        sink.put_count(self.len());
        sink.put(ValueKind::Bytes, self);
    }
}

/// Raw bytes in a reply.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bytes(pub Vec<u8>);

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }
}

impl Wire<'_> for Bytes {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self(reader.read::<Blob>()?.to_vec()))
    }

    fn encode(&self, sink: &mut impl Sink) {
        Blob(&self.0).encode(sink);
    }
}

/// A C string without its terminator, or null.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Text<'a>(pub Option<&'a [u8]>);

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self(Some(text.as_bytes()))
    }
}

impl fmt::Debug for Text<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(text) => write!(formatter, "\"{}\"", text.escape_ascii()),
            None => formatter.write_str("null"),
        }
    }
}

impl<'a> Wire<'a> for Text<'a> {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        // The last byte is the terminator, whatever it holds.
        let Blob(bytes) = reader.read()?;
        let Some((_, text)) = bytes.split_last() else {
            return Ok(Self(None));
        };
        let before_first_zero = text.split(|&byte| byte == 0).next();
        Ok(Self(before_first_zero))
    }

    fn encode(&self, sink: &mut impl Sink) {
        let terminated = self.0.map(|text| [text, &[0]].concat()).unwrap_or_default();
        sink.put_count(terminated.len());
        sink.put(ValueKind::Text, &terminated);
    }
}

/// `WCHAR[128]`. Its units have 2 bytes on the wire, and 4 in DXVK-native's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct WideName(pub [u32; Self::LENGTH]);

impl WideName {
    const LENGTH: usize = 128;
}

impl Default for WideName {
    fn default() -> Self {
        Self([0; Self::LENGTH])
    }
}

impl Wire<'_> for WideName {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        if reader.count()? != Self::LENGTH {
            return Err(DecodeError::WrongLength);
        }
        Ok(Self(reader.plain::<[u16; Self::LENGTH]>()?.map(u32::from)))
    }

    fn encode(&self, sink: &mut impl Sink) {
        const REPLACEMENT_CHARACTER: u16 = 0xfffd;
        let narrow = |unit| u16::try_from(unit).unwrap_or(REPLACEMENT_CHARACTER);
        sink.put_count(Self::LENGTH);
        sink.put(ValueKind::Utf16, self.0.map(narrow).as_bytes());
    }
}

/// An array of fixed length that may be null.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Omissible<T, const N: usize>(pub Option<[T; N]>);

impl<'a, T: Wire<'a> + Copy + Default, const N: usize> Wire<'a> for Omissible<T, N> {
    #[inline]
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        // The array reads its own count, so the count is only peeked at here.
        let count = reader.clone().plain::<u64>()?;
        if count != 0 {
            return Ok(Self(Some(reader.read()?)));
        }
        reader.plain::<u64>()?;
        Ok(Self(None))
    }

    fn encode(&self, sink: &mut impl Sink) {
        match &self.0 {
            Some(elements) => elements.encode(sink),
            None => sink.put_count(0),
        }
    }
}

/// An output pointer. The host cannot tell whether the caller passed null, so it always sends a
/// value.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Present<T>(pub T);

impl<'a, T: Wire<'a> + Default> Wire<'a> for Present<T> {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(Self(reader.read::<Option<T>>()?.unwrap_or_default()))
    }

    fn encode(&self, sink: &mut impl Sink) {
        sink.put_count(1);
        self.0.encode(sink);
    }
}

/// Something that wire version 1 does not send.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SinceV2<T>(pub T);

impl<'a, T: Wire<'a> + Default> Wire<'a> for SinceV2<T> {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        if reader.version() >= WireVersion::V2 {
            reader.read().map(Self)
        } else {
            Ok(Self::default())
        }
    }

    fn encode(&self, sink: &mut impl Sink) {
        if sink.version() >= WireVersion::V2 {
            self.0.encode(sink);
        }
    }
}

wire_struct! {
    /// The id that the host gave to an object that a call returned, and that object's oldest id.
    /// All zeros for null.
    #[derive(Copy)]
    Reference {
        id: ObjectId,
        primary_id: ObjectId,
        interface_number: u32,
        padding: u32,
    }
}

/// The result of a method that returns nothing: a zero word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Done;

impl From<()> for Done {
    fn from((): ()) -> Self {
        Self
    }
}

impl Wire<'_> for Done {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        reader.words(1).map(|_| Self)
    }

    fn encode(&self, sink: &mut impl Sink) {
        sink.put(ValueKind::Count, &[0; 4]);
    }
}

/// A 64-bit result, which follows a zero word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WideResult(pub u64);

impl From<u64> for WideResult {
    fn from(value: u64) -> Self {
        Self(value)
    }
}

impl Wire<'_> for WideResult {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        reader.read::<Done>()?;
        reader.read().map(Self)
    }

    fn encode(&self, sink: &mut impl Sink) {
        Done.encode(sink);
        self.0.encode(sink);
    }
}

/// A result that is a structure or an address, which also follows a zero word.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Wide<T>(pub T);

impl<'a, T: Wire<'a>> Wire<'a> for Wide<T> {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        reader.read::<Done>()?;
        reader.read().map(Self)
    }

    fn encode(&self, sink: &mut impl Sink) {
        Done.encode(sink);
        self.0.encode(sink);
    }
}

identifier! {
    /// A float result, which Neptune converts to an integer.
    FloatResult(i32)
}

impl From<f32> for FloatResult {
    #[expect(
        clippy::cast_possible_truncation,
        reason = "the protocol drops the fraction"
    )]
    fn from(value: f32) -> Self {
        Self(value as i32)
    }
}
