//! NVMe, with a qcow2 disk, a raw one, and one that is read-only.

use std::fs;
use std::sync::Arc;

use despina_vmm::NvmeDrive;
use despina_vmm::disk::{Disk, Options};

use super::{Session, fuzz_sessions};
use crate::nvme_driver::{
    Command, Driver, READ, WRITE, admin, feature, identify, log_page, register,
};
use crate::{DISK, DISK_SIZE, TestMachine, has_tool, new_drive, random_bytes, run_tool};

const RAW: u8 = 7;
const READ_ONLY: u8 = 8;
const READ_ONLY_SIZE: usize = 64 << 10;

fn administration(machine: &TestMachine) {
    let mut driver = Driver::start(machine);
    machine.enable_msix(DISK, driver.bar);
    for (kind, namespace) in [
        (identify::CONTROLLER, 0),
        (identify::NAMESPACE, 1),
        (identify::ACTIVE_NAMESPACES, 0),
        (identify::NAMESPACE_DESCRIPTORS, 1),
    ] {
        driver.identify(kind, namespace).unwrap();
    }
    for log in [
        log_page::ERRORS,
        log_page::HEALTH,
        log_page::FIRMWARE_SLOTS,
        log_page::COMMAND_EFFECTS,
    ] {
        driver.read_log(log, 512).unwrap();
    }
    for (id, value) in [
        (feature::TEMPERATURE_THRESHOLD, 350),
        (feature::WRITE_CACHE, 1),
        (feature::INTERRUPT_VECTOR, 1),
    ] {
        driver.admin.run(Command::set_feature(id, value)).unwrap();
        driver.admin.run(Command::get_feature(id)).unwrap();
    }
    driver.admin.submit(Command::event_request());

    // A second pair of queues, which is used once and deleted, and an abort.
    let submissions = machine.place(&Command::flush());
    for create in [
        Command::create_completion_queue(2, machine.allocate(4096), 4),
        Command::create_submission_queue(2, submissions, 4),
    ] {
        driver.admin.run(create).unwrap();
    }
    machine.put(driver.bar + register::doorbell(2), &1_u32);
    for opcode in [
        admin::ABORT,
        admin::DELETE_SUBMISSION_QUEUE,
        admin::DELETE_COMPLETION_QUEUE,
    ] {
        driver.admin.run(Command::admin(opcode, &[2])).unwrap();
    }
    driver.use_shadow_doorbells();
    driver.read(0, 512);
    driver.shut_down();
}

/// The read-only disk refuses some of these.
fn transfers<const SLOT: u8>(machine: &TestMachine) {
    let mut driver = Driver::start_at(machine, SLOT);
    let buffer = machine.place(&random_bytes(16 << 10)[..]);

    for (block, size) in [(0, 512), (3, 8192), (90, 16 << 10)] {
        assert_eq!(
            driver.transfer(WRITE, block, buffer, size, 0).is_ok(),
            SLOT != READ_ONLY
        );
        driver.transfer(READ, block, buffer, size, 0).unwrap();
    }
    // A list that goes on in another page.
    let list = machine.allocate(4096) + 4096 - 16;
    machine.put(
        list,
        &[
            buffer + 0x1000,
            machine.place(&[buffer + 0x2000, buffer + 0x3000]),
        ],
    );
    let ranges = machine.place(&[[0_u32, 128, 0, 0], [0, 8, 100, 0]]);
    let together = [
        Command::new(READ, 1, [buffer + 4, list], &[1, 0, 24]),
        Command::new(WRITE, 1, [buffer, list], &[64, 0, 31]),
        Command::write_zeroes(0, 128),
        Command::deallocate(ranges, 2),
        Command::new(WRITE, 1, [buffer, 0], &[127, 0, 0]),
        Command::new(READ, 1, [buffer, list], &[64, 0, 31]),
    ];
    for command in together {
        driver.io.submit(command);
    }
    let refusals = together
        .iter()
        .filter(|_| driver.io.complete().is_err())
        .count();
    assert_eq!(refusals, if SLOT == READ_ONLY { 4 } else { 0 });
}

#[test]
fn fuzz_nvme() {
    let fixed = random_bytes(READ_ONLY_SIZE);
    let data = random_bytes(1024);
    let machine = TestMachine::bare(|hardware, folder| {
        fs::write(folder.join("fixed"), &fixed).unwrap();
        let disk = Arc::new(Disk::open(&folder.join("fixed"), &Options::READ_ONLY).unwrap());
        hardware.disks = ["disk.qcow2", "disk.raw"]
            .map(|name| new_drive(&folder.join(name), name))
            .into();
        hardware.disks.push(NvmeDrive {
            disk,
            serial: "FIXED".to_owned(),
        });
    });
    let sessions: [Session; _] = [
        administration,
        administration,
        transfers::<DISK>,
        transfers::<RAW>,
        transfers::<READ_ONLY>,
    ];
    let machine = fuzz_sessions(machine, 150, &sessions, |machine| {
        for slot in [DISK, RAW] {
            let mut driver = Driver::start_at(machine, slot);
            assert!(driver.write(127, &data).is_ok() && driver.read(127, data.len()) == data);
        }
        assert!(fs::read(machine.path("fixed")).unwrap() == fixed);
        assert_eq!(
            machine.path("disk.raw").metadata().unwrap().len(),
            DISK_SIZE
        );
    });
    Driver::start(&machine).io.run(Command::flush()).unwrap();
    if has_tool("qemu-img") {
        fs::copy(machine.path("disk.qcow2"), machine.path("copy.qcow2")).unwrap();
        let (is_sound, report) =
            run_tool(machine.folder.path(), &["qemu-img", "check", "copy.qcow2"]);
        assert!(is_sound, "{report}");
    }
}
