//! `despina ctl suspend`, and the run that follows it.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::process::Command;

use despina_test_support::processes::signal;
use despina_test_support::{needs, read_png};
use rustix::process::Signal;

use super::Guest;
use crate::run;

const SUSPENDED: &str = "vm/disk.qcow2.saved/suspended";

#[test]
fn the_picture_is_kept_and_many_ephemeral_guests_go_on_from_one_state() {
    let Some(guest) = Guest::drawing() else {
        return;
    };
    let process = guest.start_drawing(&mut guest.run_command("--png=before.png"));
    guest.suspend(process, "");
    guest.assert_opens("--png=after.png");
    let [before, after] = ["before.png", "after.png"].map(|it| read_png(&guest.folder.path(it)));
    assert!(before.size == [1024, 768] && before.pixels == after.pixels);

    let saved = guest.folder.read(SUSPENDED);
    let clones = ["first", "second"].map(|socket| {
        let mut command = guest.run_command(&format!("--ephemeral --control={socket}"));
        (guest.start_with(&mut command, socket), socket)
    });
    for (_, socket) in &clones {
        guest.assert_draws_again(socket, 1);
    }
    guest
        .attempt("ctl first suspend")
        .assert_failed(&["ephemeral"]);
    assert!(guest.folder.read(SUSPENDED) == saved);
}

#[test]
fn a_named_file_is_private_and_is_resumed_until_the_disk_changes() {
    let Some(guest) = Guest::idle() else { return };
    let process = guest.start();
    guest
        .attempt("ctl vm suspend vm/disk.qcow2")
        .assert_failed(&["one of the guest's disks"]);
    guest.suspend(process, "state");
    for (path, mode) in [("state", 0o600), ("vm/disk.qcow2.saved", 0o700)] {
        let found = fs::metadata(guest.folder.path(path)).unwrap();
        assert_eq!(found.permissions().mode() & 0o777, mode);
    }
    assert!(guest.is_suspended());

    guest.suspend(guest.start(), "");
    guest
        .open("--resume=state")
        .assert_failed(&["another suspended machine"]);
    guest.assert_opens("--resume=state --discard-saved");
    guest.fill_disk(1, "64k");
    guest
        .open("--resume=state")
        .assert_failed(&["disk.qcow2 has changed"]);
}

#[test]
fn a_state_that_does_not_fit_is_refused_with_the_cause_and_stays() {
    let Some(guest) = Guest::idle() else { return };
    guest.suspend(guest.start(), "");
    for (flags, cause) in [
        ("--memory=512M", "memory = \"256M\""),
        ("--cpus=1", "cpus = \"2\""),
        ("--tpm=off", "tpm = \"on\""),
        ("--guest-agent=off", "guest-agent"),
        ("--cmdline=other", "another kernel"),
        ("--disk=vm/disk.qcow2,size=2G", "cannot grow"),
    ] {
        guest.open(flags).assert_failed(&["cannot resume", cause]);
    }

    guest.folder.rename("vm", "moved");
    guest.folder.rename("moved", "vm");
    guest.assert_opens("");
    guest.fill_disk(1, "64k");
    guest
        .open("")
        .assert_failed(&["disk.qcow2 has changed", "--discard-saved"]);
    let dry_run = run(&mut guest.run_command("--dry-run"));
    assert!(dry_run.stderr.contains("has changed"), "{}", dry_run.stderr);

    guest.assert_opens("--ephemeral --discard-saved");
    assert!(guest.is_suspended());
    guest.assert_opens("--discard-saved");
    assert!(!guest.is_suspended());
}

#[test]
fn a_damaged_state_never_starts_a_guest() {
    let Some(guest) = Guest::idle() else { return };
    guest.suspend(guest.start(), "");
    let whole = guest.folder.read(SUSPENDED);
    let file = File::options()
        .write(true)
        .open(guest.folder.path(SUSPENDED))
        .unwrap();

    // The header, a chunk of each end, and the index.
    let index = usize::from_le_bytes(whole[24..32].try_into().unwrap());
    for offset in [
        0,
        16,
        20,
        24,
        32,
        64 << 10,
        index - (64 << 10),
        index,
        whole.len() - 1,
    ] {
        file.write_all_at(&[whole[offset] ^ 1], offset as u64)
            .unwrap();
        guest.open("").assert_failed(&["cannot resume"]);
        file.write_all_at(&[whole[offset]], offset as u64).unwrap();
    }
    guest.assert_opens("");
    file.set_len(whole.len() as u64 / 2).unwrap();
    guest.open("").assert_failed(&["cut short"]);
}

#[test]
fn sigterm_suspends_a_guest_that_does_not_power_off() {
    let Some(guest) = Guest::idle() else { return };
    let mut process = guest.start();
    signal(process.0.id(), Signal::TERM);
    assert_eq!(process.0.wait().unwrap().code(), Some(0));
    assert!(guest.is_suspended());
    guest.start();
}

#[test]
fn a_save_that_runs_out_of_room_leaves_the_guest_running_and_the_old_file_whole() {
    let Some(guest) = Guest::drawing() else {
        return;
    };
    let can_mount = run(Command::new("unshare").args(["-Urm", "true"])).status == Some(0);
    if !needs("user namespaces", can_mount) {
        return;
    }
    let store = "vm/disk.qcow2.saved";
    fs::create_dir(guest.folder.path(store)).unwrap();
    let plain = guest.run_command("");
    let mut command = Command::new("unshare");
    command
        .args(["-Urm", "sh", "-ec"])
        .arg(format!(
            "mkdir small; for folder in small {store}; do mount -t tmpfs -o size=1m none $folder; done
             echo old >small/state; exec \"$@\""
        ))
        .arg("sh")
        .arg(plain.get_program())
        .args(plain.get_args())
        .current_dir(guest.folder.path(""));
    let process = guest.start_drawing(&mut command);

    for words in [
        "ctl vm suspend",
        "ctl vm suspend small/state",
        "snapshot save vm",
    ] {
        guest.attempt(words).assert_failed(&["No space left"]);
    }
    let inside = format!("/proc/{}/cwd", process.0.id());
    let files = walkdir::WalkDir::new(format!("{inside}/{store}")).into_iter();
    assert!(files.flatten().all(|entry| entry.file_type().is_dir()));
    assert_eq!(fs::read(format!("{inside}/small/state")).unwrap(), b"old\n");

    // It has lost no device by that.
    let status: serde_json::Value = serde_json::from_str(&guest.must("ctl vm status")).unwrap();
    assert_eq!(status["state"], "running");
    guest
        .attempt("ctl vm wait-serial DRAWN --timeout=1")
        .assert_failed(&["waited"]);
}
