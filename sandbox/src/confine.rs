//! Puts a thread, or a piece of work, in a role.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, thread};

use crate::role::Role;
use crate::status::Status;
use crate::{seccomp, temporary_thread};

static USES_LANDLOCK: AtomicBool = AtomicBool::new(true);
static USES_SECCOMP: AtomicBool = AtomicBool::new(true);

/// Chooses the mechanisms that confine threads from now on. Until this is called, both are used.
pub fn use_only(status: Status) {
    USES_LANDLOCK.store(status.landlock, Ordering::Relaxed);
    USES_SECCOMP.store(status.seccomp, Ordering::Relaxed);
}

/// Leaves this thread only what its role needs. After an error, the thread must not do that role's
/// work.
pub fn confine(role: Role<'_>) -> io::Result<()> {
    // Only a renderer needs Landlock: other roles can open either nothing or all of the user's
    // files. Its filter forbids Landlock's calls, so Landlock comes first.
    if let Role::Renderer { files, .. } = role
        && USES_LANDLOCK.load(Ordering::Relaxed)
    {
        files.enforce().map_err(|cause| {
            io::Error::other(format!("Landlock cannot confine a thread: {cause}"))
        })?;
    }

    if USES_SECCOMP.load(Ordering::Relaxed) {
        seccomp::enforce(role).map_err(|cause| {
            io::Error::other(format!("seccomp cannot confine a thread: {cause}"))
        })?;
    }
    Ok(())
}

/// Does the work in a role, which the threads that it starts then keep. The caller stays as it was.
pub fn within<T: Send>(role: Role<'_>, work: impl FnOnce() -> T + Send) -> io::Result<T> {
    temporary_thread::run(|| {
        confine(role)?;
        Ok(work())
    })?
}

/// Starts a named thread in a role, which must be one that may start threads.
pub fn spawn<T: Send + 'static>(
    role: Role<'_>,
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<thread::JoinHandle<T>> {
    // The new thread inherits the role, so a failure to confine it is reported here.
    within(role, || {
        thread::Builder::new().name(name.to_owned()).spawn(work)
    })?
}
