//! Shutdowns and pauses of a machine under KVM. Its guest idles and ignores the power button, and
//! the test gives the disk a write on its behalf. Each test has a process of its own, for its
//! signals and its small disk.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use despina_firmware::Architecture;
use despina_firmware::test_image::{self, Job};
use despina_test_support::processes::signal;
use despina_test_support::{eventually, has_kvm};
use despina_vmm::{
    Board, Error, Exit, Hardware, HostmemSize, Machine, MachineHandle, MachineStatus, Request,
};
use rustix::process::Signal;
use vm_memory::{Bytes, GuestAddress};
use zerocopy::IntoBytes;

use crate::full_disk::SmallDisk;
use crate::nvme_driver::{CONTIGUOUS, Command, WRITE, admin, configuration, register};
use crate::pci_driver::MEMORY_AND_DMA;
use crate::{DISK, new_drive, open_uefi};

const DATA: [u8; 512] = [7; 512];
const BLOCK: u32 = 4096;

/// A PC's chipset has no ECAM until firmware turns that on.
fn configure_disk(board: &Board, register: u32, value: &[u8]) {
    if Architecture::HOST == Architecture::X86_64 {
        board.write_port(
            0xcf8,
            (1 << 31 | u32::from(DISK) << 11 | register).as_bytes(),
        );
        board.write_port(0xcfc, value);
    } else {
        board.write(
            board.description.layout.pci_config.start
                + (u64::from(DISK) << 15)
                + u64::from(register),
            value,
        );
    }
}

/// Starts the controller, and submits a write of `DATA` without waiting for it.
fn submit_write(board: &Board) {
    const FIRST_QUEUE_OF_EIGHT: u32 = 7 << 16 | 1;
    let layout = &board.description.layout;
    let bar = layout.pci_low_window.start;
    let [admin, admin_done, io, io_done, data] =
        [1, 2, 3, 4, 5].map(|page| layout.ram.end - page * 4096);
    let submit = |queue: u64, doorbell: u64, index: u32, command: Command| {
        board
            .memory
            .write_slice(
                command.as_bytes(),
                GuestAddress(queue + 64 * u64::from(index)),
            )
            .unwrap();
        board.write(bar + doorbell, (index + 1).as_bytes());
    };

    configure_disk(board, 0x10, &bar.as_bytes()[..4]);
    configure_disk(board, 0x14, &bar.as_bytes()[4..]);
    configure_disk(board, 0x04, MEMORY_AND_DMA.as_bytes());
    board.write(
        bar + register::ADMIN_QUEUE_SIZES,
        0x0007_0007_u32.as_bytes(),
    );
    board.write(bar + register::ADMIN_SUBMISSION_QUEUE, admin.as_bytes());
    board.write(
        bar + register::ADMIN_COMPLETION_QUEUE,
        admin_done.as_bytes(),
    );
    board.write(
        bar + register::CONFIGURATION,
        (configuration::ENTRY_SIZES | configuration::ENABLE).as_bytes(),
    );
    submit(
        admin,
        register::doorbell(0),
        0,
        Command::new(
            admin::CREATE_COMPLETION_QUEUE,
            0,
            [io_done, 0],
            &[FIRST_QUEUE_OF_EIGHT, CONTIGUOUS],
        ),
    );
    submit(
        admin,
        register::doorbell(0),
        1,
        Command::create_submission_queue(1, io, 8),
    );
    let second_status = GuestAddress(admin_done + 16 + 12);
    eventually("the queues are made", || {
        board.memory.read_obj::<u32>(second_status).unwrap() != 0
    });
    board.memory.write_slice(&DATA, GuestAddress(data)).unwrap();
    submit(
        io,
        register::doorbell(1),
        0,
        Command::new(WRITE, 1, [data, 0], &[BLOCK]),
    );
}

struct Running {
    remote: MachineHandle,
    disk: PathBuf,
    thread: JoinHandle<Result<Exit, Error>>,
}

impl Running {
    /// Only its first boot writes. `prepare` comes once its files have been made.
    fn start(small: &SmallDisk, timeout: Option<Duration>, prepare: fn(&SmallDisk)) -> Self {
        let disk = small.path("disk.raw");
        let mut hardware =
            Hardware::new(test_image::RAM_SIZE, HostmemSize::default(), Vec::new()).unwrap();
        hardware.disks.push(new_drive(&disk, "FIRST"));
        // Only a machine with firmware has a power button. None of this runs.
        fs::write(small.path("code.fd"), [0; 3 * 4096]).unwrap();
        hardware.uefi = Some(
            open_uefi(
                &small.path("code.fd"),
                &small.path("vars.fd"),
                Architecture::HOST,
            )
            .unwrap(),
        );
        prepare(small);

        let remote = MachineHandle::new().unwrap();
        let machine = Machine::new(hardware, remote.clone()).unwrap();
        let boots = remote.clone();
        let load = move |board: &Board| {
            if boots.status().boots == 0 {
                submit_write(board);
            }
            test_image::load(&board.memory, &board.description.layout, Job::Nothing)
        };
        let thread = thread::spawn(move || machine.run(load, timeout).map(|ending| ending.exit));
        Self {
            remote,
            disk,
            thread,
        }
    }

    fn on_full_disk(small: &SmallDisk) -> Self {
        let running = Self::start(small, None, SmallDisk::fill);
        running.until("it pauses", |progress| {
            progress.is_paused && progress.waiting_for_space == [running.disk.clone()]
        });
        running
    }

    #[track_caller]
    fn until(&self, what: &str, holds: impl Fn(MachineStatus) -> bool) {
        eventually(what, || holds(self.remote.status()));
    }

    /// Returns how things stand when it has been carried out.
    #[track_caller]
    fn ask(&self, request: Request) -> MachineStatus {
        assert!(
            self.remote
                .await_acknowledgement(self.remote.submit(request), Duration::from_secs(60))
        );
        self.remote.status()
    }

    fn stop(self) -> Result<Exit, Error> {
        self.remote.send(Request::Stop);
        self.thread.join().unwrap()
    }
}

fn is_stored(disk: &Path) -> bool {
    let mut block = [0; 512];
    std::os::unix::fs::FileExt::read_exact_at(
        &fs::File::open(disk).unwrap(),
        &mut block,
        512 * u64::from(BLOCK),
    )
    .unwrap();
    block == DATA
}

fn small_disk() -> Option<SmallDisk> {
    has_kvm().then(SmallDisk::mount).flatten()
}

#[test]
fn a_guest_that_wrote_in_an_earlier_boot_outlasts_a_logout_and_stops_at_a_second_ctrl_c() {
    let Some(small) = small_disk() else { return };
    let running = Running::start(&small, None, |_| {});
    eventually("the guest has written", || is_stored(&running.disk));
    running.until("it has started", |progress| progress.boots == 1);
    assert_eq!(running.ask(Request::Reset).boots, 2);

    // This takes longer than a guest gets that has written nothing.
    for sent in [
        Signal::HUP,
        Signal::TERM,
        Signal::TERM,
        Signal::HUP,
        Signal::CONT,
        Signal::INT,
    ] {
        signal(std::process::id(), sent);
        thread::sleep(Duration::from_millis(1100));
    }
    for request in [Request::Close, Request::Shutdown, Request::Shutdown] {
        assert!(running.ask(request).is_shutting_down);
    }
    signal(std::process::id(), Signal::INT);
    assert_eq!(running.thread.join().unwrap().unwrap(), Exit::Forced);
}

#[test]
fn a_full_disk_pauses_the_guest_until_there_is_room_whatever_is_asked_meanwhile() {
    let Some(small) = small_disk() else { return };
    let running = Running::on_full_disk(&small);
    assert!(running.ask(Request::Resume).is_paused);
    assert!(running.ask(Request::Shutdown).is_paused);
    small.make_room();
    running.until("it goes on", |progress| {
        !progress.is_paused && progress.is_shutting_down
    });
    assert!(is_stored(&running.disk));

    let progress = running.ask(Request::Reset);
    assert!(
        progress.boots == 2 && !progress.is_shutting_down,
        "a reset restarts it, and calls the shutdown off"
    );
    assert_eq!(running.stop().unwrap(), Exit::Forced);
}

#[test]
fn a_reset_waits_for_room_and_the_users_pause_outlasts_both() {
    let Some(small) = small_disk() else { return };
    let running = Running::on_full_disk(&small);
    assert_eq!(running.ask(Request::Reset).boots, 1);
    running.ask(Request::Pause);
    small.make_room();
    running.until("it restarts", |progress| {
        progress.boots == 2 && progress.waiting_for_space.is_empty()
    });
    assert!(is_stored(&running.disk) && running.remote.status().is_paused);
    assert!(!running.ask(Request::Resume).is_paused);
    assert_eq!(running.stop().unwrap(), Exit::Forced);
}

#[test]
fn a_forced_stop_on_a_full_disk_ends_and_says_what_is_not_saved() {
    let Some(small) = small_disk() else { return };
    for is_restarting in [false, true] {
        let running = Running::on_full_disk(&small);
        if is_restarting {
            running.ask(Request::Reset);
        }
        let error = running.stop().unwrap_err().to_string();
        assert!(error.contains("disk.raw are not saved"), "{error}");
        small.make_room();
    }
}

#[test]
fn the_users_timeout_runs_on_while_the_disk_is_full() {
    let Some(small) = small_disk() else { return };
    let running = Running::start(&small, Some(Duration::from_secs(1)), SmallDisk::fill);
    assert!(
        matches!(running.thread.join().unwrap(), Err(Error::Unsaved(files)) if files == [running.disk])
    );
}
