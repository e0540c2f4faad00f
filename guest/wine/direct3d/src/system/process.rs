//! The current process: its identity, its standard error, and its end.

use alloc::format;
use core::fmt::Arguments;

use windows::Win32::Foundation::HANDLE;
use windows::Win32::System::Threading::{GetCurrentProcess, GetCurrentProcessId};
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

pub(crate) fn this_process() -> HANDLE {
    // SAFETY: the function takes nothing.
    unsafe { GetCurrentProcess() }
}

pub(crate) fn this_process_id() -> u32 {
    // SAFETY: the function takes nothing.
    unsafe { GetCurrentProcessId() }
}
