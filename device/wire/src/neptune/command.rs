//! How commands and replies are framed.

use alloc::vec::Vec;
use core::fmt::Debug;
use core::ops::RangeInclusive;

use zerocopy::{FromBytes, IntoBytes};

use super::types::{DeviceContextType, FeatureLevel};
use super::{Bool, Done, FloatResult, HResult, InterfaceType, ObjectId, Wide, WideResult, Wire};

open_enum! {
    /// What a command is. The named ones are the transport's; the rest are calls.
    CommandType {
        SET_REPLY_STREAM = 0x0000_0000,
        CREATE_RING = 0x0001_0000,
        DESTROY_RING = 0x0001_0001,
        NOTIFY_RING = 0x0001_0002,
        WRITE_RING_EXTRA = 0x0001_0003,
        WAIT_RING_SEQNO = 0x0001_0004,
        SUBMIT_VQ_SEQNO = 0x0001_0005,
        WAIT_VQ_SEQNO = 0x0001_0006,
        WAIT_PEER = 0x0001_0007,
        RELEASE = 0x0002_0000,
        QUERY_INTERFACE = 0x0002_0001,
        GET_SHADER_IDENTIFIER = 0x0002_0002,
        UPDATE = 0x0003_0000,
        MAP = 0x0003_0001,
        UNMAP = 0x0003_0002,
        EXECUTE_STREAM = 0x0003_0003,
        CREATE_HEAP_FROM_SHMEM = 0x0003_0004,
        BIND_BUFFER_SHMEM = 0x0003_0005,
        EXPORT_BLOB = 0x0004_0000,
        OPEN_RES = 0x0004_0001,
        /// Sent at start-up by guests from before Triton, which needed swap chains on the host.
        LEGACY_DISPLAY_INFO = 0x0004_0002,
        EVENT_REGISTER = 0x0005_0000,
        ARM_FENCE = 0x0005_0001,
        EVENT_RELEASE = 0x0005_0002,
        GATE_WAIT = 0x0005_0003,
        REGISTER_QUERY = 0x0006_0000,
        UNREGISTER_QUERY = 0x0006_0001,
        REGISTER_FENCE = 0x0006_0002,
    }
}

impl CommandType {
    /// Whether the command is the transport's. Only calls have a high byte.
    #[inline]
    pub fn is_transport(self) -> bool {
        self.0 >> 24 == 0
    }

    /// Whether the command is one of Direct3D 12's functions or methods.
    #[inline]
    pub fn is_d3d12(self) -> bool {
        const FUNCTIONS: RangeInclusive<u32> = 0x0300_0000..=0x0300_00ff;
        const METHODS: RangeInclusive<u32> = 0xff00_7700..=0xff00_bfff;
        METHODS.contains(&self.0) || FUNCTIONS.contains(&self.0)
    }
}

open_flags! {
    /// The flags in a command's header.
    CommandFlags {
        /// The guest waits for a reply.
        REPLY = 1,
    }
}

layouts! {
    /// Begins every command.
    Header {
        kind: CommandType,
        flags: CommandFlags,
        /// The object that a method is called on.
        object: ObjectId,
        /// The size of the whole command, in bytes.
        size: u32,
        reserved: u32,
    }
}

/// Why a stream could not be cut into commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FramingError {
    #[error("only {0} bytes remain, too few for a command header")]
    NoHeader(usize),
    #[error("a command gives its size as {0}, which is not a multiple of 4 of at least 24")]
    BadSize(u32),
    #[error("a command gives its size as {size}, but only {available} bytes remain")]
    Truncated { size: u32, available: usize },
}

/// One command, in memory that the guest can no longer change.
#[derive(Clone, Copy, Debug)]
pub struct Command<'a> {
    pub header: Header,
    pub body: &'a [u32],
}

impl<'a> Command<'a> {
    const HEADER_WORDS: usize = size_of::<Header>() / 4;

    /// The commands of a stream, up to the first that is not framed as it must be.
    pub fn iter(mut stream: &'a [u32]) -> impl Iterator<Item = Self> {
        core::iter::from_fn(move || {
            let (command, rest) = Self::split_first(stream).ok()?;
            stream = rest;
            Some(command)
        })
    }

    /// Returns the first command of a stream, and what follows it.
    #[inline]
    pub fn split_first(stream: &'a [u32]) -> Result<(Self, &'a [u32]), FramingError> {
        let available = size_of_val(stream);
        let (header, _) = Header::read_from_prefix(stream.as_bytes())
            .map_err(|_| FramingError::NoHeader(available))?;

        let size = header.size;
        if !size.is_multiple_of(4) || (size as usize) < size_of::<Header>() {
            return Err(FramingError::BadSize(size));
        }

        let (words, rest) = stream
            .split_at_checked(size as usize / 4)
            .ok_or(FramingError::Truncated { size, available })?;
        let body = &words[Self::HEADER_WORDS..];
        Ok((Self { header, body }, rest))
    }

    #[inline]
    pub fn wants_reply(&self) -> bool {
        self.header.flags.contains(CommandFlags::REPLY)
    }
}

/// Appends a command whose body is whatever `body` appends.
///
/// # Panics
/// If the command is 4 GiB or larger.
#[inline]
pub fn encode_command(stream: &mut Vec<u8>, header: Header, body: impl FnOnce(&mut Vec<u8>)) {
    let start = stream.len();
    stream.extend_from_slice(header.as_bytes());
    body(stream);

    let size = u32::try_from(stream.len() - start).expect("a command is smaller than 4 GiB");
    let size_field = start + core::mem::offset_of!(Header, size);
    stream[size_field..][..size_of::<u32>()].copy_from_slice(size.as_bytes());
}

/// The inputs of a Direct3D function or method.
pub trait Call<'a>: Wire<'a> + Debug {
    const TYPE: CommandType;
    const NAME: &'static str;
    /// Whether a guest with one ring asks for the reply. The host goes by the header's flag alone.
    const GUEST_WAITS: bool;
    /// The interface that declares the method.
    type Target: InterfaceType;
    type Reply: Reply;

    /// Calls `each` with every id that the guest chose for an object that the call returns.
    fn new_ids(&self, each: impl FnMut(ObjectId));
}

/// What follows the echoed command type in a reply: the return value, then the outputs.
pub trait Reply: for<'a> Wire<'a> + Debug + Default {
    /// The reply to a call that did not run. Only an `HRESULT` can say so; other results are zero.
    fn failed(_result: HResult) -> Self {
        Self::default()
    }
}

impl Reply for HResult {
    fn failed(result: HResult) -> Self {
        result
    }
}

impl Reply for Done {}
impl Reply for u32 {}
impl Reply for i32 {}
impl Reply for Bool {}
impl Reply for WideResult {}
impl Reply for FloatResult {}
impl Reply for FeatureLevel {}
impl Reply for DeviceContextType {}
impl<T: for<'a> Wire<'a> + Debug + Default> Reply for Wide<T> {}
