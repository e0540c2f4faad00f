//! Ownership of a Windows handle.

use windows::Win32::Foundation::{CloseHandle, DUPLICATE_SAME_ACCESS, DuplicateHandle, HANDLE};

use super::process::this_process;

/// A handle that is closed when it is dropped.
pub(crate) struct OwnedHandle(pub(crate) HANDLE);

// SAFETY: a handle is a number that any thread of the process may use.
unsafe impl Send for OwnedHandle {}
// SAFETY: Windows allows several threads to use a handle at once.
unsafe impl Sync for OwnedHandle {}

impl OwnedHandle {
    /// Copies a handle of the process `owner` into this one.
    pub(crate) fn duplicate(owner: HANDLE, handle: HANDLE) -> windows_core::Result<Self> {
        let mut copy = HANDLE::default();
        // SAFETY: Windows checks the handles, and the only pointer is to `copy`.
        unsafe {
            DuplicateHandle(
                owner,
                handle,
                this_process(),
                &mut copy,
                0,
                false,
                DUPLICATE_SAME_ACCESS,
            )
        }?;
        Ok(Self(copy))
    }

    /// Leaves the handle to the program to close.
    pub(crate) fn give_away(self) -> HANDLE {
        core::mem::ManuallyDrop::new(self).0
    }
}

impl Drop for OwnedHandle {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        let _ = unsafe { CloseHandle(self.0) };
    }
}
