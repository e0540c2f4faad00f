//! Images that were copied only in part.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use despina_vmm::disk::{self, Format, Options};
use tempfile::TempDir;

use super::{assert_is_refused, cut, open, qemu_img, qemu_io};
use crate::{has_tool, random_bytes, run_tool};

fn folder_with_contents() -> TempDir {
    let folder = TempDir::new().unwrap();
    let half_compressible: Vec<_> = random_bytes(512 << 10)
        .iter()
        .map(|byte| byte | 0xf0)
        .collect();
    fs::write(folder.path().join("contents"), half_compressible).unwrap();
    folder
}

fn length(path: &Path) -> u64 {
    path.metadata().unwrap().len()
}

#[test]
fn qcow2_is_refused_wherever_it_is_cut() {
    if !has_tool("qemu-nbd") {
        return;
    }
    let kinds = [
        "-o compat=1.1",
        "-c",
        "-o compat=0.10",
        "-o extended_l2=on",
        "-o cluster_size=512,refcount_bits=1",
    ];
    for options in kinds {
        let folder = folder_with_contents();
        let image = folder.path().join("image");
        qemu_img(
            folder.path(),
            &format!("convert -O qcow2 {options} contents image"),
        );
        qemu_img(folder.path(), "create -f qcow2 -b image -F qcow2 overlay");
        open(&image, &Options::READ_ONLY);
        let whole = length(&image);
        for kept in [
            whole - 512,
            whole - (64 << 10),
            whole / 2,
            200_000,
            70_000,
            600,
            50,
        ] {
            cut(&image, kept.min(length(&image)));
            assert_is_refused(&image, &Options::default(), "cut short");
            assert_is_refused(&image, &Options::READ_ONLY, "cut short");
            assert_is_refused(
                &folder.path().join("overlay"),
                &Options::default(),
                "\"image\": it is cut short",
            );
        }
    }
}

#[test]
fn a_cut_in_a_snapshot_or_a_data_file_is_found() {
    if !has_tool("qemu-img") {
        return;
    }
    let temporary = folder_with_contents();
    let folder = temporary.path();
    qemu_img(folder, "convert -O qcow2 contents image");
    qemu_img(folder, "snapshot -c first image");
    cut(
        &folder.join("image"),
        length(&folder.join("image")) / (64 << 10) * (64 << 10) - 1,
    );
    assert_is_refused(&folder.join("image"), &Options::default(), "cut short");

    qemu_img(folder, "convert -O qcow2 -o data_file=data contents split");
    cut(&folder.join("data"), 256 << 10);
    assert_is_refused(
        &folder.join("split"),
        &Options::default(),
        "\"data\": it is cut short",
    );
}

#[test]
fn whole_images_that_end_within_a_cluster_open() {
    if !has_tool("qemu-nbd") {
        return;
    }
    let temporary = folder_with_contents();
    let folder = temporary.path();
    qemu_img(folder, "create -f qcow2 blank 1T");
    qemu_img(folder, "convert -O qcow2 -c contents compressed");
    qemu_img(folder, "create -f qcow2 -o extended_l2=on subclusters 1M");
    qemu_io(folder, "subclusters", "write 0 2k");
    qemu_img(folder, "convert -O qcow2 contents snapshot");
    qemu_img(folder, "snapshot -c first snapshot");
    for name in ["blank", "compressed", "subclusters", "snapshot"] {
        assert_ne!(length(&folder.join(name)) % (64 << 10), 0, "{name}");
        open(&folder.join(name), &Options::default());
    }
}

#[test]
fn clusters_that_are_counted_beyond_the_end_but_not_used_are_only_leaks() {
    if !has_tool("qemu-img") {
        return;
    }
    let folder = folder_with_contents();
    let path = folder.path().join("image");
    qemu_img(folder.path(), "convert -O qcow2 contents image");
    // The first refcount block is the third cluster, and has two bytes for each.
    let next_cluster = length(&path) >> 16;
    fs::File::options()
        .write(true)
        .open(&path)
        .unwrap()
        .write_all_at(&[0, 1], (2 << 16) + 2 * next_cluster)
        .unwrap();
    cut(&path, length(&path) + 512);
    assert!(
        run_tool(folder.path(), &["qemu-img", "check", "image"])
            .1
            .contains("1 leaked clusters")
    );
    open(&path, &Options::default());
}

/// The L2 tables of a full terabyte take 128 MiB.
#[test]
fn a_whole_image_is_vetted_without_reading_its_l2_tables() {
    if !has_tool("qemu-img") {
        return;
    }
    let bytes_read = || -> u64 {
        let counters = fs::read_to_string("/proc/thread-self/io").unwrap();
        counters.split_whitespace().nth(1).unwrap().parse().unwrap()
    };
    if !despina_test_support::needs(
        "the kernel's counts of I/O",
        Path::new("/proc/thread-self/io").exists(),
    ) {
        return;
    }
    let folder = TempDir::new().unwrap();
    qemu_img(
        folder.path(),
        "create -f qcow2 -o preallocation=metadata image 16G",
    );
    let before = bytes_read();
    disk::check(&folder.path().join("image"), &Options::default()).unwrap();
    assert!(
        bytes_read() - before < 512 << 10,
        "its L2 tables take 2 MiB"
    );
}

#[test]
fn no_damage_to_a_header_or_a_table_is_a_panic() {
    if !has_tool("qemu-img") {
        return;
    }
    let folder = folder_with_contents();
    cut(&folder.path().join("contents"), 2048);
    qemu_img(
        folder.path(),
        "convert -O qcow2 -o cluster_size=512 contents image",
    );
    qemu_img(folder.path(), "snapshot -c first image");
    let path = folder.path().join("image");
    let whole = fs::read(&path).unwrap();
    let file = fs::File::options().write(true).open(&path).unwrap();
    let starts_of_tables = (512..whole.len()).filter(|offset| offset % 512 < 16);
    let mut refusals = 0;
    for offset in (4..120).chain(starts_of_tables) {
        for byte in [0, 0x40, 0xff, whole[offset]] {
            file.write_all_at(&[byte], offset as u64).unwrap();
            refusals += usize::from(disk::check(&path, &Options::default()).is_err());
        }
    }
    assert!(refusals > 100, "{refusals}");
}

#[test]
fn a_raw_image_that_is_shorter_than_its_gpt_says_is_refused_unless_forced() {
    if !has_tool("qemu-img") {
        return;
    }
    for block_size in [512, 4096] {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("disk");
        let mut bytes = vec![0; 1 << 20];
        bytes[450] = 0xee;
        bytes[510..512].copy_from_slice(b"\x55\xaa");
        bytes[block_size..][..8].copy_from_slice(b"EFI PART");
        bytes[block_size + 32..][..8]
            .copy_from_slice(&((1 << 20) / block_size as u64 - 1).to_le_bytes());
        fs::write(&path, bytes).unwrap();
        qemu_img(folder.path(), "create -f qcow2 -b disk -F raw overlay");
        open(&path, &Options::READ_ONLY);

        cut(&path, (1 << 20) - 512);
        assert!(assert_is_refused(&path, &Options::default(), "cut short").contains("format=raw"));
        assert_is_refused(
            &path,
            &Options {
                size: Some(1 << 30),
                ..Options::default()
            },
            "cut short",
        );
        assert_is_refused(
            &folder.path().join("overlay"),
            &Options::default(),
            "\"disk\": it is cut short",
        );
        open(
            &path,
            &Options {
                format: Some(Format::Raw),
                ..Options::default()
            },
        );
    }
}
