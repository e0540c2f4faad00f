//! What the Windows half of the Wine libraries asks of their Linux half.
//!
//! Windows code cannot make Linux's system calls, so Wine loads a Linux library beside it, and
//! passes it one pointer for each call. The halves are compiled for different targets, so these
//! types have C's layout.

#![no_std]

use despina_wire::gpu::{BlobId, ResourceId, Timeline};
use despina_wire::neptune::transport::Capset;

/// A Linux file descriptor. Whoever is given one must close it.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct Descriptor(pub i32);

/// One call into the Linux half. The mutable references are outputs. If a request fails, the Linux
/// half prints why.
#[repr(C)]
pub enum Request<'a> {
    /// Finds the host, and makes this process's context. This request comes before all others.
    Connect { capset: &'a mut Capset },
    /// Makes a blob of shared memory, and maps it.
    CreateMemory {
        size: usize,
        resource: &'a mut ResourceId,
        address: &'a mut *mut u8,
    },
    /// Makes a resource of a texture that the ring has exported. The descriptor lets other
    /// processes import it.
    CreateImage {
        blob: BlobId,
        size: u64,
        resource: &'a mut ResourceId,
        descriptor: &'a mut Descriptor,
    },
    /// Makes a resource of another process's image, and closes the descriptor.
    ImportImage {
        descriptor: Descriptor,
        resource: &'a mut ResourceId,
    },
    /// Undoes one creation or import. Memory is unmapped.
    CloseResource { resource: ResourceId },
    /// Sends commands by the control queue.
    Submit { commands: *const u8, size: usize },
    /// Puts a fence on a timeline. The descriptor becomes readable when the fence retires.
    CreateFence {
        timeline: Timeline,
        descriptor: &'a mut Descriptor,
    },
    /// Waits until a fence retires, and closes its descriptor.
    AwaitFence { descriptor: Descriptor },
    /// Closes a descriptor that an earlier request gave out.
    CloseDescriptor { descriptor: Descriptor },
}
