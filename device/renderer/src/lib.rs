//! What a virtio-gpu device and its renderers share. A renderer sees no virtqueue, and the device
//! no graphics API.
//!
//! It has no stable interface of its own: depend on `despina-gpu`, which exports what a hypervisor
//! needs of it.

mod budget;
mod capset_watch;
mod completion;
mod convert;
#[doc(hidden)]
pub mod guest_log;
mod image;
mod in_flight;
mod kept;
mod pixels;
mod shared_memory;

use std::sync::Arc;

pub use budget::{Budget, Charge, Exhausted};
#[doc(hidden)]
pub use capset_watch::CapsetWatch;
pub use completion::{Completion, Outcome};
pub use despina_wire::gpu::{BlobId, CapsetId, ContextId, PixelFormat, Rect, ResourceId, Timeline};
use despina_wire::gpu::{ResourceCreate3d, ResourceCreateBlob};
pub use image::{Image, Texture};
pub use in_flight::InFlight;
pub use kept::{Direction, Export, GuestPages, Kept};
pub use pixels::{LentBytes, Picture, Rows};
#[doc(hidden)]
pub use shared_memory::memory_file;
pub use shared_memory::{SharedMemory, SharedRange};

/// The most pixels across or down in a picture, which is Direct3D 11's limit.
#[doc(hidden)]
pub const MAX_SIDE: u32 = 16384;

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

/// What a guest reads to learn that a renderer is there, and what it can do.
#[derive(Clone, Debug)]
pub struct Capset {
    pub id: CapsetId,
    pub version: u32,
    pub data: Vec<u8>,
}

/// What holds a resource's contents. It lives for as long as anyone uses it, whatever the guest
/// does.
#[derive(Clone)]
pub enum Storage {
    Memory(Arc<SharedMemory>),
    Image(Arc<Image>),
    Kept(Arc<dyn Kept>),
}

/// Runs the command streams of one capset.
///
/// A hypervisor only hands renderers to the device. The methods are between Despina's crates, and
/// may change.
// The device calls a renderer and its contexts on its control thread, so none of their methods but
// `reset` may wait, nor may dropping a context.
pub trait Renderer: Send {
    #[doc(hidden)]
    fn capset(&self) -> Capset;

    /// What to tell the user of a guest that reads the capset and then makes no context.
    #[doc(hidden)]
    fn advice_if_unused(&self) -> Option<String> {
        None
    }

    /// Guests make many contexts that they never use, so this must be cheap.
    #[doc(hidden)]
    fn create_context(&mut self, id: ContextId) -> Result<Box<dyn Context>, Error>;

    /// A renderer that needs the resources that are not blobs takes them here. Otherwise the device
    /// keeps them.
    #[doc(hidden)]
    fn create_resource(&mut self, _description: &ResourceCreate3d) -> Option<Arc<dyn Kept>> {
        None
    }

    /// Called after its contexts are dropped. Frees what it keeps, and waits until it has let go of
    /// guest memory.
    #[doc(hidden)]
    fn reset(&mut self) {}
}

/// One guest process's state in a renderer. Dropping it frees everything and completes what is
/// pending.
pub trait Context: Send {
    /// Provides the storage of a blob that lives on the host. The device then attaches it.
    fn create_blob(&mut self, blob: &ResourceCreateBlob) -> Result<Storage, Error>;

    /// Lets the context's commands name a resource.
    fn attach(&mut self, resource: ResourceId, storage: Storage);

    fn detach(&mut self, resource: ResourceId);

    /// Runs commands, and drops `done` when they have run and, on a timeline, when their fence has
    /// retired.
    fn submit(&mut self, commands: Vec<u32>, timeline: Option<Timeline>, done: Completion);
}
