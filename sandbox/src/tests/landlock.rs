//! Tries each way of using a file in a renderer's sandbox, on files that the test has made.
//!
//! Landlock refuses with `EACCES` and seccomp with `ENOSYS`, so the error shows which one did.

use std::fmt::Debug;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::{fs, io, thread};

use tempfile::TempDir;

use super::{PROGRAM, renderer, renderer_with_programs, system_files};
use crate::{Files, Role, temporary_thread, within};

/// Three folders, each of which holds a `file`.
struct Folders {
    readable: PathBuf,
    writable: PathBuf,
    unlisted: PathBuf,
    _root: TempDir,
}

impl Folders {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let create = |name| {
            let folder = root.path().join(name);
            fs::create_dir(&folder).unwrap();
            fs::write(folder.join("file"), "text").unwrap();
            folder
        };
        Self {
            readable: create("readable"),
            writable: create("writable"),
            unlisted: create("unlisted"),
            _root: root,
        }
    }

    fn files(&self) -> Files {
        let mut files = system_files();
        files.readable.push(self.readable.clone());
        files.writable.push(self.writable.clone());
        files
    }
}

#[track_caller]
fn assert_denied(result: io::Result<impl Debug>) {
    assert_eq!(result.unwrap_err().raw_os_error(), Some(libc::EACCES));
}

#[test]
fn a_renderer_reads_only_what_is_listed() {
    let folders = Folders::new();
    let attempts = || {
        for folder in [&folders.readable, &folders.writable] {
            assert_eq!(fs::read_to_string(folder.join("file")).unwrap(), "text");
            assert_eq!(fs::read_dir(folder).unwrap().count(), 1);
        }
        assert_denied(fs::read(folders.unlisted.join("file")));
        assert_denied(fs::read_dir(&folders.unlisted));
    };

    within(renderer(&folders.files()), attempts).unwrap();
    within(renderer_with_programs(&folders.files()), attempts).unwrap();
}

#[test]
fn a_renderer_changes_only_what_is_writable() {
    let folders = Folders::new();
    let attempts = || {
        for folder in [&folders.readable, &folders.unlisted] {
            assert_denied(fs::write(folder.join("file"), ""));
            assert_denied(fs::write(folder.join("new"), ""));
            assert_denied(fs::create_dir(folder.join("folder")));
            assert_denied(fs::remove_file(folder.join("file")));
            assert_denied(fs::rename(
                folder.join("file"),
                folders.writable.join("moved"),
            ));
        }

        // A driver does all this to its shader cache.
        let cache = &folders.writable;
        fs::write(cache.join("file"), "").unwrap();
        fs::create_dir(cache.join("folder")).unwrap();
        fs::write(cache.join("folder/new"), "").unwrap();
        fs::rename(cache.join("folder/new"), cache.join("folder/entry")).unwrap();
        fs::remove_file(cache.join("folder/entry")).unwrap();
    };
    within(renderer(&folders.files()), attempts).unwrap();
}

#[test]
fn a_listed_file_does_not_open_its_folder_and_a_missing_one_is_passed_over() {
    let folders = Folders::new();
    let files = Files {
        readable: vec![
            folders.readable.join("file"),
            folders.readable.join("missing"),
        ],
        writable: vec![folders.writable.join("file")],
    };
    let attempts = || {
        fs::read(folders.readable.join("file")).unwrap();
        fs::write(folders.writable.join("file"), "").unwrap();
        assert_denied(fs::read_dir(&folders.readable));
        assert_denied(fs::write(folders.writable.join("new"), ""));
    };
    within(renderer(&files), attempts).unwrap();
}

#[test]
fn a_renderers_threads_have_its_limits() {
    let folders = Folders::new();
    let file = folders.unlisted.join("file");
    let on_new_thread = || thread::spawn(|| fs::read(file)).join().unwrap();
    assert_denied(within(renderer(&folders.files()), on_new_thread).unwrap());
}

#[test]
fn a_renderer_cannot_run_a_program_from_where_it_can_write() {
    let folders = Folders::new();
    let copy = folders.writable.join("true");
    // Another process makes the copy. If we did, a child of another test could inherit our
    // descriptor, and a file that is open for writing cannot be run.
    let copied = Command::new("cp").arg(PROGRAM).arg(&copy).status().unwrap();
    assert!(copied.success());

    let attempts = || {
        assert!(Command::new(PROGRAM).status().unwrap().success());
        assert_denied(Command::new(&copy).status());
    };
    within(renderer_with_programs(&folders.files()), attempts).unwrap();
}

#[test]
fn the_rules_forbid_links_even_without_the_filter() {
    let folders = Folders::new();
    let attempt = || {
        folders.files().enforce().unwrap();
        symlink("file", folders.writable.join("link"))
    };
    assert_denied(temporary_thread::run(attempt).unwrap());
}

#[test]
fn the_host_role_keeps_the_users_files_and_can_confine_a_renderer() {
    let folders = Folders::new();
    let file = folders.unlisted.join("file");
    let attempts = || {
        assert_denied(within(renderer(&folders.files()), || fs::read(&file)).unwrap());
        fs::write(&file, "").unwrap();
    };
    within(Role::Host, attempts).unwrap();
}
