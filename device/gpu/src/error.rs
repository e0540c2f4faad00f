//! Why a request fails: the cause for the log, and the status for the guest.

use despina_renderer::{CapsetId, ContextId, PixelFormat, Rect, ResourceId};
use despina_wire::gpu::{CommandType, ScanoutId};

/// Why the device refuses a request. The text follows the command's name in the log.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RequestError {
    #[error("there is no such command")]
    UnknownCommand,
    #[error("it is too short")]
    Truncated,
    #[error("there is no resource {0}")]
    UnknownResource(ResourceId),
    #[error("resource id {0} is zero or in use")]
    ResourceIdInUse(ResourceId),
    #[error("there is no context {0} that can do this")]
    UnknownContext(ContextId),
    #[error("there is no scanout {0}")]
    UnknownScanout(ScanoutId),
    #[error("there is no capset {0:?} of that version")]
    UnknownCapset(CapsetId),
    #[error("there is no pixel format {0:?}")]
    UnknownFormat(PixelFormat),
    #[error("{0:?} is empty, or not within an image of {1} by {2}")]
    BadRect(Rect, u32, u32),
    #[error("{0}")]
    Parameter(&'static str),
    /// The text starts with "many" or "much".
    #[error("the guest has too {0}")]
    Limit(&'static str),
    #[error("the device was reset")]
    Reset,
    #[error(transparent)]
    Renderer(#[from] despina_renderer::Error),
}

impl RequestError {
    /// The error response that the guest gets.
    pub(crate) fn response(&self) -> CommandType {
        match self {
            Self::UnknownResource(_) | Self::ResourceIdInUse(_) => {
                CommandType::ERR_INVALID_RESOURCE_ID
            }
            Self::UnknownContext(_) => CommandType::ERR_INVALID_CONTEXT_ID,
            Self::UnknownScanout(_) => CommandType::ERR_INVALID_SCANOUT_ID,
            Self::Truncated
            | Self::UnknownCapset(_)
            | Self::UnknownFormat(_)
            | Self::BadRect(..)
            | Self::Parameter(_) => CommandType::ERR_INVALID_PARAMETER,
            Self::Limit(_) | Self::Renderer(despina_renderer::Error::Host(_)) => {
                CommandType::ERR_OUT_OF_MEMORY
            }
            Self::UnknownCommand | Self::Reset | Self::Renderer(_) => CommandType::ERR_UNSPEC,
        }
    }
}
