use std::os::unix::net::UnixDatagram;
use std::process::Command;
use std::{fs, thread};

use super::*;

#[test]
fn a_renderer_and_its_threads_get_their_own_files_and_no_others() {
    let status = Status::probe().unwrap();
    assert!(status.is_whole(), "{status}");
    let folder = tempfile::tempdir().unwrap();
    let [readable, writable, other] =
        ["readable", "writable", "other"].map(|name| folder.path().join(name));
    [&readable, &writable, &other]
        .into_iter()
        .for_each(|path| fs::write(path, "text").unwrap());
    let files = Files {
        readable: vec![readable.clone()],
        writable: vec![writable.clone()],
    };
    let attempts = move || {
        [
            |path| fs::read(path).is_ok(),
            |path| fs::write(path, "").is_ok(),
        ]
        .map(|attempt: fn(_) -> bool| [&readable, &writable, &other].map(attempt))
    };
    let role = Role::Renderer {
        files: &files,
        starts_programs: false,
    };
    let read_and_written = within(role, || thread::spawn(attempts).join().unwrap()).unwrap();
    assert_eq!(
        read_and_written,
        [[true, true, false], [false, true, false]]
    );
}

#[test]
fn each_role_can_do_only_what_it_needs() {
    let threads_files_sockets_programs = |role| {
        let attempts = || {
            [
                thread::Builder::new().spawn(|| ()).is_ok(),
                fs::File::open("/usr/bin/true").is_ok(),
                UnixDatagram::unbound().is_ok(),
                Command::new("/usr/bin/true")
                    .status()
                    .is_ok_and(|status| status.success()),
            ]
        };
        within(role, attempts).unwrap()
    };
    let files = Files {
        readable: ["/usr", "/lib", "/lib64", "/etc"].map(Into::into).into(),
        writable: Vec::new(),
    };
    let renderer = |starts_programs| Role::Renderer {
        files: &files,
        starts_programs,
    };
    assert_eq!(
        threads_files_sockets_programs(Role::Cpu),
        [false, false, false, false]
    );
    assert_eq!(
        threads_files_sockets_programs(Role::Device),
        [true, false, false, false]
    );
    assert_eq!(
        threads_files_sockets_programs(renderer(false)),
        [true, true, false, false]
    );
    assert_eq!(
        threads_files_sockets_programs(renderer(true)),
        [true, true, false, true]
    );
    assert_eq!(
        threads_files_sockets_programs(Role::Host),
        [true, true, true, false]
    );
}

#[test]
fn work_is_not_done_by_a_thread_that_cannot_be_confined() {
    // The kernel stacks at most 16 rulesets on a thread, and limits the total length of its
    // filters.
    let files = Files::default();
    for role in [
        Role::Renderer {
            files: &files,
            starts_programs: false,
        },
        Role::Host,
    ] {
        let outcome = on_a_thread(|| {
            let refusal = (0..10_000).find_map(|_| confine(role).err());
            assert!(refusal.is_some(), "{role:?} can be taken on without end");
            within(role, || unreachable!("{role:?} is not confined"))
        });
        let error: io::Error = outcome.unwrap().map(|()| ()).unwrap_err();
        assert!(
            error.to_string().contains("cannot confine a thread"),
            "{error}"
        );
    }
}
