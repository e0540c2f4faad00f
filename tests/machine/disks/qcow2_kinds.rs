//! Every kind of qcow2 that QEMU's tools make, as a disk and as a backing file.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use despina_test_support::eventually;
use despina_test_support::processes::{children, has_ended, signal};
use despina_vmm::disk::{Disk, Options};
use rustix::process::Signal;
use tempfile::TempDir;

use super::{assert_is_refused, open, qemu_img, qemu_io, wait_until_free};
use crate::nvme_driver::{Command, Driver, READ};
use crate::{TestMachine, has_tool, random_bytes, run_tool};

const SIZE: usize = 4 << 20;

/// Part compresses, part does not, and the rest is zeros.
fn contents() -> Vec<u8> {
    let mut bytes = random_bytes(512 << 10);
    bytes[..300_000].fill(1);
    bytes.resize(SIZE, 0);
    bytes
}

fn machine_with(path: &Path) -> TestMachine {
    TestMachine::with(|hardware, _| {
        hardware.disks[0].disk = Arc::new(open(path, &Options::default()))
    })
}

/// Reads `contents()`, changes it in every way, and has QEMU look at the result.
fn exercise(folder: &Path, name: &str) {
    let mut expected = contents();
    let machine = machine_with(&folder.join(name));
    let mut driver = Driver::start(&machine);
    assert!(driver.read(0, 1 << 20) == expected[..1 << 20], "{name}");
    for (block, size) in [(3, 512), (500, 100 << 10), (8191, 512)] {
        driver.write(block, &random_bytes(size)).unwrap();
        expected[block as usize * 512..][..size].copy_from_slice(&random_bytes(size));
    }
    let range = machine.place(&[0_u32, 256, 128, 0]);
    driver.io.run(Command::deallocate(range, 1)).unwrap();
    driver.io.run(Command::write_zeroes(100, 300)).unwrap();
    expected[100 * 512..400 * 512].fill(0);
    assert!(driver.read(0, 1 << 20) == expected[..1 << 20], "{name}");
    drop(machine);

    wait_until_free(&folder.join(name));
    fs::write(folder.join("expected"), expected).unwrap();
    qemu_img(folder, &format!("check {name}"));
    qemu_img(folder, &format!("compare {name} expected"));
}

/// `make` turns the raw file `contents` into `image`. Returns the folder.
fn exercise_as_backing_and_as_disk(make: impl FnOnce(&Path)) -> TempDir {
    let temporary = TempDir::new().unwrap();
    let folder = temporary.path();
    fs::write(folder.join("contents"), contents()).unwrap();
    make(folder);
    let before = fs::read(folder.join("image")).unwrap();
    qemu_img(folder, "create -f qcow2 -b image -F qcow2 overlay");
    exercise(folder, "overlay");
    assert!(fs::read(folder.join("image")).unwrap() == before);
    exercise(folder, "image");
    temporary
}

fn exercise_converted(options: &[&str]) {
    if !has_tool("qemu-nbd") {
        return;
    }
    for options in options {
        println!("{options}");
        exercise_as_backing_and_as_disk(|folder| {
            qemu_img(
                folder,
                &format!("convert -O qcow2 {options} contents image"),
            )
        });
    }
}

#[test]
fn zstd_extended_l2_and_data_files_are_served() {
    exercise_converted(&[
        "-c -o compression_type=zstd",
        "-o extended_l2=on",
        "-c -o extended_l2=on,compression_type=zstd,cluster_size=16k",
        "-o data_file=data",
        "-o data_file=data,data_file_raw=on",
    ]);
}

#[test]
fn old_versions_all_geometries_and_preallocation_are_served() {
    exercise_converted(&[
        "-c -o compat=0.10",
        "-o cluster_size=512,refcount_bits=1",
        "-c -o cluster_size=2M,refcount_bits=64",
        "-o cluster_size=4k,refcount_bits=4,lazy_refcounts=on",
        "-o preallocation=metadata",
        "-o preallocation=falloc",
    ]);
}

#[test]
fn an_image_whose_lazy_refcounts_a_kill_left_out_of_date_is_served_and_repaired() {
    if !has_tool("qemu-nbd") {
        return;
    }
    exercise_as_backing_and_as_disk(|folder| {
        qemu_img(folder, "create -f qcow2 -o lazy_refcounts=on image 4M");
        run_tool(
            folder,
            &[
                "qemu-io",
                "-c",
                "write -s contents 0 1M",
                "-c",
                "flush",
                "-c",
                "sigraise 9",
                "image",
            ],
        );
        assert_eq!(
            fs::read(folder.join("image")).unwrap()[79],
            1,
            "it is dirty"
        );
    });
}

#[test]
fn bitmaps_are_kept_up_to_date_and_snapshots_are_kept() {
    if !has_tool("qemu-nbd") {
        return;
    }
    let folder = exercise_as_backing_and_as_disk(|folder| {
        qemu_img(folder, "convert -O qcow2 contents image");
        qemu_img(folder, "snapshot -c before image");
        qemu_img(folder, "bitmap --add image changes");
    });
    let (_, report) = run_tool(folder.path(), &["qemu-img", "info", "image"]);
    assert!(
        report.contains("name: changes") && !report.contains("in-use"),
        "{report}"
    );
    qemu_img(folder.path(), "bitmap --remove image changes");
    qemu_img(folder.path(), "snapshot -a before image");
    qemu_img(folder.path(), "compare image contents");
}

#[test]
fn an_image_that_qemu_serves_is_locked_flushed_and_gives_space_back() {
    if !has_tool("qemu-nbd") {
        return;
    }
    let temporary = TempDir::new().unwrap();
    let folder = temporary.path();
    qemu_img(folder, "create -f raw base 4M");
    qemu_img(
        folder,
        "create -f qcow2 -o extended_l2=on -b base -F raw image",
    );
    let machine = machine_with(&folder.join("image"));
    for name in ["image", "base"] {
        assert!(
            Disk::open(&folder.join(name), &Options::default())
                .err()
                .unwrap()
                .to_string()
                .contains("locked")
        );
        assert!(
            run_tool(folder, &["qemu-img", "resize", name, "8M"])
                .1
                .contains("lock")
        );
    }

    let mut driver = Driver::start(&machine);
    driver.write(0, &vec![7; 1 << 20]).unwrap();
    driver.io.run(Command::flush()).unwrap();
    fs::copy(folder.join("image"), folder.join("copy")).unwrap();
    qemu_io(folder, "copy", "read -P 7 0 1M");
    let blocks = || folder.join("image").metadata().unwrap().blocks();
    let before = blocks();
    let range = machine.place(&[0_u32, 2048, 0, 0]);
    driver.io.run(Command::deallocate(range, 1)).unwrap();
    driver.io.run(Command::flush()).unwrap();
    assert!(
        blocks() <= before - 2000,
        "{before} blocks have become {}",
        blocks()
    );
}

#[test]
fn files_outside_the_images_folder_need_trust_whoever_serves_it() {
    if !has_tool("qemu-nbd") {
        return;
    }
    let temporary = TempDir::new().unwrap();
    let folder = temporary.path().join("inner");
    fs::create_dir(&folder).unwrap();
    qemu_img(&folder, "create -f raw ../base 1M");
    qemu_img(
        &folder,
        "create -f qcow2 -o extended_l2=on -b ../base -F raw overlay",
    );
    qemu_img(&folder, "create -f qcow2 -o data_file=../data split 1M");
    qemu_img(&folder, "create -f qcow2 -b split -F qcow2 over-split");
    for name in ["overlay", "split", "over-split"] {
        assert_is_refused(&folder.join(name), &Options::default(), "trust-backing");
        wait_until_free(&temporary.path().join("data"));
        open(
            &folder.join(name),
            &Options {
                trusts_backing: true,
                ..Options::default()
            },
        );
    }
}

#[test]
fn when_qemu_nbd_dies_the_guest_gets_errors_and_what_it_flushed_is_kept() {
    if !has_tool("qemu-nbd") {
        return;
    }
    let temporary = TempDir::new().unwrap();
    let folder = temporary.path();
    qemu_img(folder, "create -f qcow2 -o extended_l2=on image 4M");
    let machine = machine_with(&folder.join("image"));
    let mut driver = Driver::start(&machine);
    driver.write(0, &[7; 4096]).unwrap();
    driver.io.run(Command::flush()).unwrap();

    let [server] = children("/proc/thread-self")[..] else {
        panic!("there should be one child")
    };
    signal(server, Signal::KILL);
    eventually("qemu-nbd has ended", || has_ended(server));
    assert!(driver.write(0, &[8; 4096]).is_err());
    assert!(
        driver
            .transfer(READ, 0, machine.allocate(4096), 512, 0)
            .is_err()
    );
    assert!(driver.io.run(Command::flush()).is_err());
    drop(machine);
    wait_until_free(&folder.join("image"));
    qemu_io(folder, "image", "read -P 7 0 4k");
}
