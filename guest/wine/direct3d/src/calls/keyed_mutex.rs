//! `IDXGIKeyedMutex`, by which the users of a shared texture take turns.
//!
//! The host runs all devices' work on one queue, so a turn can end as soon as the host has
//! submitted its work.

use core::sync::atomic::Ordering;
use core::time::Duration;

use despina_wire::neptune::calls::device_context::Flush;
use despina_wire::neptune::types::MiscFlags;
use despina_wire::neptune::{HResult, Interface};
use windows::Win32::Foundation::{WAIT_ABANDONED, WAIT_TIMEOUT};
use windows::Win32::System::Threading::INFINITE;

use crate::arguments::to_result;
use crate::com::{Object, Pointer};
use crate::host::host;
use crate::state::device::immediate_context;
use crate::state::resource::sharing_of;
use crate::system::time::{Backoff, now};

/// Whether an object is a texture that was made with a mutex.
pub(super) fn has_keyed_mutex(object: &Object) -> bool {
    object.is_known_as(Interface::Texture2D)
        && sharing_of(object)
            .is_ok_and(|sharing| sharing.flags().contains(MiscFlags::SHARED_KEYEDMUTEX))
}

pub(super) unsafe extern "system" fn acquire_sync(
    this: Pointer,
    key: u64,
    milliseconds: u32,
) -> HResult {
    // SAFETY: Direct3D's contract.
    to_result(acquire(unsafe { this.object() }, key, milliseconds))
}

/// Direct3D gives a timeout and an abandoned mutex codes of success, but here they are errors too.
fn acquire(texture: &Object, key: u64, milliseconds: u32) -> Result<(), HResult> {
    let sharing = sharing_of(texture)?;
    let mutex = sharing.resource(texture)?.mutex();
    if sharing.holds_mutex.load(Ordering::Relaxed) {
        return Err(HResult::INVALID_CALL);
    }

    let deadline = now() + Duration::from_millis(milliseconds.into());
    let mut backoff = Backoff::default();
    while !mutex.try_acquire(key) {
        let has_timed_out = milliseconds != INFINITE && now() >= deadline;
        // Looking for the holder's process is slow, so that waits until we would sleep anyway.
        if (has_timed_out || backoff.pause()) && mutex.is_abandoned() {
            return Err(HResult(WAIT_ABANDONED.0));
        }
        if has_timed_out {
            return Err(HResult(WAIT_TIMEOUT.0));
        }
    }
    sharing.holds_mutex.store(true, Ordering::Relaxed);
    Ok(())
}

pub(super) unsafe extern "system" fn release_sync(this: Pointer, key: u64) -> HResult {
    // SAFETY: Direct3D's contract.
    to_result(release(unsafe { this.object() }, key))
}

fn release(texture: &Object, key: u64) -> Result<(), HResult> {
    let sharing = sharing_of(texture)?;
    let mutex = sharing.resource(texture)?.mutex();
    let context = immediate_context(texture)?;
    if !sharing.holds_mutex.swap(false, Ordering::Relaxed) {
        return Err(HResult::INVALID_CALL);
    }

    context.send(&Flush {});
    host().drain();
    mutex.release(key);
    Ok(())
}
