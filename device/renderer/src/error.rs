//! Why a renderer could not do what the device asked.

use despina_wire::gpu::{BlobId, Rect};

/// A renderer's failure. The device logs it, and answers the guest with an error response.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the context has exported nothing as blob {0}")]
    UnknownBlob(BlobId),
    #[error("{0:?} is not within the image")]
    OutsideImage(Rect),
    #[error("the image's format cannot be shown or copied")]
    OpaqueImage,
    #[error("{0}")]
    Refused(&'static str),
    #[error("the GPU did not answer in time")]
    Timeout,
    #[error("the GPU failed: {0}")]
    Gpu(String),
    #[error(transparent)]
    Host(#[from] std::io::Error),
}
