//! Resources that a renderer keeps itself, where the device cannot reach their bytes.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use despina_wire::gpu::Transfer3d;
use vm_memory::{GuestAddress, GuestMemoryMmap};

use crate::{Completion, ContextId, Error, Image};

/// A resource's backing in the guest.
pub struct GuestPages {
    pub memory: GuestMemoryMmap,
    /// Where each piece starts, and its size.
    pub pieces: Vec<(GuestAddress, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    ToHost,
    FromHost,
}

/// A blob's memory, as a file that can be mapped from its start.
pub struct Export {
    pub file: OwnedFd,
    /// How the guest must map it, as in `MapInfo`.
    pub caching: u32,
}

/// No method waits. Each takes effect later, in order with all other calls to the renderer and its
/// contexts.
pub trait Kept: Send + Sync {
    /// For showing it, if it is a 2D image.
    fn image(&self) -> Option<Arc<Image>>;

    fn set_backing(&self, pages: Option<GuestPages>, done: Completion);

    /// Copies between the resource and its backing.
    fn transfer(
        &self,
        context: ContextId,
        direction: Direction,
        transfer: Transfer3d,
        done: Completion,
    );

    fn export(&self, then: Box<dyn FnOnce(Result<Export, Error>) + Send>);

    /// Its id is free for the very next request.
    fn free(&self, done: Completion);
}
