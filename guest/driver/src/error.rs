//! The ways in which a driver's request can fail.

use despina_wire::gpu::CommandType;
use despina_wire::neptune::{DecodeError, HResult};

/// Why a driver gave up. `Device` means that the device broke a rule which Windows relies on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the device {0}")]
    Device(&'static str),
    #[error("the device answered {request:?} with {response:?}")]
    Refused {
        request: CommandType,
        response: CommandType,
    },
    #[error("the device did not answer in time")]
    Timeout,
    #[error("the host has ended the Neptune context")]
    ContextLost,
    #[error("{0} failed with {1:?}")]
    Call(&'static str, HResult),
    #[error("a reply is malformed: {0}")]
    Reply(#[from] DecodeError),
    #[error("there is no room for {0}")]
    NoRoom(&'static str),
    #[error("the TPM answered with code {0:#x}")]
    Tpm(u32),
}

pub type Result<T> = core::result::Result<T, Error>;

/// Turns a failed `HRESULT` into an error that names the call.
pub(crate) fn check_hresult(call: &'static str, result: HResult) -> Result<()> {
    result.check().map_err(|result| Error::Call(call, result))
}
