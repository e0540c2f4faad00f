//! Checks the backing files that a command line gives, as libvirt's does. Despina follows only an
//! image's header, so if the two differed, the guest would get other data.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use zerocopy::big_endian::{U32, U64};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use super::images::{Backing, Image};
use super::report::Report;

const MAGIC: [u8; 4] = *b"QFI\xfb";
const MAX_NAME_SIZE: u32 = 1023;

/// The start of a qcow2 header.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Header {
    magic: [u8; 4],
    version: U32,
    backing_file_offset: U64,
    backing_file_size: U32,
}

/// Returns whether the disk needs `trust-backing`, as a backing file is outside its folder.
pub(super) fn check(top: &Image, report: &mut Report) -> Result<bool> {
    let mut needs_trust = false;
    let mut image = top;
    while let Backing::Given(backing) = &image.backing {
        let path = &image.path;
        let given = &backing.path;
        match named_in_header(path) {
            Ok(named) => ensure!(
                named.is_some_and(|named| real_path(&named) == real_path(Path::new(given))),
                "the header of {path} does not name its backing file {given}. Mend that with \
                 `qemu-img rebase -u`"
            ),
            Err(_) => report.add_task(format!(
                "check with `qemu-img info` that {path} has the backing file {given}"
            )),
        }
        needs_trust |= !real_path(Path::new(given)).starts_with(real_path(folder_of(&top.path)));
        image = backing;
    }

    if matches!(image.backing, Backing::Absent) {
        ensure!(
            !matches!(named_in_header(&image.path), Ok(Some(_))),
            "QEMU ignores the backing file that {} names. Remove the name with `qemu-img rebase -u \
             -b ''`",
            image.path
        );
    }
    Ok(needs_trust)
}

/// Returns the backing file that an image names, if it is a qcow2 image and has one.
fn named_in_header(path: &str) -> io::Result<Option<PathBuf>> {
    let file = File::open(path)?;
    let mut header = Header::new_zeroed();
    file.read_exact_at(header.as_mut_bytes(), 0)?;
    if header.magic != MAGIC || header.backing_file_offset == 0 || header.backing_file_size == 0 {
        return Ok(None);
    }
    let mut name = vec![0; header.backing_file_size.get().min(MAX_NAME_SIZE) as usize];
    file.read_exact_at(&mut name, header.backing_file_offset.get())?;
    Ok(Some(folder_of(path).join(OsStr::from_bytes(&name))))
}

fn folder_of(path: &str) -> &Path {
    Path::new(path).parent().unwrap_or(Path::new("/"))
}

fn real_path(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}
