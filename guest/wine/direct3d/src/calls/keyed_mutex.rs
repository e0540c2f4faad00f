//! `IDXGIKeyedMutex`, by which the users of a shared texture take turns.
//!
//! The host runs all devices' work on one queue, so a turn can end as soon as the host has
//! submitted its work.

use core::sync::atomic::Ordering;
use core::time::Duration;

use despina_wire::neptune::calls::device_context::Flush;
use despina_wire::neptune::types::MiscFlags;
use despina_wire::neptune::{Guid, HResult};
use windows::Win32::Foundation::{WAIT_ABANDONED, WAIT_OBJECT_0, WAIT_TIMEOUT};
use windows::Win32::Graphics::Dxgi::IDXGIKeyedMutex;
use windows::Win32::System::Threading::{
    GetCurrentProcessId, INFINITE, OpenProcess, PROCESS_SYNCHRONIZE, WaitForSingleObject,
};
use windows_core::Interface;

use super::objects::{
    dxgi_device_sub_object_get_device, dxgi_object_get_parent, get_private_data, immediate_context,
    set_private_data, set_private_data_interface, unknown_query_interface,
};
use super::shared_record::KeyedMutex;
use super::sharing::Sharing;
use crate::com::{Entry, Object, Pointer, unknown_add_ref, unknown_release};
use crate::host::host;
use crate::system::OwnedHandle;
use crate::system::time::{Backoff, now};

pub(super) const IID: Guid = Guid::from_u128(IDXGIKeyedMutex::IID.to_u128());

static METHODS: [Entry; 10] = [
    Entry(unknown_query_interface as *const ()),
    Entry(unknown_add_ref as *const ()),
    Entry(unknown_release as *const ()),
    Entry(set_private_data as *const ()),
    Entry(set_private_data_interface as *const ()),
    Entry(get_private_data as *const ()),
    Entry(dxgi_object_get_parent as *const ()),
    Entry(dxgi_device_sub_object_get_device as *const ()),
    Entry(acquire_sync as *const ()),
    Entry(release_sync as *const ()),
];

/// The interface, with a reference, if the object is a texture that was made with a mutex.
pub(super) fn hand_out(object: &Object) -> Option<Pointer> {
    let is_texture = object.is_known_as(despina_wire::neptune::Interface::Texture2D);
    if !is_texture
        || !Sharing::of(object)
            .ok()?
            .flags()
            .contains(MiscFlags::SHARED_KEYEDMUTEX)
    {
        return None;
    }
    object.add_ref();
    Some(object.local_pointer(&METHODS))
}

impl KeyedMutex {
    const FREE: u32 = 0;
    /// Its holder went without releasing it, so the texture may be half drawn. It stays so.
    const ABANDONED: u32 = u32::MAX;

    fn try_acquire(&self, key: u64) -> bool {
        let has_key = || self.key.load(Ordering::Relaxed) == key;
        // SAFETY: the function takes nothing.
        let process = unsafe { GetCurrentProcessId() };
        if !has_key()
            || self
                .holder
                .compare_exchange(Self::FREE, process, Ordering::Acquire, Ordering::Relaxed)
                .is_err()
        {
            return false;
        }
        // Another may have had a whole turn between the two steps above.
        let is_ours = has_key();
        if !is_ours {
            self.holder.store(Self::FREE, Ordering::Release);
        }
        is_ours
    }

    fn release(&self, key: u64) {
        self.key.store(key, Ordering::Relaxed);
        self.holder.store(Self::FREE, Ordering::Release);
    }

    pub(super) fn abandon(&self) {
        self.holder.store(Self::ABANDONED, Ordering::Release);
    }

    fn is_abandoned(&self) -> bool {
        match self.holder.load(Ordering::Acquire) {
            Self::FREE => false,
            Self::ABANDONED => true,
            // It may have released the mutex just before it ended.
            holder => has_ended(holder) && self.holder.load(Ordering::Acquire) == holder,
        }
    }
}

fn has_ended(process: u32) -> bool {
    // SAFETY: Windows checks the number, and the handle is ours.
    unsafe {
        let handle = OpenProcess(PROCESS_SYNCHRONIZE, false, process).map(OwnedHandle);
        handle
            .ok()
            .is_none_or(|handle| WaitForSingleObject(handle.0, 0) == WAIT_OBJECT_0)
    }
}

fn mutex_of(texture: &Object) -> Result<(&Sharing, &KeyedMutex), HResult> {
    let sharing = Sharing::of(texture)?;
    Ok((sharing, &sharing.shared(texture)?.record.mutex))
}

unsafe extern "system" fn acquire_sync(this: Pointer, key: u64, milliseconds: u32) -> HResult {
    // SAFETY: Direct3D's contract.
    let (sharing, mutex) = match mutex_of(unsafe { this.object() }) {
        Ok((sharing, _)) if sharing.holds_mutex.load(Ordering::Relaxed) => {
            return HResult::INVALID_CALL;
        }
        Ok(found) => found,
        Err(result) => return result,
    };
    let deadline = now() + Duration::from_millis(milliseconds.into());
    let mut backoff = Backoff::default();
    while !mutex.try_acquire(key) {
        let has_timed_out = milliseconds != INFINITE && now() >= deadline;
        // That check is slow, so it waits until we would sleep anyway.
        if (has_timed_out || backoff.pause()) && mutex.is_abandoned() {
            return HResult(WAIT_ABANDONED.0);
        }
        if has_timed_out {
            return HResult(WAIT_TIMEOUT.0);
        }
    }
    sharing.holds_mutex.store(true, Ordering::Relaxed);
    HResult::OK
}

unsafe extern "system" fn release_sync(this: Pointer, key: u64) -> HResult {
    // SAFETY: Direct3D's contract.
    let texture = unsafe { this.object() };
    let release = || {
        let ((sharing, mutex), context) = (mutex_of(texture)?, immediate_context(texture)?);
        if !sharing.holds_mutex.swap(false, Ordering::Relaxed) {
            return Err(HResult::INVALID_CALL);
        }
        context.send(&Flush {});
        host().drain();
        mutex.release(key);
        Ok(())
    };
    super::to_result(release())
}
