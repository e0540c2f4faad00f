//! What a run writes, and what it leaves alone.

use std::ffi::OsStr;
use std::fs;
use std::net::TcpListener;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use despina_test_support::eventually;
use despina_test_support::processes::{all_children, signal};
use rustix::process::Signal;

use crate::idle_guest::{Folder, bootable_disk};
use crate::{despina, run};

#[test]
fn no_output_replaces_a_file_of_the_guest_under_any_name() {
    let Some(folder) = Folder::new() else { return };
    folder.write(
        "vm.toml",
        "disk = ['windows.img,size=4M']\ninitrd = 'initrd.gz'\n",
    );
    folder.write("initrd.gz", "files");
    folder.boot("vm.toml");
    symlink("windows.img", folder.path("link")).unwrap();
    fs::hard_link(folder.path("windows.img"), folder.path("hard-link")).unwrap();
    folder.write("another-guest.img", bootable_disk());

    let names = "windows.img link hard-link windows.img.tpm/../windows.img windows.img.vars.fd \
                 windows.img.tpm/tpm2-00.permall code.fd initrd.gz vm.toml another-guest.img";
    for name in names.split_whitespace() {
        let before = folder.read(name);
        for option in ["serial", "audio", "png"] {
            folder.assert_refused(
                &format!("vm.toml --tpm=off --{option}={name}"),
                &["cannot write"],
            );
        }
        assert!(folder.read(name) == before, "{name}");
    }
    folder.assert_refused(
        "--disk=new.img,size=4M --serial=new.img",
        &["one of the guest's disks"],
    );
    folder.assert_refused(
        "--serial=out.log --audio=out.log",
        &["the serial port's log"],
    );
    folder.boot("--serial=/dev/null --audio=/dev/null");

    let _guest = folder.start("vm.toml --serial=serial.log", "socket");
    for name in ["link", "vm.toml", "serial.log"] {
        folder
            .ctl("socket", &format!("screenshot {name}"))
            .assert_failed(&["cannot write"]);
    }
}

#[test]
fn a_run_that_is_refused_changes_nothing() {
    let Some(folder) = Folder::new() else { return };
    let flags = "--firmware=none --disk=running.img,size=4M --serial=running.log";
    let _guest = folder.start(flags, "socket");
    folder.ctl("socket", "resume").assert_passed();
    eventually("the log is written", || {
        !folder.read("running.log").is_empty()
    });
    folder.ctl("socket", "pause").assert_passed();
    folder.assert_refused("--serial=running.log", &["another run is writing"]);
    folder.assert_refused("--serial=running.img", &["locked"]);
    assert!(!folder.read("running.log").is_empty() && folder.read("running.img").len() == 4 << 20);

    let old_log = "an old log, which is far longer than the new one\n".repeat(100);
    folder.write("old.log", &old_log);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let flags = "--disk=new.qcow2,size=1G --serial=old.log --audio=new.wav";
    folder.assert_refused(&format!("{flags} --control=socket"), &["another server"]);
    folder.assert_refused(
        &format!("{flags} --vnc={}", taken.local_addr().unwrap()),
        &["cannot listen for VNC"],
    );
    folder.assert_refused(&format!("{flags} --disk=running.img"), &["locked"]);
    folder.assert_refused(
        &format!("{flags} --memory=16T"),
        &["16T of memory", "this host has"],
    );
    folder.assert_refused(
        &format!("{flags} --png=missing/last.png"),
        &["missing/last.png"],
    );
    assert_eq!(folder.read("old.log"), old_log.as_bytes());

    let log = folder.boot(&format!("{flags} --png=last.png"));
    assert!(log.contains("no picture to save as"), "{log}");
    assert!(folder.read("old.log").len() < 100 && folder.read("new.wav").starts_with(b"RIFF"));
}

#[test]
fn a_picture_replaces_the_old_one_only_when_it_is_whole() {
    let folder = tempfile::tempdir().unwrap();
    let capture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/cubes-format-1.capture");
    let mut replay = despina(["replay", "--png=out.png"]);
    run(replay.arg(&capture).current_dir(&folder)).assert_passed();
    let old = fs::File::open(folder.path().join("out.png")).unwrap();
    fs::hard_link(folder.path().join("out.png"), folder.path().join("old.png")).unwrap();
    run(&mut replay).assert_passed();
    // The old file was never opened for writing, so no failure could have cut it short.
    assert_eq!(old.metadata().unwrap().nlink(), 1);

    fs::copy(&capture, folder.path().join("a.capture")).unwrap();
    run(despina(["replay", "a.capture", "--png=a.capture"]).current_dir(&folder))
        .assert_failed(&["it is the capture"]);
}

#[test]
fn paths_can_be_long_or_not_utf_8_and_a_run_removes_only_its_own_socket() {
    let Some(folder) = Folder::new() else { return };
    let deep = folder
        .path("x".repeat(120))
        .join(OsStr::from_bytes(b"caf\xe9"));
    fs::create_dir_all(&deep).unwrap();
    let mut command = folder.command("--timeout=0");
    for (flag, name) in [
        ("--disk=", "a.qcow2,size=1G"),
        ("--vnc=unix:", "vnc"),
        ("--serial=", "log"),
    ] {
        command.arg([OsStr::new(flag), deep.join(name).as_os_str()].join(OsStr::new("")));
    }
    assert!(run(&mut command).stderr.contains("its time ran out"));
    assert!(deep.join("a.qcow2.tpm").exists() && !deep.join("vnc").exists());

    let socket = deep.join("vm.sock");
    let mut first = folder.start("", &socket);
    fs::rename(&socket, deep.join("first.sock")).unwrap();
    let _second = folder.start("", &socket);
    folder
        .ctl(deep.join("first.sock"), "shutdown --force")
        .assert_passed();
    first.0.wait().unwrap();
    folder.ctl(&socket, "resume").assert_passed();
}

#[test]
fn by_default_the_renderer_is_in_a_child_that_is_replaced_when_it_ends() {
    let Some(folder) = Folder::new() else { return };
    let guest = folder.start("--renderer=auto --firmware=none", "socket");
    let [renderer] = all_children(guest.0.id())[..] else {
        panic!("not one child")
    };
    let read = |process: u32, file| fs::read_to_string(format!("/proc/{process}/{file}")).unwrap();
    assert!(
        read(renderer, "maps").contains("libdxvk")
            && !read(guest.0.id(), "maps").contains("libdxvk")
    );
    assert_eq!(read(renderer, "oom_score_adj").trim(), "1000");
    signal(renderer, Signal::KILL);
    despina_test_support::eventually(
        "there is a new child",
        || matches!(all_children(guest.0.id())[..], [new] if new != renderer),
    );
    let status = folder.ctl("socket", "status").stdout;
    assert!(
        status.contains(r#""recoveries": 1"#) && status.contains(r#""boots": 1"#),
        "{status}"
    );
}

#[test]
fn a_renderer_that_cannot_start_is_an_error_and_needs_no_temporary_folder() {
    let Some(folder) = Folder::new() else { return };
    let mut command = folder.command("--renderer=auto --firmware=none --timeout=0");
    assert!(
        run(command.env("TMPDIR", "/nowhere"))
            .stderr
            .contains("its time ran out")
    );
    command
        .env("NPT_D3D11_LIBRARY_PATH", "/nowhere")
        .env("NPT_DXGI_LIBRARY_PATH", "/nowhere");
    run(&mut command).assert_failed(&["--renderer none"]);
}
