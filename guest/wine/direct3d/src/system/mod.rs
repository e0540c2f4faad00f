//! What the standard library would give us, made of Windows's own functions.

/// Prints a line to Linux's standard error, which a program with no console has too.
macro_rules! warn {
    ($($arguments:tt)*) => {
        $crate::system::print_line(format_args!($($arguments)*))
    };
}

mod runtime;
pub(crate) mod sync;
pub(crate) mod time;
pub(crate) mod watched_memory;

use alloc::format;
use core::fmt::Arguments;

use windows::Win32::Foundation::{CloseHandle, HANDLE};
use windows_core::link;

link!("ntdll.dll" "C" fn __wine_dbg_output(text: *const u8) -> i32);
link!("ntdll.dll" "system" fn RtlDllShutdownInProgress() -> bool);

pub(crate) fn print_line(message: Arguments<'_>) {
    let line = format!("despina: {message}\n\0");
    // SAFETY: the text has a terminator.
    unsafe { __wine_dbg_output(line.as_ptr()) };
}

/// Whether the process is ending. Its other threads have then been killed, whatever they held or
/// owed.
pub(crate) fn is_exiting() -> bool {
    // SAFETY: the function takes nothing.
    unsafe { RtlDllShutdownInProgress() }
}

/// A handle that is closed when it is dropped.
pub(crate) struct OwnedHandle(pub(crate) HANDLE);

// SAFETY: a handle is a number that any thread of the process may use.
unsafe impl Send for OwnedHandle {}
// SAFETY: as above.
unsafe impl Sync for OwnedHandle {}

impl OwnedHandle {
    /// Copies a handle of the process `owner` into this one.
    pub(crate) fn duplicate(owner: HANDLE, handle: HANDLE) -> windows_core::Result<Self> {
        use windows::Win32::Foundation::{DUPLICATE_SAME_ACCESS, DuplicateHandle};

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

    /// Leaves it to the program to close.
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

pub(crate) fn this_process() -> HANDLE {
    // SAFETY: the function takes nothing.
    unsafe { windows::Win32::System::Threading::GetCurrentProcess() }
}
