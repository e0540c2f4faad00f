//! What is taken for a CD or DVD.

use std::fs;
use std::path::Path;

use despina_vmm::disk::{self, Disk, Format, Options};
use tempfile::TempDir;

use super::{assert_is_refused, cut, open, qemu_img, wait_until_free};
use crate::{has_tool, random_bytes, run_tool};

const SECTOR: usize = 2048;

/// Makes `iso`, `bridge` with UDF too, `windows` whose ISO 9660 volume is a token, and `udf` with
/// none.
fn make_discs() -> Option<TempDir> {
    let temporary = has_tool("genisoimage").then(|| TempDir::new().unwrap())?;
    let folder = temporary.path();
    fs::write(folder.join("setup"), random_bytes(1 << 20)).unwrap();
    assert!(run_tool(folder, &["genisoimage", "-J", "-o", "iso", "setup"]).0);
    assert!(run_tool(folder, &["genisoimage", "-udf", "-o", "bridge", "setup"]).0);
    let mut bytes = fs::read(folder.join("bridge")).unwrap();
    bytes[16 * SECTOR + 80..][..8].copy_from_slice(&[30, 0, 0, 0, 0, 0, 0, 30]);
    fs::write(folder.join("windows"), &bytes).unwrap();
    bytes.copy_within(18 * SECTOR..21 * SECTOR, 16 * SECTOR);
    bytes[19 * SECTOR..21 * SECTOR].fill(0);
    fs::write(folder.join("udf"), &bytes).unwrap();
    Some(temporary)
}

#[track_caller]
fn assert_is_no_disc(path: &Path, cause: &str) {
    let message = Disk::open_disc(path)
        .err()
        .expect("it should be refused")
        .to_string();
    assert!(
        message.contains(path.to_str().unwrap()) && message.contains(cause),
        "{message}"
    );
    assert_eq!(disk::check_disc(path).unwrap_err().to_string(), message);
}

#[test]
fn a_volume_opens_whole_or_padded_and_not_when_it_is_cut() {
    let Some(folder) = make_discs() else { return };
    for name in ["iso", "bridge", "windows", "udf"] {
        let path = folder.path().join(name);
        let whole = path.metadata().unwrap().len();
        for length in [whole, whole + 1000] {
            cut(&path, length);
            disk::check_disc(&path).unwrap();
            assert_eq!(Disk::open_disc(&path).unwrap().size(), length);
        }
        for length in [1 << 20, 300 << 10, 33_000] {
            cut(&path, length);
            assert_is_no_disc(&path, "cut short");
            assert_is_refused(&path, &Options::READ_ONLY, "cut short");
        }
        cut(&path, 20_000);
        assert_is_no_disc(&path, "too short");
    }
}

#[test]
fn a_disc_is_no_writable_disk_unless_forced() {
    let Some(folder) = make_discs() else { return };
    for name in ["iso", "udf"] {
        let path = folder.path().join(name);
        assert_is_refused(&path, &Options::default(), "--cdrom");
        open(&path, &Options::READ_ONLY);
        open(
            &path,
            &Options {
                format: Some(Format::Raw),
                ..Options::default()
            },
        );
    }

    // A hybrid disc has a partition table too. So has a large disk to which it was once copied.
    let path = folder.path().join("bridge");
    let mut bytes = fs::read(&path).unwrap();
    bytes[510..512].copy_from_slice(b"\x55\xaa");
    fs::write(&path, bytes).unwrap();
    assert_is_refused(&path, &Options::default(), "--cdrom");
    cut(&path, 8 << 30);
    open(&path, &Options::default());
}

#[test]
fn what_is_not_a_disc_is_refused_by_name() {
    let folder = TempDir::new().unwrap();
    let page = format!("<!doctype html>\n{}", "<p>Please wait.</p>\n".repeat(5000));
    let zip = [&b"PK\x03\x04"[..], &random_bytes(100_000)].concat();
    let files = [
        (page.as_bytes(), "HTML"),
        (&zip, "zip"),
        (b"", "empty"),
        (b"Not Found", "too short"),
    ];
    for (number, (bytes, cause)) in files.into_iter().enumerate() {
        let path = folder.path().join(format!("{number}.iso"));
        fs::write(&path, bytes).unwrap();
        assert_is_no_disc(&path, cause);
    }
    if has_tool("qemu-img") {
        for (format, cause) in [("vdi", "VDI"), ("qcow2", "Use --disk")] {
            qemu_img(folder.path(), &format!("create -f {format} {format} 1M"));
            assert_is_no_disc(&folder.path().join(format), cause);
        }
    }
}

#[test]
fn a_disc_may_be_kept_as_qcow2() {
    let Some(folder) = has_tool("qemu-img").then(make_discs).flatten() else {
        return;
    };
    qemu_img(folder.path(), "convert -O qcow2 -c iso packed");
    wait_until_free(&folder.path().join("packed"));
    let mut identifier = [0; 5];
    Disk::open_disc(&folder.path().join("packed"))
        .unwrap()
        .read(&mut identifier, 32769)
        .unwrap();
    assert_eq!(&identifier, b"CD001");
}
