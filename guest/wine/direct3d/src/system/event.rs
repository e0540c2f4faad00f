//! A program's event.

use despina_wire::neptune::{EventToken, HResult};
use windows::Win32::Foundation::HANDLE;
use windows::Win32::System::Threading::SetEvent;

use super::handle::OwnedHandle;
use super::process::this_process;

/// An event that will be set, at the latest when this is dropped, so that no waiter is left behind.
/// The handle is our own, as the program may close its one at any time.
pub(crate) struct PendingEvent(OwnedHandle);

impl PendingEvent {
    pub(crate) fn new(event: EventToken) -> Result<Self, HResult> {
        OwnedHandle::duplicate(this_process(), HANDLE(event.0 as _))
            .map(Self)
            .map_err(|_| HResult::INVALID_ARG)
    }

    pub(crate) fn set(self) {
        drop(self);
    }
}

impl Drop for PendingEvent {
    fn drop(&mut self) {
        // SAFETY: Windows checks the handle.
        let _ = unsafe { SetEvent(self.0.0) };
    }
}
