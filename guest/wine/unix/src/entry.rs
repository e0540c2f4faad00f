//! The one function that Wine calls on behalf of the Windows half.

use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd};
use std::slice;

use anyhow::{Context, Result};
use despina_wine_bridge::{Descriptor, Request};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

use crate::connection::Connection;

const STATUS_SUCCESS: u32 = 0;
const STATUS_UNSUCCESSFUL: u32 = 0xc000_0001;

static CONNECTION: Mutex<Option<Connection>> = Mutex::new(None);

/// The table that Wine looks for.
#[unsafe(export_name = "__wine_unix_call_funcs")]
static FUNCTIONS: [unsafe extern "C" fn(*mut Request<'_>) -> u32; 1] = [call];

/// # Safety
/// The request is valid, its pointers cover their sizes, and its descriptors are the caller's to
/// give away.
unsafe extern "C" fn call(request: *mut Request<'_>) -> u32 {
    // SAFETY: the caller promises that the request and all that it names are valid.
    match unsafe { serve(&mut *request) } {
        Ok(()) => STATUS_SUCCESS,
        Err(error) => {
            eprintln!("despina: {error:#}");
            STATUS_UNSUCCESSFUL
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
            let (connection, offered) = Connection::open()?;
            **capset = offered;
            *CONNECTION.lock() = Some(connection);
        }
        Request::CreateMemory {
            size,
            resource,
            address,
        } => {
            let (created, start) = connection()?.create_memory(*size)?;
            **resource = created;
            **address = start;
        }
        Request::CreateImage {
            blob,
            size,
            resource,
            descriptor,
        } => {
            let (created, file) = connection()?.transport.create_image(*blob, *size)?;
            **resource = created;
            **descriptor = give(file);
        }
        Request::ImportImage {
            descriptor,
            resource,
        } => {
            **resource = connection()?.transport.import_image(take(descriptor))?;
        }
        Request::CloseResource { resource } => connection()?.close(*resource)?,
        Request::Submit { commands, size } => {
            // SAFETY: the pointer covers that size.
            let commands = unsafe { slice::from_raw_parts(*commands, *size) };
            connection()?.transport.submit(commands)?;
        }
        Request::CreateFence {
            timeline,
            descriptor,
        } => {
            let fence = connection()?.transport.create_fence(*timeline)?;
            **descriptor = give(fence);
        }
        // This wait does not hold the connection, so other threads go on meanwhile.
        Request::AwaitFence { descriptor } => {
            let fence = take(descriptor);
            retry_on_intr(|| poll(&mut [PollFd::new(&fence, PollFlags::IN)], None))?;
        }
        Request::CloseDescriptor { descriptor } => drop(take(descriptor)),
    }
    Ok(())
}

/// Locks the connection.
fn connection() -> Result<MappedMutexGuard<'static, Connection>> {
    let locked = MutexGuard::try_map(CONNECTION.lock(), Option::as_mut);
    locked.ok().context("there is no connection to the host")
}
