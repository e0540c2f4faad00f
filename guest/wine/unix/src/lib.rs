//! The Linux half of the Wine libraries: `despina.so`, which Wine loads beside `despina.dll`.
//!
//! It makes the process's one Neptune context and its blobs. Direct3D calls never pass through it,
//! as the Windows half writes them straight into a ring.

#![expect(
    unsafe_code,
    reason = "is called from Windows code, which passes it pointers and descriptors"
)]

mod virtgpu;
mod vtest;

use std::collections::HashMap;
use std::env;
use std::fs::File;
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd};
use std::slice;

use anyhow::{Context, Result};
use despina_wine_bridge::{Descriptor, Request};
use despina_wire::gpu::{BlobId, ResourceId, Timeline};
use despina_wire::neptune::transport::Capset;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use vm_memory::{FileOffset, MmapRegion};

use crate::virtgpu::RenderNode;
use crate::vtest::Vtest;

/// Windows's `STATUS_UNSUCCESSFUL`.
const FAILURE: u32 = 0xc000_0001;

/// A way to reach the host, with a Neptune context.
trait Transport: Send {
    /// Returns the file in which the blob can be mapped, and where.
    fn create_memory(&mut self, size: u64) -> Result<(ResourceId, FileOffset)>;
    /// Returns a descriptor for [`Self::import_image`] too.
    fn create_image(&mut self, blob: BlobId, size: u64) -> Result<(ResourceId, OwnedFd)>;
    fn import_image(&mut self, image: OwnedFd) -> Result<ResourceId>;
    fn close(&mut self, resource: ResourceId) -> Result<()>;
    fn submit(&mut self, commands: &[u8]) -> Result<()>;
    fn create_fence(&mut self, timeline: Timeline) -> Result<OwnedFd>;
}

struct Connection {
    transport: Box<dyn Transport>,
    mappings: HashMap<ResourceId, MmapRegion>,
}

static CONNECTION: Mutex<Option<Connection>> = Mutex::new(None);

/// The table that Wine looks for.
#[unsafe(export_name = "__wine_unix_call_funcs")]
static FUNCTIONS: [unsafe extern "C" fn(*mut Request<'_>) -> u32; 1] = [call];

/// # Safety
/// The request is valid, its pointers cover their sizes, and its descriptors are the caller's to
/// give away.
unsafe extern "C" fn call(request: *mut Request<'_>) -> u32 {
    // SAFETY: the caller promises it.
    match unsafe { serve(&mut *request) } {
        Ok(()) => 0,
        Err(error) => {
            eprintln!("despina: {error:#}");
            FAILURE
        }
    }
}

/// # Safety
/// As for [`call`].
unsafe fn serve(request: &mut Request<'_>) -> Result<()> {
    // SAFETY: each descriptor in the request is taken once, and the caller has given it up.
    let take = |descriptor: &Descriptor| unsafe { OwnedFd::from_raw_fd(descriptor.0) };
    let give = |file: OwnedFd| Descriptor(file.into_raw_fd());
    match request {
        Request::Connect { capset } => {
            let transport;
            (transport, **capset) = connect()?;
            *CONNECTION.lock() = Some(Connection {
                transport,
                mappings: HashMap::new(),
            });
        }
        Request::CreateMemory {
            size,
            resource,
            address,
        } => {
            (**resource, **address) = connected(|connection| connection.create_memory(*size))?;
        }
        Request::CreateImage {
            blob,
            size,
            resource,
            descriptor,
        } => {
            let (created, file) =
                connected(|connection| connection.transport.create_image(*blob, *size))?;
            (**resource, **descriptor) = (created, give(file));
        }
        Request::ImportImage {
            descriptor,
            resource,
        } => {
            **resource =
                connected(|connection| connection.transport.import_image(take(descriptor)))?;
        }
        Request::CloseResource { resource } => connected(|connection| {
            connection.mappings.remove(resource);
            connection.transport.close(*resource)
        })?,
        Request::Submit { commands, size } => {
            // SAFETY: the pointer covers that size.
            let commands = unsafe { slice::from_raw_parts(*commands, *size) };
            connected(|connection| connection.transport.submit(commands))?;
        }
        Request::CreateFence {
            timeline,
            descriptor,
        } => {
            **descriptor = give(connected(|connection| {
                connection.transport.create_fence(*timeline)
            })?);
        }
        Request::AwaitFence { descriptor } => {
            let fence = take(descriptor);
            retry_on_intr(|| poll(&mut [PollFd::new(&fence, PollFlags::IN)], None))?;
        }
        Request::CloseDescriptor { descriptor } => drop(take(descriptor)),
    }
    Ok(())
}

fn connected<T>(work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
    work(
        CONNECTION
            .lock()
            .as_mut()
            .context("there is no connection to the host")?,
    )
}

fn connect() -> Result<(Box<dyn Transport>, Capset)> {
    if let Some(socket) = env::var_os("VTEST_SOCKET_NAME") {
        let (vtest, capset) = Vtest::connect(socket.as_ref())
            .with_context(|| format!("cannot use `despina vtest` at {}", socket.display()))?;
        return Ok((Box::new(vtest), capset));
    }
    let (node, capset) = RenderNode::find()?;
    Ok((Box::new(node), capset))
}

impl Connection {
    fn create_memory(&mut self, size: usize) -> Result<(ResourceId, *mut u8)> {
        let created = self.transport.create_memory(size as u64);
        let (resource, place) =
            created.with_context(|| format!("cannot get {size} bytes of shared memory"))?;
        match MmapRegion::from_file(place, size) {
            Ok(mapping) => Ok((
                resource,
                self.mappings.entry(resource).or_insert(mapping).as_ptr(),
            )),
            Err(error) => {
                self.transport.close(resource)?;
                Err(error).with_context(|| format!("cannot map {size} bytes of shared memory"))
            }
        }
    }
}

/// Where a mapping starts in `file`.
fn place_in(file: OwnedFd, offset: u64) -> FileOffset {
    FileOffset::new(File::from(file), offset)
}
