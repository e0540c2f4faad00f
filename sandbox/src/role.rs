//! The kinds of thread, by what each needs of the kernel.

use crate::files::Files;

/// A kind of thread. One that takes on a second role keeps only what both allow.
#[derive(Clone, Copy, Debug)]
pub enum Role<'a> {
    /// Runs a guest's CPU and its register accesses. It opens nothing, and starts nothing.
    Cpu,
    /// Serves a device or a listening socket. It opens nothing, and starts only threads.
    Device,
    /// Runs GPU drivers. It makes no sockets but pairs.
    Renderer {
        /// The only files that it can open.
        files: &'a Files,
        /// Whether it may start programs as well as threads, as Venus does.
        starts_programs: bool,
    },
    /// Acts for the user, whose files and desktop it can reach. It starts only threads.
    Host,
    /// Starts the renderer's process. That inherits the role, and confines itself further.
    Launcher,
}
