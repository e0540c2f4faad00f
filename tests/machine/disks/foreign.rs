//! Files that must not pass for raw disks, and raw disks that must not pass for anything else.

use std::fs;

use despina_vmm::disk::{Format, Options};
use tempfile::TempDir;

use super::{assert_is_refused, open, qemu_img};
use crate::nvme_driver::Driver;
use crate::{TestMachine, has_tool, new_drive, random_bytes, run_tool};

const RAW: Options = Options {
    format: Some(Format::Raw),
    is_read_only: false,
    size: None,
    trusts_backing: false,
};

fn starting_with(start: &[u8]) -> Vec<u8> {
    let mut bytes = random_bytes(1 << 20);
    bytes[..start.len()].copy_from_slice(start);
    bytes
}

fn ending_with(last_sector: &[u8]) -> Vec<u8> {
    let mut bytes = [&[0; 1 << 20], last_sector].concat();
    bytes.resize((1 << 20) + 512, 0);
    bytes
}

#[test]
fn every_other_format_that_qemu_makes_is_refused_by_name_unless_forced() {
    if !has_tool("qemu-img") {
        return;
    }
    let folder = TempDir::new().unwrap();
    let formats = [
        ("qcow", "qcow version 1"),
        ("qed", "QED"),
        ("vdi", "VDI"),
        ("vhdx -o block_size=1M", "VHDX"),
        ("vmdk", "VMDK"),
        ("vmdk -o subformat=streamOptimized", "VMDK"),
        ("vmdk -o subformat=monolithicFlat", "VMDK"),
        ("vpc", "VHD"),
        ("vpc -o subformat=fixed", "VHD"),
        ("vpc -o subformat=fixed,force_size=on", "VHD"),
        ("parallels", "Parallels"),
    ];
    for (number, (format, name)) in formats.into_iter().enumerate() {
        qemu_img(
            folder.path(),
            &format!("create -f {format} {number}.img 1M"),
        );
        let path = folder.path().join(format!("{number}.img"));
        let message = assert_is_refused(&path, &Options::default(), &format!("{name} format"));
        assert!(
            message.contains("qemu-img convert") && message.contains("format=raw"),
            "{message}"
        );
        assert_is_refused(&path, &Options::READ_ONLY, name);
        if path.metadata().unwrap().len() >= 512 {
            open(&path, &RAW);
        }
    }
}

#[test]
fn what_archivers_and_compressors_make_is_refused_by_name() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("disk"), random_bytes(4096)).unwrap();
    let commands = [
        ("tar --format=ustar -cf ustar disk", "ustar", "tar or OVA"),
        ("tar --format=gnu -cf gnu disk", "gnu", "tar or OVA"),
        ("gzip -k disk", "disk.gz", "gzip"),
        ("xz -0 -k disk", "disk.xz", "xz"),
        ("xz -0 -k --format=lzma disk", "disk.lzma", "lzma"),
    ];
    for (command, name, cause) in commands {
        let command: Vec<_> = command.split(' ').collect();
        if has_tool(command[0]) {
            assert!(run_tool(folder.path(), &command).0);
            assert_is_refused(&folder.path().join(name), &Options::default(), cause);
        }
    }
}

#[test]
fn other_downloads_are_refused_by_name() {
    let folder = TempDir::new().unwrap();
    let files = [
        (starting_with(b"LUKS\xba\xbe\0\x02"), "LUKS"),
        (starting_with(b"MSWIM\0\0\0\xd0\0\0\0"), "WIM or ESD"),
        (starting_with(b"Bochs Virtual HD Image"), "Bochs"),
        (
            starting_with(b"#!/bin/sh\n#V2.0 Format\nmodprobe cloop"),
            "cloop",
        ),
        (starting_with(b"PK\x03\x04"), "zip"),
        (starting_with(b"7z\xbc\xaf\x27\x1c"), "7z"),
        (starting_with(b"Rar!\x1a\x07\x01\0"), "RAR"),
        (starting_with(b"\x28\xb5\x2f\xfd"), "zstd"),
        (starting_with(b"BZh91AY&SY"), "bzip2"),
        (starting_with(b"\x04\x22\x4d\x18"), "lz4"),
        (ending_with(b"koly\0\0\0\x04\0\0\x02\0"), "DMG"),
        (starting_with(b"\n<!DOCTYPE html>\n"), "HTML"),
        (
            b"\xef\xbb\xbf<?xml version=\"1.0\"?><Envelope/>".to_vec(),
            "XML",
        ),
        (
            b"version https://git-lfs.github.com/spec/v1\nsize 5\n".to_vec(),
            "Git LFS",
        ),
        (
            b".encoding = \"UTF-8\"\nconfig.version = \"8\"\n".to_vec(),
            "text",
        ),
        (
            format!("{{\"error\": \"{}\"}}", "gone ".repeat(200)).into_bytes(),
            "text",
        ),
    ];
    for (number, (bytes, cause)) in files.into_iter().enumerate() {
        let path = folder.path().join(number.to_string());
        fs::write(&path, bytes).unwrap();
        assert_is_refused(&path, &Options::default(), cause);
    }
}

#[test]
fn a_raw_disk_that_only_resembles_another_format_opens() {
    let folder = TempDir::new().unwrap();
    let mut boot_code = starting_with(b"PK\x03\x04");
    boot_code[446..510].fill(0);
    boot_code[510..512].copy_from_slice(b"\x55\xaa");
    // The footer of a VHD of 4 KiB, which is a file of the guest's.
    let inner_vhd = ending_with(&[&b"conectix"[..], &[0; 40], &4096_u64.to_be_bytes()].concat());
    let mut disks = vec![
        boot_code,
        inner_vhd,
        vec![0; 512],
        vec![b'A'; 1 << 20],
        b"text\n".repeat(1 << 16),
    ];
    disks.extend(
        [
            &b"\x1f\x8b"[..],
            b"BZh",
            b"MZ",
            b"\x5d\0\0",
            b"\xff\xfe",
            b"<",
            b"{",
        ]
        .map(starting_with),
    );
    for (number, bytes) in disks.into_iter().enumerate() {
        let path = folder.path().join(number.to_string());
        fs::write(&path, &bytes).unwrap();
        assert_eq!(open(&path, &Options::default()).size(), bytes.len() as u64);
    }
}

#[test]
fn a_guest_may_write_any_signature_but_qcow2s_and_loses_nothing() {
    let machine = TestMachine::with(|hardware, folder| {
        hardware.disks[0] = new_drive(&folder.join("data.raw"), "DATA")
    });
    let mut driver = Driver::start(&machine);
    for signature in [&b"vhdxfile"[..], b"KDMV", b"LUKS\xba\xbe"] {
        assert_eq!(driver.write(0, &starting_with(signature)[..512]), Ok(0));
    }
    let TestMachine {
        board,
        hardware,
        folder,
        ..
    } = machine;
    drop((board, hardware));

    let path = folder.path().join("data.raw");
    assert_is_refused(&path, &Options::READ_ONLY, "format=raw");
    let mut start = [0; 6];
    open(&path, &RAW).read(&mut start, 0).unwrap();
    assert_eq!(&start, b"LUKS\xba\xbe");
}
