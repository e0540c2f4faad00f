//! Neptune: Direct3D's COM calls, and the transport commands around them, as bytes.
//!
//! A guest writes commands to a [`ring`]. Each starts with a [`Header`], and its body is either one
//! of the [`transport`]'s or one of Direct3D's [`calls`]. The calls, their [`types`] and [`d3d12`] types, and their
//!
//! [`interfaces`] are generated from the description in `device/idl`. A [`capture`] is a file of
//! such commands.

pub mod c;
pub mod calls;
pub mod capture;
mod command;
pub mod d3d12;
mod formats;
mod guid;
pub mod interfaces;
pub mod ring;
pub mod root_signature;
pub mod transport;
pub mod types;
mod values;

pub use command::{
    Call, Command, CommandFlags, CommandType, FramingError, Header, Reply, encode_command,
};
pub use formats::Packing;
pub use guid::Guid;
pub use interfaces::{Id, Interface, InterfaceType, Is, ObjectId};
pub use values::{
    BareCount, Blob, Bool, Bytes, Done, EventToken, FloatResult, HResult, Handle, Omissible,
    Present, Reference, SinceV2, Text, Wide, WideName, WideResult,
};

pub use crate::codec::{DecodeError, Reader, Sink, ValueKind, Wire, Writer};
