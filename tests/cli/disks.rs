//! What `despina run` says about disks and discs.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use despina_test_support::processes::{children, has_ended};
use despina_test_support::{eventually, has_kvm, has_tool};
use tempfile::TempDir;

use crate::{Outcome, Server, despina, run};

const IDLE_GUEST: &str = "run --idle-guest --kernel=/dev/null --firmware=none --memory=256M --cpus=1 --renderer=none \
                          --audio=none --display=none --network=off --control=socket";

fn idle_guest(folder: &Path, media: &str) -> Command {
    let mut command = despina(IDLE_GUEST.split_whitespace());
    command.arg(media).current_dir(folder);
    command
}

fn ctl(folder: &Path, arguments: &[&str]) -> Outcome {
    run(despina(["ctl", "socket"])
        .args(arguments)
        .current_dir(folder))
}

fn start(folder: &Path, media: &str) -> Server {
    let log = fs::File::create(folder.join("log")).unwrap();
    let guest = Server(
        idle_guest(folder, media)
            .stdout(Stdio::null())
            .stderr(log)
            .spawn()
            .unwrap(),
    );
    ctl(folder, &["wait-serial", "the test image has started"]).assert_passed();
    guest
}

/// Starts and stops a guest, and returns what was logged.
fn log_of_a_run(folder: &Path, media: &str) -> String {
    let mut guest = start(folder, media);
    ctl(folder, &["shutdown", "--force"]).assert_passed();
    guest.0.wait().unwrap();
    fs::read_to_string(folder.join("log")).unwrap()
}

fn qemu_img(folder: &Path, arguments: &str) -> String {
    let outcome = run(Command::new("qemu-img")
        .args(arguments.split(' '))
        .current_dir(folder));
    outcome.assert_passed();
    outcome.stdout
}

#[test]
fn a_wrong_file_stops_the_run_with_its_name_and_what_it_is() {
    let folder = TempDir::new().unwrap();
    fs::write(
        folder.path().join("windows.img"),
        [&b"PK\x03\x04"[..], &[0; 1020]].concat(),
    )
    .unwrap();
    fs::write(
        folder.path().join("drivers.iso"),
        "<!doctype html>\n".repeat(300),
    )
    .unwrap();
    run(&mut idle_guest(folder.path(), "--disk=windows.img")).assert_failed(&[
        "windows.img",
        "zip",
        "format=raw",
    ]);
    run(&mut idle_guest(folder.path(), "--cdrom=drivers.iso"))
        .assert_failed(&["drivers.iso", "HTML"]);
}

#[test]
fn an_image_that_needs_qemus_tools_says_so_if_they_are_missing() {
    if !has_tool("qemu-nbd") {
        return;
    }
    let folder = TempDir::new().unwrap();
    qemu_img(
        folder.path(),
        "create -f qcow2 -o compression_type=zstd packed.qcow2 1M",
    );
    let outcome = run(idle_guest(folder.path(), "--disk=packed.qcow2").env("PATH", folder.path()));
    outcome.assert_failed(&["packed.qcow2", "zstd", "apt install qemu-utils"]);
}

#[test]
fn the_user_is_told_of_a_size_that_differs_and_of_nothing_else() {
    if !has_kvm() {
        return;
    }
    let folder = TempDir::new().unwrap();
    let log = |size| log_of_a_run(folder.path(), &format!("--disk=windows.qcow2,size={size}"));
    assert!(!log("64G").contains("windows.qcow2"));
    assert!(log("128G").contains(
        "windows.qcow2 has grown from 64G to 128G. To use the new space, extend a partition"
    ));
    assert!(!log("128G").contains("windows.qcow2"));
    assert!(log("64G").contains("windows.qcow2 stays at 128G"));
}

#[test]
fn a_disc_of_unknown_contents_gets_a_warning_and_a_web_page_cannot_be_inserted() {
    if !has_kvm() {
        return;
    }
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("blank.iso"), [0; 64 << 10]).unwrap();
    fs::write(
        folder.path().join("drivers.iso"),
        "<!doctype html>\n".repeat(300),
    )
    .unwrap();
    let _guest = start(folder.path(), "--cdrom=blank.iso");
    ctl(folder.path(), &["insert", "drivers.iso"]).assert_failed(&["drivers.iso", "HTML"]);
    eventually("the warning is logged", || {
        fs::read_to_string(folder.path().join("log"))
            .unwrap()
            .contains("blank.iso has no ISO 9660 or UDF volume")
    });
}

#[test]
fn qemu_nbd_closes_its_image_at_a_stop_and_does_not_outlive_a_kill() {
    if !has_kvm() || !has_tool("qemu-nbd") {
        return;
    }
    let folder = TempDir::new().unwrap();
    qemu_img(folder.path(), "create -f qcow2 disk.qcow2 1M");
    qemu_img(folder.path(), "bitmap --add disk.qcow2 changes");
    log_of_a_run(folder.path(), "--disk=disk.qcow2");
    let report = qemu_img(folder.path(), "info disk.qcow2");
    assert!(
        report.contains("name: changes") && !report.contains("in-use"),
        "{report}"
    );

    let guest = start(folder.path(), "--disk=disk.qcow2");
    let [server] = children(format!("/proc/{0}/task/{0}", guest.0.id()))[..] else {
        panic!("it has one child")
    };
    drop(guest);
    eventually("qemu-nbd has ended", || has_ended(server));
}
