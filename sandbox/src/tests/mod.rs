//! Shows that each role can do what it needs, and is refused what it must not do.
//!
//! The tests here try ordinary work. `seccomp` goes call by call, and `landlock` right by right.

mod landlock;
mod seccomp;

use std::os::unix::net::UnixDatagram;
use std::process::Command;
use std::{fs, thread};

use crate::{Files, Role, Status, confine, spawn, temporary_thread, within};

const PROGRAM: &str = "/usr/bin/true";

/// What a dynamically linked program needs in order to run.
fn system_files() -> Files {
    Files {
        readable: ["/usr", "/lib", "/lib64", "/etc"].map(Into::into).into(),
        writable: Vec::new(),
    }
}

fn renderer(files: &Files) -> Role<'_> {
    Role::Renderer {
        files,
        starts_programs: false,
    }
}

/// The role of a renderer with Venus.
fn renderer_with_programs(files: &Files) -> Role<'_> {
    Role::Renderer {
        files,
        starts_programs: true,
    }
}

/// Tries four kinds of work on this thread, and names those that succeed.
fn abilities() -> Vec<&'static str> {
    let mut abilities = Vec::new();
    if thread::Builder::new().spawn(|| ()).is_ok() {
        abilities.push("threads");
    }
    if fs::File::open(PROGRAM).is_ok() {
        abilities.push("files");
    }
    if UnixDatagram::unbound().is_ok() {
        abilities.push("sockets");
    }
    if Command::new(PROGRAM)
        .status()
        .is_ok_and(|status| status.success())
    {
        abilities.push("programs");
    }
    abilities
}

#[test]
fn the_kernel_has_both_mechanisms() {
    let status = Status::probe().unwrap();
    assert!(status.is_whole(), "{status}");
}

#[test]
fn each_role_can_do_only_what_it_needs() {
    let files = system_files();
    let of = |role| within(role, abilities).unwrap();

    assert!(of(Role::Cpu).is_empty());
    assert_eq!(of(Role::Device), ["threads"]);
    assert_eq!(of(renderer(&files)), ["threads", "files"]);
    assert_eq!(
        of(renderer_with_programs(&files)),
        ["threads", "files", "programs"]
    );
    assert_eq!(of(Role::Host), ["threads", "files", "sockets"]);

    // The caller of `within` has lost nothing.
    assert_eq!(abilities(), ["threads", "files", "sockets", "programs"]);
}

#[test]
fn a_spawned_thread_has_its_role() {
    let thread = spawn(Role::Device, "confined", abilities).unwrap();
    assert_eq!(thread.join().unwrap(), ["threads"]);
}

#[test]
fn a_second_role_gives_nothing_back() {
    let as_host = || within(Role::Host, abilities).unwrap();
    assert_eq!(within(Role::Device, as_host).unwrap(), ["threads"]);
}

#[test]
fn work_is_not_done_by_a_thread_that_cannot_be_confined() {
    let files = Files::default();
    for role in [renderer(&files), Role::Host] {
        let attempt = || {
            // The kernel stacks at most 16 rulesets on a thread, and limits the total length of its
            // filters.
            let is_refused = (0..10_000).any(|_| confine(role).is_err());
            assert!(is_refused, "{role:?} can be taken on without end");
            within(role, || -> () { unreachable!("{role:?} is not confined") })
        };
        let error = temporary_thread::run(attempt).unwrap().unwrap_err();
        assert!(
            error.to_string().contains("cannot confine a thread"),
            "{error}"
        );
    }
}

#[test]
fn the_launcher_starts_programs_and_makes_no_socket_to_the_outside() {
    let abilities = within(Role::Launcher, abilities).unwrap();
    assert_eq!(abilities, ["threads", "files", "programs"]);
}
