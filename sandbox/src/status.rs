//! Finds out which of its two mechanisms the sandbox can use, and says so to the user.

use std::{fmt, io};

use crate::files::Files;
use crate::role::Role;
use crate::{seccomp, temporary_thread};

/// Which of the kernel's two mechanisms confine threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// Whether Landlock limits files.
    pub landlock: bool,
    /// Whether seccomp limits system calls.
    pub seccomp: bool,
}

impl Status {
    /// Finds what the kernel has, by trying each. Call this on a thread that is not confined.
    pub fn probe() -> io::Result<Self> {
        temporary_thread::run(|| {
            // The filter forbids Landlock's calls, so it comes second.
            let landlock = Files::default().enforce().is_ok();
            let seccomp = seccomp::enforce(Role::Cpu).is_ok();
            Self { landlock, seccomp }
        })
    }

    /// Whether both mechanisms are there.
    pub fn is_whole(self) -> bool {
        self.landlock && self.seccomp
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
