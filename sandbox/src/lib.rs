//! Confines a thread, and every thread and process that it goes on to start, for good.

mod calls;
mod files;
mod gpu_drivers;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, io, panic, thread};

pub use self::files::Files;

static USES_LANDLOCK: AtomicBool = AtomicBool::new(true);
static USES_SECCOMP: AtomicBool = AtomicBool::new(true);

/// A kind of thread. One that takes on a second role keeps only what both allow.
#[derive(Clone, Copy, Debug)]
pub enum Role<'a> {
    /// Runs a guest's CPU and its register accesses. It opens nothing, and starts nothing.
    Cpu,
    /// Serves a device or a listening socket. It opens nothing, and starts only threads.
    Device,
    /// Runs GPU drivers. It opens only these files, and makes no sockets but pairs.
    Renderer {
        files: &'a Files,
        starts_programs: bool,
    },
    /// Acts for the user, whose files and desktop it can reach. It starts only threads.
    Host,
}

/// Which of the kernel's two mechanisms confine threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub landlock: bool,
    pub seccomp: bool,
}

impl Status {
    pub fn is_whole(self) -> bool {
        self.landlock && self.seccomp
    }

    /// Finds what the kernel has, by trying each. Call this on a thread that is not confined.
    pub fn probe() -> io::Result<Self> {
        on_a_thread(|| {
            let landlock = Files::default().enforce().is_ok();
            let seccomp = calls::enforce(Role::Cpu).is_ok();
            Self { landlock, seccomp }
        })
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match (self.landlock, self.seccomp) {
            (true, true) => "Landlock limits files, and seccomp limits system calls",
            (true, false) => {
                "Landlock limits files, but this kernel has no seccomp to limit system calls"
            }
            (false, true) => {
                "seccomp limits system calls, but this kernel has no Landlock to limit files"
            }
            (false, false) => "this kernel has neither Landlock nor seccomp",
        })
    }
}

/// From now on, only these mechanisms are used. Until then, both are.
pub fn use_only(status: Status) {
    USES_LANDLOCK.store(status.landlock, Ordering::Relaxed);
    USES_SECCOMP.store(status.seccomp, Ordering::Relaxed);
}

/// Leaves this thread only what its role needs. After an error, the thread must not do that role's
/// work.
pub fn confine(role: Role<'_>) -> io::Result<()> {
    if let Role::Renderer { files, .. } = role
        && USES_LANDLOCK.load(Ordering::Relaxed)
    {
        files.enforce().map_err(|cause| {
            io::Error::other(format!("Landlock cannot confine a thread: {cause}"))
        })?;
    }
    if USES_SECCOMP.load(Ordering::Relaxed) {
        calls::enforce(role).map_err(|cause| {
            io::Error::other(format!("seccomp cannot confine a thread: {cause}"))
        })?;
    }
    Ok(())
}

/// Does the work in a role, which the threads that it starts then keep. The caller stays as it was.
pub fn within<T: Send>(role: Role<'_>, work: impl FnOnce() -> T + Send) -> io::Result<T> {
    on_a_thread(|| {
        confine(role)?;
        Ok(work())
    })?
}

/// Starts a thread in a role that may start threads.
pub fn spawn<T: Send + 'static>(
    role: Role<'_>,
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<thread::JoinHandle<T>> {
    within(role, || {
        thread::Builder::new().name(name.to_owned()).spawn(work)
    })?
}

fn on_a_thread<T: Send>(work: impl FnOnce() -> T + Send) -> io::Result<T> {
    // As large as a main thread's, which drivers expect to be loaded on.
    const STACK_SIZE: usize = 8 << 20;
    thread::scope(|scope| {
        let thread = thread::Builder::new()
            .stack_size(STACK_SIZE)
            .spawn_scoped(scope, work)?;
        Ok(thread
            .join()
            .unwrap_or_else(|cause| panic::resume_unwind(cause)))
    })
}
