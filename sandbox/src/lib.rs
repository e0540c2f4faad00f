//! Confines a thread, and every thread and process that it goes on to start, for good.

mod calls;
mod files;

use std::fmt;

pub use self::calls::Role;
pub use self::files::Files;

/// What the kernel enforces. One that is too old, or built without them, enforces less.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub landlock: bool,
    pub seccomp: bool,
}

impl Status {
    pub fn is_whole(self) -> bool {
        self.landlock && self.seccomp
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match (self.landlock, self.seccomp) {
            (true, true) => "Landlock limits files, and seccomp limits system calls",
            (true, false) => "Landlock limits files, but this kernel has no seccomp to limit system calls",
            (false, true) => "seccomp limits system calls, but this kernel has no Landlock to limit files",
            (false, false) => "this kernel has neither Landlock nor seccomp",
        })
    }
}

/// Leaves this thread only these files, and the system calls of its role.
pub fn confine(role: Role, files: &Files) -> Status {
    Status { landlock: files.enforce(), seccomp: role.enforce() }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;
    use std::os::unix::net::UnixDatagram;
    use std::process::Command;
    use std::{fs, thread};

    use super::*;

    #[test]
    fn a_renderer_and_its_threads_get_their_own_files_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let [readable, writable, other] = ["readable", "writable", "other"].map(|name| folder.path().join(name));
        [&readable, &writable, &other].into_iter().for_each(|path| fs::write(path, "text").unwrap());
        let files = Files { readable: vec![readable.clone(), "/usr".into()], writable: vec![writable.clone()] };
        let attempts = move || {
            let [read, written] = [|path| fs::read(path).is_ok(), |path| fs::write(path, "").is_ok()]
                .map(|attempt: fn(_) -> bool| [&readable, &writable, &other].map(attempt));
            assert_eq!([read, written], [[true, true, false], [false, true, false]]);
            assert_eq!(UnixDatagram::unbound().unwrap_err().kind(), ErrorKind::Unsupported);
            assert!(Command::new("/usr/bin/true").status().is_err());
        };
        let confined = thread::spawn(move || {
            let status = confine(Role::Renderer { starts_programs: false }, &files);
            assert!(status.is_whole(), "{status}");
            thread::spawn(attempts).join()
        });
        confined.join().unwrap().unwrap();
    }
}
