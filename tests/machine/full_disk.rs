//! The devices on a host's disk that is full. What the supervisor does meanwhile is in
//! `supervisor`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, io, thread};

use despina_firmware::Architecture;
use despina_test_support::{eventually, let_other_threads_run, needs};
use despina_vmm::tpm::Tpm;

use crate::flash_driver::{VARIABLES, cfi};
use crate::nvme_driver::{Command, Driver, FORCE_UNIT_ACCESS, WRITE, status};
use crate::{TestMachine, has_tool, is_rerun, new_drive, open_uefi, random_bytes, run_tool, tpm};

/// A small file system that only this process sees.
pub(crate) struct SmallDisk(PathBuf);

impl SmallDisk {
    /// Runs the calling test again with mounts of its own, and only returns a disk there.
    pub(crate) fn mount() -> Option<Self> {
        if is_rerun() {
            let folder = PathBuf::from(env::var_os("DESPINA_SMALL_DISK").unwrap());
            let mount = [
                "mount",
                "-t",
                "tmpfs",
                "-o",
                "size=16m",
                "small",
                folder.to_str().unwrap(),
            ];
            let (is_mounted, report) = run_tool(&folder, &mount);
            assert!(is_mounted, "{report}");
            return Some(Self(folder));
        }
        if !needs(
            "user namespaces",
            run_tool(Path::new("/"), &["unshare", "-Urm", "true"]).0,
        ) {
            return None;
        }
        let folder = tempfile::tempdir().unwrap();
        let mut test = std::process::Command::new("unshare");
        test.arg("-Urm")
            .arg(env::current_exe().unwrap())
            .args(["--exact", thread::current().name().unwrap()]);
        let output = test
            .env("DESPINA_RERUN", "1")
            .env("DESPINA_SMALL_DISK", folder.path())
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(
            output.status.success() && report.contains("1 passed"),
            "{}: {report}",
            output.status
        );
        None
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub(crate) fn fill(&self) {
        let mut ballast = File::options()
            .create(true)
            .append(true)
            .open(self.path("ballast"))
            .unwrap();
        assert_eq!(
            io::copy(&mut io::repeat(1), &mut ballast)
                .unwrap_err()
                .kind(),
            io::ErrorKind::StorageFull
        );
    }

    pub(crate) fn make_room(&self) {
        fs::remove_file(self.path("ballast")).unwrap();
    }
}

#[track_caller]
fn await_wait_for(machine: &TestMachine, file: &Path) {
    eventually("a write waits for room", || {
        machine.hardware.disk_space.waiting_files() == [file]
    });
}

#[test]
fn a_write_waits_for_room_and_then_reads_back() {
    let Some(small) = has_tool("qemu-img").then(SmallDisk::mount).flatten() else {
        return;
    };
    for name in ["disk.raw", "disk.qcow2"] {
        let path = small.path(name);
        let machine = TestMachine::with(|hardware, _| hardware.disks[0] = new_drive(&path, "FULL"));
        let mut driver = Driver::start(&machine);
        let data = random_bytes(1 << 20);
        for (block, flags) in [(0, 0), (4096, FORCE_UNIT_ACCESS)] {
            small.fill();
            driver.io.submit(driver.transfer_command(
                WRITE,
                block,
                machine.place(&data[..]),
                data.len(),
                flags,
            ));
            await_wait_for(&machine, &path);
            assert_eq!(driver.io.peek(), None);
            small.make_room();
            assert_eq!(driver.io.complete(), Ok(0));
            assert!(machine.hardware.disk_space.waiting_files().is_empty());
        }

        // Whether these need room depends on the format. They must not fail.
        small.fill();
        driver.io.submit(Command::write_zeroes(8192, 7));
        driver.io.submit(Command::flush());
        let_other_threads_run();
        small.make_room();
        assert_eq!([driver.io.complete(), driver.io.complete()], [Ok(0); 2]);

        assert!(driver.read(0, data.len()) == data && driver.read(4096, data.len()) == data);
        drop(machine);
    }
    let (is_sound, report) = run_tool(&small.0, &["qemu-img", "check", "disk.qcow2"]);
    assert!(is_sound, "{report}");
}

#[test]
fn a_write_that_is_given_up_fails_and_its_file_is_named() {
    let Some(small) = SmallDisk::mount() else {
        return;
    };
    let path = small.path("disk.raw");
    let machine = TestMachine::with(|hardware, _| hardware.disks[0] = new_drive(&path, "FULL"));
    let mut driver = Driver::start(&machine);
    small.fill();
    driver
        .io
        .submit(driver.transfer_command(WRITE, 4096, machine.place(&[7_u8; 4096]), 4096, 0));
    await_wait_for(&machine, &path);
    machine.hardware.disk_space.give_up();
    assert_eq!(driver.io.complete(), Err(status::WRITE_FAULT));
    assert_eq!(machine.hardware.disk_space.unsaved(), [path]);
}

#[test]
fn flash_stays_busy_until_there_is_room() {
    const READY_WITHOUT_ERRORS: u32 = 0x0080_0080;
    let Some(small) = SmallDisk::mount() else {
        return;
    };
    let path = small.path("vars.fd");
    let machine = TestMachine::with(|hardware, folder| {
        hardware.uefi =
            Some(open_uefi(&folder.join("code.fd"), &path, Architecture::Arm64).unwrap());
    });
    small.fill();
    machine.send_to_flash(VARIABLES, cfi::PROGRAM_WORD);
    machine.put(VARIABLES + 4096, b"kept");
    await_wait_for(&machine, &path);
    assert_eq!(machine.get::<u32>(VARIABLES), 0);

    small.make_room();
    assert_eq!(machine.get::<u32>(VARIABLES), READY_WITHOUT_ERRORS);
    assert!(machine.hardware.disk_space.waiting_files().is_empty());
    assert_eq!(&fs::read(&path).unwrap()[4096..4100], b"kept");
}

#[test]
fn the_tpm_gets_no_command_until_it_could_save_its_state() {
    let Some(small) = has_tool("swtpm").then(SmallDisk::mount).flatten() else {
        return;
    };
    let state = small.path("tpm");
    let machine =
        TestMachine::with(|hardware, _| hardware.tpm = Some(Arc::new(Tpm::start(&state).unwrap())));
    assert_eq!(tpm::run(&machine, tpm::START_UP), 0);
    small.fill();
    tpm::start(&machine, &tpm::define_space());
    await_wait_for(&machine, &state);
    small.make_room();
    assert_eq!(tpm::response(&machine), 0);
}
