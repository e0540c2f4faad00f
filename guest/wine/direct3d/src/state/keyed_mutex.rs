//! The lock behind `IDXGIKeyedMutex`. It lies in memory that all the users of a texture map.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use windows::Win32::Foundation::WAIT_OBJECT_0;
use windows::Win32::System::Threading::{OpenProcess, PROCESS_SYNCHRONIZE, WaitForSingleObject};

use crate::system::{OwnedHandle, this_process_id};

/// A mutex that can only be acquired with the key that it was last released with.
#[derive(Default)]
#[repr(C)]
pub(crate) struct KeyedMutex {
    /// The id of the process that holds the mutex, or `FREE`, or `ABANDONED`.
    holder: AtomicU32,
    key: AtomicU64,
}

impl KeyedMutex {
    const FREE: u32 = 0;
    /// The holder went without releasing the mutex, so the texture may be half drawn. The mutex
    /// stays in this state.
    const ABANDONED: u32 = u32::MAX;

    pub(crate) fn try_acquire(&self, key: u64) -> bool {
        let has_key = || self.key.load(Ordering::Relaxed) == key;
        if !has_key() {
            return false;
        }
        let taken = self.holder.compare_exchange(
            Self::FREE,
            this_process_id(),
            Ordering::Acquire,
            Ordering::Relaxed,
        );
        if taken.is_err() {
            return false;
        }
        // Another user may have acquired and released the mutex between the two steps above.
        if !has_key() {
            self.holder.store(Self::FREE, Ordering::Release);
            return false;
        }
        true
    }

    pub(crate) fn release(&self, key: u64) {
        self.key.store(key, Ordering::Relaxed);
        self.holder.store(Self::FREE, Ordering::Release);
    }

    pub(super) fn abandon(&self) {
        self.holder.store(Self::ABANDONED, Ordering::Release);
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        match self.holder.load(Ordering::Acquire) {
            Self::FREE => false,
            Self::ABANDONED => true,
            // The process may have released the mutex just before it ended.
            holder => has_ended(holder) && self.holder.load(Ordering::Acquire) == holder,
        }
    }
}

fn has_ended(process_id: u32) -> bool {
    // SAFETY: Windows checks the number.
    let Ok(process) = (unsafe { OpenProcess(PROCESS_SYNCHRONIZE, false, process_id) }) else {
        return true;
    };
    let process = OwnedHandle(process);
    // SAFETY: the handle is open.
    unsafe { WaitForSingleObject(process.0, 0) == WAIT_OBJECT_0 }
}
