//! What a virtio-gpu device and its renderers share. A renderer sees no virtqueue, and the device no graphics API.

mod completion;
mod convert;
#[doc(hidden)]
pub mod guest_log;
mod image;
mod pixels;
mod shared_memory;

use std::sync::Arc;

pub use completion::{Completion, Outcome};
pub use despina_wire::gpu::{BlobId, CapsetId, ContextId, PixelFormat, Rect, ResourceId, Timeline};
pub use image::{Image, Texture};
pub use pixels::{LentBytes, Picture, Rows};
pub use shared_memory::{SharedMemory, SharedRange};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the context has exported nothing as blob {0}")]
    UnknownBlob(BlobId),
    #[error("{0:?} is not within the image")]
    OutsideImage(Rect),
    #[error("the image's format cannot be shown or copied")]
    OpaqueImage,
    #[error("the GPU did not answer in time")]
    Timeout,
    #[error("the GPU failed: {0}")]
    Gpu(String),
    #[error(transparent)]
    Host(#[from] std::io::Error),
}

/// What a guest reads to learn that a renderer is there, and what it can do.
#[derive(Clone, Debug)]
pub struct Capset {
    pub id: CapsetId,
    pub version: u32,
    pub data: Vec<u8>,
}

/// What holds a resource's contents. It lives for as long as anyone uses it, whatever the guest does.
#[derive(Clone)]
pub enum Storage {
    Memory(Arc<SharedMemory>),
    Image(Arc<Image>),
}

/// Runs the command streams of one capset.
///
/// The device calls a renderer and its contexts on its control thread, so **none of their methods may wait**, nor
/// may dropping a context.
pub trait Renderer: Send {
    fn capset(&self) -> Capset;

    /// Guests make many contexts that they never use, so this must be cheap.
    fn create_context(&mut self, id: ContextId) -> Result<Box<dyn Context>, Error>;
}

/// One guest process's state in a renderer. Dropping it frees everything and completes what is pending.
pub trait Context: Send {
    /// Provides the storage of a blob that lives on the host. The device then attaches it.
    fn create_blob(&mut self, blob: BlobId, size: u64) -> Result<Storage, Error>;

    /// Lets the context's commands name a resource.
    fn attach(&mut self, resource: ResourceId, storage: Storage);

    fn detach(&mut self, resource: ResourceId);

    /// Runs commands, and drops `done` when they have run and, on a timeline, when their fence has retired.
    fn submit(&mut self, commands: Vec<u32>, timeline: Option<Timeline>, done: Completion);
}
