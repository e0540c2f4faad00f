//! A size that differs from that of an image which exists.

use std::fs;
use std::sync::Arc;

use despina_vmm::disk::Options;
use tempfile::TempDir;

use super::{assert_is_refused, open, qemu_img, qemu_io, wait_until_free};
use crate::nvme_driver::Driver;
use crate::{TestMachine, has_tool, run_tool};

fn sized(size: u64) -> Options {
    Options {
        size: Some(size),
        ..Options::default()
    }
}

#[test]
fn every_kind_of_image_grows_with_its_data_kept_and_zeros_added() {
    if !has_tool("qemu-nbd") {
        return;
    }
    const NEW_SIZE: u64 = 4 << 30;
    let kinds = [
        "-f raw",
        "-f qcow2",
        "-f qcow2 -o compat=0.10",
        "-f qcow2 -o preallocation=metadata",
        // Its L1 table comes to fill thousands of clusters.
        "-f qcow2 -o cluster_size=512,refcount_bits=64",
        "-f qcow2 -o extended_l2=on",
        "-f qcow2 -o data_file=data",
        "-f qcow2 -b longer -F raw",
    ];
    for kind in kinds {
        println!("{kind}");
        let temporary = TempDir::new().unwrap();
        let folder = temporary.path();
        fs::write(folder.join("longer"), vec![9; 2 << 20]).unwrap();
        qemu_img(folder, &format!("create {kind} image 1000k"));
        let format = if kind == "-f raw" { "raw" } else { "qcow2" };
        assert!(
            run_tool(
                folder,
                &["qemu-io", "-f", format, "-c", "write -P 7 0 1000k", "image"]
            )
            .0
        );

        let disk = Arc::new(open(&folder.join("image"), &sized(NEW_SIZE)));
        assert_eq!(disk.size(), NEW_SIZE);
        let machine = TestMachine::with(|hardware, _| hardware.disks[0].disk = disk);
        let mut driver = Driver::start(&machine);
        assert!(driver.read(0, 1000 << 10) == vec![7; 1000 << 10]);
        assert!(driver.read(2000, 1 << 20) == vec![0; 1 << 20]);
        driver
            .write(u32::try_from(NEW_SIZE / 512 - 1).unwrap(), &[8; 512])
            .unwrap();
        drop(machine);

        wait_until_free(&folder.join("image"));
        qemu_io(
            folder,
            "image",
            &format!("read -P 8 {} 512", NEW_SIZE - 512),
        );
        if format == "qcow2" {
            qemu_img(folder, "check image");
        }
    }
}

#[test]
fn a_snapshot_survives_growth() {
    if !has_tool("qemu-io") {
        return;
    }
    let temporary = TempDir::new().unwrap();
    let folder = temporary.path();
    qemu_img(folder, "create -f qcow2 image 1M");
    qemu_io(folder, "image", "write -P 7 0 64k");
    qemu_img(folder, "snapshot -c small image");
    open(&folder.join("image"), &sized(1 << 40));
    wait_until_free(&folder.join("image"));
    qemu_img(folder, "check image");
    qemu_img(folder, "snapshot -a small image");
    qemu_io(folder, "image", "read -P 7 0 64k");
}

#[test]
fn a_smaller_size_changes_nothing() {
    let folder = TempDir::new().unwrap();
    for name in ["disk.raw", "disk.qcow2"] {
        let path = folder.path().join(name);
        open(&path, &sized(2 << 20));
        let before = fs::read(&path).unwrap();
        assert_eq!(open(&path, &sized(1 << 20)).size(), 2 << 20);
        assert!(fs::read(&path).unwrap() == before);
    }
}

#[test]
fn an_image_that_cannot_grow_is_refused() {
    let folder = TempDir::new().unwrap();
    for name in ["disk.raw", "disk.qcow2"] {
        let path = folder.path().join(name);
        open(&path, &sized(1 << 20));
        let read_only = Options {
            is_read_only: true,
            ..sized(2 << 20)
        };
        assert_is_refused(
            &path,
            &read_only,
            "cannot grow from 1M to 2M, as it is read-only",
        );
        assert_is_refused(&path, &sized(u64::MAX), "cannot grow from 1M");
    }
    fs::write(folder.path().join("empty.qcow2"), "").unwrap();
    assert_is_refused(&folder.path().join("empty.qcow2"), &sized(1 << 20), "empty");
}
