//! What the standard library would give us, made of Windows's own functions.

/// Prints a line to Linux's standard error, which a program with no console has too.
macro_rules! warn {
    ($($arguments:tt)*) => {
        $crate::system::print_line(format_args!($($arguments)*))
    };
}

mod event;
mod handle;
mod process;
mod runtime;
pub(crate) mod sync;
pub(crate) mod time;
pub(crate) mod watched_memory;

pub(crate) use self::event::PendingEvent;
pub(crate) use self::handle::OwnedHandle;
pub(crate) use self::process::{is_exiting, print_line, this_process, this_process_id};
