//! NVMe, with a qcow2 disk, a raw one, and one that is read-only.

use std::fs;
use std::sync::Arc;

use despina_vmm::NvmeDrive;
use despina_vmm::disk::{Disk, Options};

use super::{Session, fuzz_sessions};
use crate::nvme::{Driver, command, get_feature};
use crate::{Bench, DISK, DISK_SIZE, has_tool, new_drive, noise, tool, wait_for};

const RAW: u8 = 7;
const READ_ONLY: u8 = 8;
const READ_ONLY_SIZE: usize = 64 << 10;

fn administration(bench: &Bench) {
    let mut driver = Driver::start_at(bench, DISK);
    bench.enable_msix(DISK, driver.bar);
    for (namespace, kind) in [(0, 1), (1, 0), (0, 2), (1, 3)] {
        driver.page(6, namespace, kind).unwrap();
    }
    for log in [1, 2, 3, 5] {
        driver.page(2, u32::MAX, 127 << 16 | log).unwrap();
    }
    for (feature, value) in [(4, 350), (6, 1), (9, 1)] {
        driver
            .admin
            .run(command(9, 0, [0; 2], &[feature, value]))
            .unwrap();
        driver.admin.run(get_feature(feature)).unwrap();
    }
    driver.admin.submit(command(0x0c, 0, [0; 2], &[]));
    // A second pair of queues, which is used once and deleted, and an abort.
    let flush = bench.place(&command(0, 1, [0; 2], &[]));
    driver
        .admin
        .run(command(
            5,
            0,
            [bench.allocate(4096), 0],
            &[3 << 16 | 2, 2 << 16 | 3],
        ))
        .unwrap();
    driver
        .admin
        .run(command(1, 0, [flush, 0], &[3 << 16 | 2, 2 << 16 | 1]))
        .unwrap();
    bench.put(driver.bar + 0x1010, &1_u32);
    for opcode in [8, 0, 4] {
        driver.admin.run(command(opcode, 0, [0; 2], &[2])).unwrap();
    }
    driver.read(0, 512);
    bench.put(driver.bar + 0x14, &0x0046_4001_u32);
    wait_for("the shutdown", || {
        (bench.get::<u32>(driver.bar + 0x1c) >> 2 & 3 == 2).then_some(())
    });
}

/// The read-only disk refuses some of these.
fn transfers<const SLOT: u8>(bench: &Bench) {
    let mut driver = Driver::start_at(bench, SLOT);
    let buffer = bench.place(&noise(16 << 10)[..]);
    let write = 1;
    let read = 2;
    for (block, size) in [(0, 512), (3, 8192), (90, 16 << 10)] {
        assert_eq!(
            driver.transfer(write, block, buffer, size, 0).is_ok(),
            SLOT != READ_ONLY
        );
        driver.transfer(read, block, buffer, size, 0).unwrap();
    }
    // A list that goes on in another page.
    let list = bench.allocate(4096) + 4096 - 16;
    bench.put(
        list,
        &[
            buffer + 0x1000,
            bench.place(&[buffer + 0x2000, buffer + 0x3000]),
        ],
    );
    let ranges = bench.place(&[[0_u32, 128, 0, 0], [0, 8, 100, 0]]);
    let together = [
        command(read, 1, [buffer + 4, list], &[1, 0, 24]),
        command(write, 1, [buffer, list], &[64, 0, 31]),
        command(8, 1, [0; 2], &[0, 0, 127]),
        command(9, 1, [ranges, 0], &[1, 4]),
        command(write, 1, [buffer, 0], &[127, 0, 0]),
        command(read, 1, [buffer, list], &[64, 0, 31]),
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
    let fixed = noise(READ_ONLY_SIZE);
    let data = noise(1024);
    let bench = Bench::bare(|hardware, folder| {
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
    let bench = fuzz_sessions(bench, 150, &sessions, |bench| {
        for slot in [DISK, RAW] {
            let mut driver = Driver::start_at(bench, slot);
            assert!(driver.write(127, &data).is_ok() && driver.read(127, data.len()) == data);
        }
        assert!(fs::read(bench.path("fixed")).unwrap() == fixed);
        assert_eq!(bench.path("disk.raw").metadata().unwrap().len(), DISK_SIZE);
    });
    Driver::start_at(&bench, DISK)
        .io
        .run(command(0, 1, [0; 2], &[]))
        .unwrap();
    if has_tool("qemu-img") {
        fs::copy(bench.path("disk.qcow2"), bench.path("copy.qcow2")).unwrap();
        let (is_sound, report) = tool(bench.folder.path(), &["qemu-img", "check", "copy.qcow2"]);
        assert!(is_sound, "{report}");
    }
}
