//! What the library needs from a way to reach the host.

use std::os::fd::OwnedFd;

use anyhow::Result;
use despina_wire::gpu::{BlobId, ResourceId, Timeline};
use vm_memory::FileOffset;

/// A way to reach the host, with a Neptune context.
pub(crate) trait Transport: Send {
    /// Makes a blob of shared memory. Returns the file in which it can be mapped, and where.
    fn create_memory(&mut self, size: u64) -> Result<(ResourceId, FileOffset)>;

    /// Makes a resource of an exported texture. Returns a descriptor for [`Self::import_image`]
    /// too.
    fn create_image(&mut self, blob: BlobId, size: u64) -> Result<(ResourceId, OwnedFd)>;

    fn import_image(&mut self, image: OwnedFd) -> Result<ResourceId>;

    /// Undoes one creation or import.
    fn close(&mut self, resource: ResourceId) -> Result<()>;

    /// Sends transport commands by the control queue.
    fn submit(&mut self, commands: &[u8]) -> Result<()>;

    /// Puts a fence on a timeline. The descriptor becomes readable when the fence retires.
    fn create_fence(&mut self, timeline: Timeline) -> Result<OwnedFd>;
}
