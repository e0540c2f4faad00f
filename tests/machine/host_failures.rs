//! A host's disk that refuses writes, or that loses them. One that is only full is in `full_disk`.

use std::{fs, thread};

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::disks::{assert_is_sound, qemu_img};
use crate::flash_driver::{BLOCK_SIZE, VARIABLES};
use crate::nvme_driver::{Command, Completion, Driver, FORCE_UNIT_ACCESS, READ, WRITE, status};
use crate::{TestMachine, has_tool, is_rerun, new_drive, random_bytes, rerun, run_tool};

const WRITE_FAULT: Completion = Err(status::WRITE_FAULT);
const MEGABYTE: u32 = 2048;

struct Messages(Mutex<Vec<String>>);

static MESSAGES: Messages = Messages(Mutex::new(Vec::new()));

impl log::Log for Messages {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        self.0.lock().push(record.args().to_string());
    }

    fn flush(&self) {}
}

/// Returns whether this is the test's own process, in which messages are kept and files can be
/// limited.
fn is_alone() -> bool {
    extern "C" fn carry_on(_: libc::c_int, _: *mut libc::siginfo_t, _: *mut libc::c_void) {}
    if is_rerun() {
        vmm_sys_util::signal::register_signal_handler(libc::SIGXFSZ, carry_on).unwrap();
        log::set_logger(&MESSAGES).unwrap();
        log::set_max_level(log::LevelFilter::Warn);
    } else {
        rerun(&[]);
    }
    is_rerun()
}

#[track_caller]
fn assert_told_once(name: &str, cause: &str) {
    let messages = std::mem::take(&mut *MESSAGES.0.lock());
    assert!(
        matches!(&messages[..], [message] if message.contains(name) && message.contains(cause)),
        "{messages:?}"
    );
}

/// Meanwhile, no file can be written beyond that size.
fn with_room_for<T>(size: u64, work: impl FnOnce() -> T) -> T {
    let before = getrlimit(Resource::Fsize);
    setrlimit(
        Resource::Fsize,
        Rlimit {
            current: Some(size),
            ..before
        },
    )
    .unwrap();
    let outcome = work();
    setrlimit(Resource::Fsize, before).unwrap();
    outcome
}

/// On this thread, and on those that it starts.
fn fail_every_sync() {
    let calls = [libc::SYS_fsync, libc::SYS_fdatasync];
    let failure = SeccompAction::Errno(libc::EIO.cast_unsigned());
    let rules = calls.map(|call| (call, Vec::new()));
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter =
        SeccompFilter::new(rules.into(), SeccompAction::Allow, failure, architecture).unwrap();
    seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
}

fn flush(driver: &mut Driver<'_>) -> Completion {
    driver.io.run(Command::flush())
}

#[test]
fn a_limit_on_file_size_fails_only_the_writes_beyond_it_and_only_until_it_is_raised() {
    if !has_tool("qemu-img") || !is_alone() {
        return;
    }
    for name in ["full.raw", "full.qcow2"] {
        let machine = TestMachine::with(|hardware, folder| {
            qemu_img(folder, &format!("create -f {} {name} 2G", &name[5..]));
            hardware.disks[0] = new_drive(&folder.join(name), "FULL");
        });
        let mut driver = Driver::start(&machine);
        let data = random_bytes(1 << 20);
        // The last needs a new table too.
        let places = [MEGABYTE, 2 * MEGABYTE, 1024 * MEGABYTE];
        driver.write(0, &[1; 1 << 20]).unwrap();
        with_room_for(3 << 19, || {
            assert_eq!(
                places.map(|block| driver.write(block, &data)),
                [WRITE_FAULT; 3]
            );
            assert_eq!([driver.write(0, &data), flush(&mut driver)], [Ok(0); 2]);
        });
        assert_told_once(name, "too large");
        let is_stored = |blocks: &[u32]| {
            assert!(
                run_tool(
                    machine.folder.path(),
                    &["cp", "--sparse=always", name, "copy"]
                )
                .0
            );
            if name.ends_with("qcow2") {
                qemu_img(machine.folder.path(), "check copy");
            }
            let copy = TestMachine::with(|hardware, _| {
                hardware.disks[0] = new_drive(&machine.path("copy"), "COPY")
            });
            let mut driver = Driver::start(&copy);
            blocks
                .iter()
                .all(|&block| driver.read(block, data.len()) == data)
        };
        assert!(is_stored(&[0]));
        assert_eq!(
            (
                places.map(|block| driver.write(block, &data)),
                flush(&mut driver)
            ),
            ([Ok(0); 3], Ok(0))
        );
        assert!(is_stored(&places));
    }
}

/// As on a file system that needs room even to overwrite.
#[test]
fn tables_that_a_flush_could_not_write_go_with_the_next() {
    if !has_tool("qemu-io") || !is_alone() {
        return;
    }
    let machine = TestMachine::new();
    let mut driver = Driver::start(&machine);
    driver.write(0, &[7; 4096]).unwrap();
    for size in (0..5 << 16).step_by(40 << 10) {
        assert_eq!(with_room_for(size, || flush(&mut driver)), WRITE_FAULT);
        fs::copy(machine.path("disk.qcow2"), machine.path("copy")).unwrap();
        assert_is_sound(machine.folder.path(), "copy");
    }
    assert_told_once("disk.qcow2", "too large");
    assert_eq!(flush(&mut driver), Ok(0));
    fs::copy(machine.path("disk.qcow2"), machine.path("copy")).unwrap();
    qemu_img(machine.folder.path(), "check copy");
    assert!(
        run_tool(
            machine.folder.path(),
            &["qemu-io", "-c", "read -P 7 0 4k", "copy"]
        )
        .0
    );
}

#[test]
fn flash_that_cannot_be_written_reports_errors_and_shows_what_its_file_holds() {
    if !is_alone() {
        return;
    }
    let machine = TestMachine::new();
    let contents = || {
        let shown = machine.bytes(VARIABLES, 2 * BLOCK_SIZE);
        assert!(shown == fs::read(machine.path("vars.fd")).unwrap()[..2 * BLOCK_SIZE]);
        [0, BLOCK_SIZE - 1, BLOCK_SIZE].map(|offset| shown[offset])
    };
    let attempts = || [machine.erase(0), machine.program(BLOCK_SIZE, &[7; 128])];
    assert_eq!(
        (with_room_for(4096, attempts), contents()),
        ([false; 2], [0xff, 0, 0])
    );
    assert_told_once("vars.fd", "too large");
    assert_eq!((attempts(), contents()), ([true; 2], [0xff, 0xff, 7]));
}

#[test]
fn once_the_host_has_failed_to_sync_no_flush_succeeds() {
    if !has_tool("qemu-io") || !is_alone() {
        return;
    }
    let machine = TestMachine::new();
    Driver::start(&machine).write(0, &[7; 4096]).unwrap();
    let machine = thread::spawn(|| {
        fail_every_sync();
        let machine = machine.restart();
        assert_eq!(flush(&mut Driver::start(&machine)), WRITE_FAULT);
        machine
    });
    // Its new threads could sync, as Linux would let them.
    let machine = machine.join().unwrap().restart();
    let mut driver = Driver::start(&machine);
    let buffer = machine.allocate(4096);
    let forced =
        [WRITE, READ].map(|opcode| driver.transfer(opcode, 0, buffer, 512, FORCE_UNIT_ACCESS));
    assert_eq!(
        (flush(&mut driver), forced),
        (WRITE_FAULT, [WRITE_FAULT; 2])
    );
    assert_eq!(
        driver.shut_down() & 2,
        2,
        "the controller reports a fatal error"
    );
    assert_told_once("disk.qcow2", "may have lost writes");

    // No table leads to data that has not been synced.
    fs::copy(machine.path("disk.qcow2"), machine.path("copy")).unwrap();
    let (is_empty, report) = run_tool(
        machine.folder.path(),
        &["qemu-io", "-c", "read -P 0 0 4k", "copy"],
    );
    assert!(is_empty, "{report}");
}

#[test]
fn flash_erases_nothing_until_earlier_changes_are_on_the_hosts_disk() {
    let machine = TestMachine::new();
    let outcomes = thread::spawn(move || {
        fail_every_sync();
        (
            machine.program(0, b"kept"),
            machine.erase(0),
            machine.get::<[u8; 4]>(VARIABLES),
        )
    });
    assert_eq!(outcomes.join().unwrap(), (true, false, *b"kept"));
}
