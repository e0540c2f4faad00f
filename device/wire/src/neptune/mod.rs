//! Neptune: Direct3D's COM calls, and the transport commands around them, as bytes.

pub mod calls;
pub mod capture;
mod codec;
mod command;
mod formats;
pub mod interfaces;
pub mod ring;
pub mod transport;
pub mod types;
mod values;

pub use codec::{DecodeError, Leaf, Reader, Sink, Wire, Writer};
pub use command::{
    Call, Command, CommandFlags, CommandType, FramingError, Header, Reply, encode_command,
};
pub use formats::Packing;
pub use interfaces::{Id, Interface, InterfaceType, Is, ObjectId};
pub use values::{
    BareCount, Blob, Bool, Bytes, Done, EventToken, FloatResult, Guid, HResult, Handle, Omissible,
    Present, Reference, SinceV2, Text, WideName, WideResult,
};
