//! NVMe, as Windows's stornvme uses it.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use despina_test_support::{eventually, let_other_threads_run};
use despina_vmm::disk::{Disk, Options};

use crate::nvme_driver::{
    ALL_NAMESPACES, CONTIGUOUS, Command, Driver, FLUSH, FORCE_UNIT_ACCESS, QUEUE_ENTRIES, READ,
    READY, SHUTDOWN_COMPLETE, WRITE, admin, configuration, feature, identify, log_page, register,
    status,
};
use crate::pci_driver::{capability_id, msix};
use crate::{DISK, DISK_SIZE, TestMachine, has_tool, random_bytes, run_tool, wait_for};

/// A bit of the health log's critical warnings.
const TEMPERATURE_WARNING: u8 = 1 << 1;

#[test]
fn registers_read_back_at_either_width_while_it_is_enabled() {
    let machine = TestMachine::new();
    let Driver { bar, admin, .. } = Driver::start(&machine);
    let read = |offset| machine.get::<u32>(bar + offset);
    assert_eq!(
        machine.get::<[u64; 2]>(bar + register::ADMIN_SUBMISSION_QUEUE),
        [admin.submissions, admin.completions]
    );
    assert_eq!(read(register::ADMIN_QUEUE_SIZES), 0x7_0007);
    assert_eq!(read(register::VERSION), 0x1_0400);
    assert_eq!(read(register::MEMORY_BUFFER_LOCATION), 0);
    assert_eq!(read(register::MEMORY_BUFFER_SIZE), 0);

    let capabilities = machine.get::<u64>(bar);
    assert_eq!(capabilities, u64::from(read(4)) << 32 | u64::from(read(0)));
}

#[test]
fn windowss_questions_get_the_answers_that_it_expects() {
    let machine = TestMachine::new();
    let mut driver = Driver::start(&machine);

    let controller = driver.identify(identify::CONTROLLER, 0).unwrap();
    let serial_and_model = format!("{:20}{:40}", "FIRST", "Despina NVMe");
    assert_eq!(controller[4..64], *serial_and_model.as_bytes());
    assert_eq!(controller[256], 0, "OACS: there are no security commands");
    assert_eq!(controller[516], 1, "NN: there is one namespace");
    assert_eq!(controller[520] & 4, 4, "ONCS: blocks can be discarded");
    assert_eq!(controller[525] & 1, 1, "VWC: there is a write cache");

    let namespace = driver.identify(identify::NAMESPACE, 1).unwrap();
    assert_eq!(namespace[..8], (DISK_SIZE / 512).to_le_bytes());
    assert_eq!(namespace[130], 9, "LBADS: a block has 2^9 bytes");
    let active = driver.identify(identify::ACTIVE_NAMESPACES, 0).unwrap();
    assert_eq!(active[..8], [1, 0, 0, 0, 0, 0, 0, 0]);
    for kind in [
        identify::NAMESPACE_DESCRIPTORS,
        identify::COMMAND_SET_CONTROLLER,
    ] {
        assert!(driver.identify(kind, 1) == Ok(vec![0; 4096]));
    }

    for log in [
        log_page::ERRORS,
        log_page::HEALTH,
        log_page::FIRMWARE_SLOTS,
        log_page::COMMAND_EFFECTS,
    ] {
        driver.read_log(log, 512).unwrap();
    }
    for vendors_log in [0xc0, 0xc1] {
        assert_eq!(
            driver.read_log(vendors_log, 512),
            Err(status::INVALID_FIELD)
        );
    }
    for unknown_feature in [0x7f, 0xd0] {
        let get = Command::get_feature(unknown_feature);
        assert_eq!(driver.admin.run(get), Err(status::INVALID_FIELD));
    }
    let security = Command::admin(admin::SECURITY_RECEIVE, &[]);
    assert_eq!(driver.admin.run(security), Err(status::INVALID_OPCODE));
    let abort = Command::admin(admin::ABORT, &[1]);
    assert_eq!(driver.admin.run(abort), Ok(1), "nothing is aborted");

    // There is a vector for each queue, and one for the admin queue.
    let capability = machine.capability(DISK, capability_id::MSIX);
    let last_queue = u32::from(machine.get::<u16>(capability + msix::CONTROL)) - 1;
    let ask_for_four = Command::set_feature(feature::NUMBER_OF_QUEUES, 3 << 16 | 3);
    assert_eq!(
        driver.admin.run(ask_for_four),
        Ok(last_queue << 16 | last_queue)
    );

    // A completion queue can only be deleted after its submission queue, and only once.
    for (opcode, expected) in [
        (
            admin::DELETE_COMPLETION_QUEUE,
            Err(status::INVALID_QUEUE_DELETION),
        ),
        (admin::DELETE_SUBMISSION_QUEUE, Ok(0)),
        (admin::DELETE_COMPLETION_QUEUE, Ok(0)),
        (
            admin::DELETE_COMPLETION_QUEUE,
            Err(status::INVALID_QUEUE_ID),
        ),
    ] {
        assert_eq!(driver.admin.run(Command::admin(opcode, &[1])), expected);
    }
}

#[test]
fn a_new_queue_needs_its_entry_size_and_a_completion_queue_that_could_exist() {
    let machine = TestMachine::new();
    let mut driver = Driver::start(&machine);
    let page = machine.allocate(4096);
    let mut create_second_queue = |opcode, partner: u32| {
        let arguments = [(QUEUE_ENTRIES - 1) << 16 | 2, partner << 16 | CONTIGUOUS];
        driver
            .admin
            .run(Command::new(opcode, 0, [page, 0], &arguments))
    };
    for (completion_queue, refusal) in [
        (0, status::INVALID_QUEUE_ID),
        (65, status::INVALID_QUEUE_ID),
        (2, status::INVALID_COMPLETION_QUEUE),
    ] {
        let outcome = create_second_queue(admin::CREATE_SUBMISSION_QUEUE, completion_queue);
        assert_eq!(outcome, Err(refusal));
    }

    // The controller stays enabled, and loses its entry sizes.
    machine.put(
        machine.enable(DISK) + register::CONFIGURATION,
        &configuration::ENABLE,
    );
    for opcode in [
        admin::CREATE_COMPLETION_QUEUE,
        admin::CREATE_SUBMISSION_QUEUE,
    ] {
        assert_eq!(
            create_second_queue(opcode, 1),
            Err(status::INVALID_QUEUE_SIZE)
        );
    }
}

#[test]
fn the_health_log_counts_what_worked_and_follows_the_thresholds() {
    // Offsets in the log.
    const CRITICAL_WARNINGS: usize = 0;
    const WRITE_COMMANDS: usize = 80;
    /// Selects the threshold below which the temperature must not fall.
    const UNDER: u32 = 1 << 20;

    let machine = TestMachine::new();
    let mut driver = Driver::start(&machine);
    let warnings_and_writes = |driver: &mut Driver<'_>| {
        let log = driver.read_log(log_page::HEALTH, 512).unwrap();
        (log[CRITICAL_WARNINGS], log[WRITE_COMMANDS])
    };
    assert!(driver.write(0, &[1; 512]).is_ok());
    assert!(driver.write(u32::MAX, &[1; 512]).is_err());

    // There is no first sensor, and no error for discarded blocks.
    for id in [feature::TEMPERATURE_THRESHOLD, feature::ERROR_RECOVERY] {
        let set = Command::set_feature(id, 1 << 16);
        assert_eq!(driver.admin.run(set), Err(status::INVALID_FIELD));
    }
    assert_eq!(warnings_and_writes(&mut driver), (0, 1));

    for (kelvins, warnings) in [
        (300, TEMPERATURE_WARNING),
        (400, 0),
        (UNDER | 350, TEMPERATURE_WARNING),
    ] {
        let set = Command::set_feature(feature::TEMPERATURE_THRESHOLD, kelvins);
        assert_eq!(driver.admin.run(set), Ok(0));
        assert_eq!(warnings_and_writes(&mut driver), (warnings, 1));
    }

    let mut read_from = |offset| {
        let prp = [machine.allocate(4096), 0];
        let arguments = [log_page::HEALTH, 0, offset];
        driver.admin.run(Command::new(
            admin::GET_LOG_PAGE,
            ALL_NAMESPACES,
            prp,
            &arguments,
        ))
    };
    assert_eq!(read_from(508), Ok(0));
    assert_eq!(read_from(2), Err(status::INVALID_FIELD));
    assert_eq!(read_from(516), Err(status::INVALID_FIELD));
}

#[test]
fn the_line_is_right_as_soon_as_msix_is_turned_off() {
    let machine = TestMachine::new();
    let mut driver = Driver::start(&machine);
    driver
        .admin
        .submit(Command::get_feature(feature::WRITE_CACHE));
    eventually("the line is high", || machine.line_is_high(DISK));
    machine.enable_msix(DISK, driver.bar);
    driver.admin.complete().unwrap();

    let capability = machine.capability(DISK, capability_id::MSIX);
    machine.put(capability + msix::CONTROL, &0_u16);
    assert!(!machine.line_is_high(DISK));
}

#[test]
fn event_requests_stay_open_until_a_reset() {
    let machine = TestMachine::new();
    for _ in 0..2 {
        let mut driver = Driver::start(&machine);
        for _ in 0..4 {
            driver.admin.submit(Command::event_request());
        }
        assert_eq!(
            driver.admin.run(Command::get_feature(feature::WRITE_CACHE)),
            Ok(1)
        );
        let_other_threads_run();
        assert_eq!(driver.admin.peek(), None);
    }
}

#[test]
fn an_event_is_told_once_and_not_again_until_its_log_is_read() {
    const RETAIN_EVENT: u32 = 1 << 15;
    // An event is its log page, its cause and its type (NVMe 1.4, section 5.2.1).
    const INVALID_DOORBELL: u32 = 0x01_00_00;
    const INVALID_DOORBELL_VALUE: u32 = 0x01_01_00;
    const TEMPERATURE_THRESHOLD_PASSED: u32 = 0x02_01_01;

    let machine = TestMachine::new();
    let mut driver = Driver::start(&machine);
    let request = Command::event_request();
    machine.put(driver.io.doorbells, &QUEUE_ENTRIES);
    assert_eq!(driver.admin.run(request), Ok(INVALID_DOORBELL_VALUE));

    let doorbell_of_no_queue = driver.bar + register::doorbell(2);
    driver.admin.submit(request);
    driver
        .read_log(log_page::ERRORS | RETAIN_EVENT, 64)
        .unwrap();
    machine.put(doorbell_of_no_queue, &0_u32);
    let_other_threads_run();
    assert_eq!(driver.admin.peek(), None);
    driver.read_log(log_page::ERRORS, 64).unwrap();
    machine.put(doorbell_of_no_queue, &0_u32);
    assert_eq!(driver.admin.complete(), Ok(INVALID_DOORBELL));

    // A threshold is passed in silence, until the driver asks for that event.
    driver.admin.submit(request);
    for set in [
        Command::set_feature(feature::TEMPERATURE_THRESHOLD, 300),
        Command::set_feature(feature::ASYNCHRONOUS_EVENTS, TEMPERATURE_WARNING.into()),
    ] {
        assert_eq!(driver.admin.run(set), Ok(0));
    }
    assert_eq!(driver.admin.complete(), Ok(TEMPERATURE_THRESHOLD_PASSED));
}

#[test]
fn a_command_waits_for_the_bus_master_bit() {
    let machine = TestMachine::new();
    let mut driver = Driver::start(&machine);
    machine.set_bus_master(DISK, false);
    driver
        .admin
        .submit(Command::get_feature(feature::WRITE_CACHE));
    let_other_threads_run();
    assert_eq!(driver.admin.peek(), None);
    machine.set_bus_master(DISK, true);
    assert_eq!(driver.admin.complete(), Ok(1));
}

#[test]
fn an_unaligned_megabyte_follows_chained_lists_and_more_is_refused() {
    let machine = TestMachine::new();
    let data = random_bytes(1 << 20);
    let mut driver = Driver::start(&machine);
    // Backwards, so that no two pages join.
    let mut pages: Vec<u64> = (0..257).map(|_| machine.allocate(4096)).collect();
    pages.reverse();
    machine.put(pages[0] + 0xffc, &data[..4]);
    for (page, bytes) in pages[1..].iter().zip(data[4..].chunks(4096)) {
        machine.put(*page, bytes);
    }
    let first_list = machine.allocate(4096) + 4096 - 32;
    let second_list = machine.place(&pages[4..]);
    machine.put(first_list, &[pages[1], pages[2], pages[3], second_list]);
    let write = |last_block| {
        Command::new(
            WRITE,
            1,
            [pages[0] + 0xffc, first_list],
            &[3, 0, last_block],
        )
    };
    assert_eq!(driver.io.run(write(2047)), Ok(0));
    assert!(driver.read(3, 1 << 20) == data);
    assert_eq!(driver.io.run(write(2048)), Err(status::INVALID_FIELD));
    assert_eq!(
        driver.write((DISK_SIZE / 512 - 1).try_into().unwrap(), &[0; 1024]),
        Err(status::LBA_OUT_OF_RANGE)
    );
    assert_eq!(
        driver.io.run(Command::new(READ, 1, [0x1000, 0], &[])),
        Err(status::DATA_TRANSFER_ERROR)
    );
}

#[test]
fn flush_forced_writes_and_shutdown_each_reach_the_file_with_its_metadata() {
    if !has_tool("qemu-io") {
        return;
    }
    let machine = TestMachine::new();
    let mut driver = Driver::start(&machine);
    let is_stored = |megabyte: u32| {
        std::fs::copy(machine.path("disk.qcow2"), machine.path("copy.qcow2")).unwrap();
        let read = format!("read -P {megabyte} {megabyte}M 4k");
        [
            &["qemu-img", "check", "copy.qcow2"][..],
            &["qemu-io", "-c", &read, "copy.qcow2"],
        ]
        .iter()
        .all(|command| run_tool(machine.folder.path(), command).0)
    };
    for (megabyte, namespace) in [(1, 1), (2, ALL_NAMESPACES)] {
        driver
            .write(u32::from(megabyte) << 11, &[megabyte; 4096])
            .unwrap();
        driver
            .io
            .run(Command::new(FLUSH, namespace, [0; 2], &[]))
            .unwrap();
        assert!(is_stored(megabyte.into()));
    }
    driver
        .transfer(
            WRITE,
            3 << 11,
            machine.place(&[3_u8; 4096]),
            4096,
            FORCE_UNIT_ACCESS,
        )
        .unwrap();
    assert!(is_stored(3));
    driver.write(4 << 11, &[4; 4096]).unwrap();
    assert_eq!(driver.shut_down(), SHUTDOWN_COMPLETE | READY);
    assert!(is_stored(4) && !is_stored(5));
}

#[test]
fn discarding_gives_space_back_and_leaves_the_neighbours() {
    for name in ["other.qcow2", "other.raw"] {
        let machine = TestMachine::with(|hardware, folder| {
            hardware.disks[0] = crate::new_drive(&folder.join(name), "OTHER")
        });
        let mut driver = Driver::start(&machine);
        let data = random_bytes(1 << 20);
        let used = |driver: &mut Driver<'_>| {
            driver.io.run(Command::flush()).unwrap();
            machine.path(name).metadata().unwrap().blocks()
        };
        driver.write(0, &data).unwrap();
        let before = used(&mut driver);
        let mut ranges = [[0_u32, 1, 0, 0]; 256];
        for (block, range) in (1500..).zip(&mut ranges) {
            range[2] = block;
        }
        ranges[0] = [0, 1000, 3, 0];
        driver
            .io
            .run(Command::deallocate(machine.place(&ranges), 256))
            .unwrap();
        assert!(used(&mut driver) < before - 700, "{name}");
        let after = driver.read(0, 1 << 20);
        for kept in [0..3, 1003..1501, 1756..2048] {
            assert!(
                after[kept.start * 512..kept.end * 512] == data[kept.start * 512..kept.end * 512],
                "{name}"
            );
        }
    }
}

#[test]
fn a_full_completion_queue_waits_and_the_mask_holds_the_line_low() {
    let machine = TestMachine::new();
    let mut driver = Driver::start(&machine);
    machine.put(driver.bar + register::INTERRUPT_MASK_SET, &1_u32);
    for index in 0..10 {
        driver.io.submit(Command::flush());
        wait_for("room", || driver.io.entry(index.min(6))).unwrap();
    }
    let_other_threads_run();
    assert!(driver.io.entry(7).is_none() && !machine.line_is_high(DISK));
    machine.put(driver.bar + register::INTERRUPT_MASK_CLEAR, &1_u32);
    assert!(machine.line_is_high(DISK));
    for _ in 0..10 {
        driver.io.complete().unwrap();
    }
    assert!(!machine.line_is_high(DISK));

    machine.enable_msix(DISK, driver.bar);
    driver.read(0, 512);
    machine.get::<u32>(driver.bar + register::STATUS);
    let message = machine.requests().messages[0];
    assert_eq!(message.data, 1);
    assert_eq!(message.requester, u32::from(DISK) << 3);
    assert!(!machine.line_is_high(DISK));
}

#[test]
fn a_guest_cannot_write_a_read_only_disk_or_turn_a_raw_one_into_qcow2() {
    let machine = TestMachine::with(|hardware, folder| {
        hardware.disks[0] = crate::new_drive(&folder.join("disk.raw"), "RAW");
        std::fs::write(folder.join("fixed"), [7; 512]).unwrap();
        let disk = Arc::new(Disk::open(&folder.join("fixed"), &Options::READ_ONLY).unwrap());
        hardware.disks.push(despina_vmm::NvmeDrive {
            disk,
            serial: "FIXED".to_owned(),
        });
    });
    let mut header = [0; 512];
    header[..8].copy_from_slice(b"QFI\xfb\0\0\0\x03");
    assert_eq!(
        Driver::start(&machine).write(0, &header),
        Err(status::WRITE_FAULT)
    );
    let mut fixed = Driver::start_at(&machine, 7);
    assert_eq!(
        (fixed.write(0, &header), fixed.read(0, 512)),
        (Err(status::WRITE_PROTECTED), vec![7; 512])
    );
}

#[test]
fn an_image_of_qcow2s_old_version_takes_zeros_and_discards_too() {
    if !has_tool("qemu-img") {
        return;
    }
    let machine = TestMachine::with(|hardware, folder| {
        crate::disks::qemu_img(folder, "create -f qcow2 -o compat=0.10 old 8M");
        hardware.disks[0] = crate::new_drive(&folder.join("old"), "OLD");
    });
    let mut driver = Driver::start(&machine);
    driver.write(0, &[1; 1 << 20]).unwrap();
    assert_eq!(driver.io.run(Command::write_zeroes(1, 1000)), Ok(0));
    assert!(driver.read(0, 1002 * 512) == [&[1; 512][..], &[0; 1000 * 512], &[1; 512]].concat());
    let range = machine.place(&[0_u32, 2048, 0, 0]);
    assert_eq!(driver.io.run(Command::deallocate(range, 1)), Ok(0));
}

#[test]
fn with_shadow_doorbells_a_driver_rings_only_when_it_must_and_nothing_stalls() {
    const COMMANDS: u32 = 20 * QUEUE_ENTRIES;
    for uses_msix in [false, true] {
        let machine = TestMachine::new();
        let mut driver = Driver::start(&machine);
        if uses_msix {
            machine.enable_msix(DISK, driver.bar);
        }
        let outside_ram = Command::new(admin::DOORBELL_BUFFER_CONFIG, 0, [1 << 60; 2], &[]);
        assert_eq!(driver.admin.run(outside_ram), Err(status::INVALID_FIELD));
        driver.io.run(Command::flush()).unwrap();
        driver.use_shadow_doorbells();

        driver.io.doorbell_writes = 0;
        for _ in 0..COMMANDS {
            driver.io.run(Command::flush()).unwrap();
        }
        // The pin only falls when the controller hears that the queue has been read.
        let writes = driver.io.doorbell_writes;
        assert_eq!(writes < COMMANDS * 5 / 4, uses_msix, "{writes} writes");

        // These fill the completion queue, so the last few wait until the driver makes room.
        for _ in 0..10 {
            for _ in 0..QUEUE_ENTRIES - 1 {
                driver.io.submit(Command::flush());
            }
            let_other_threads_run();
            driver.io.complete().unwrap();
            driver.io.submit(Command::flush());
            for _ in 0..QUEUE_ENTRIES - 1 {
                driver.io.complete().unwrap();
            }
        }
    }
}
