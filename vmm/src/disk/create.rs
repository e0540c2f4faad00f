//! Makes images. One appears under its name only when it is whole, and never in place of another.

use std::path::Path;
use std::{fs, io};

use imago::FormatCreateBuilder;
use imago::file::File;
use imago::qcow2::Qcow2;
use rustix::fs::Access;
use tempfile::NamedTempFile;

use super::error::Error;
use super::options::Format;
use super::writeback::imago_file;

/// The folder that a path leads into, which for a bare name is the current one.
pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

/// Fills a temporary file, and then gives it the name.
fn create_whole(path: &Path, fill: impl FnOnce(&fs::File) -> io::Result<()>) -> Result<(), Error> {
    let create = || {
        let file = NamedTempFile::new_in(folder_of(path))?;
        fill(file.as_file())?;
        file.as_file().sync_all()?;
        file.persist_noclobber(path)?;
        sync_folder(folder_of(path))
    };
    create().map_err(Error::at(path))
}

/// Makes a new name survive a loss of power, where the folder's permissions and its file system
/// allow.
fn sync_folder(folder: &Path) -> io::Result<()> {
    let synced = fs::File::open(folder).and_then(|folder| folder.sync_all());
    match synced {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EACCES | libc::EINVAL)) => Ok(()),
        result => result,
    }
}

/// Makes a raw image, which is sparse, and all zeros but for what `fill` writes.
pub(crate) fn create_raw(
    path: &Path,
    size: u64,
    fill: impl FnOnce(&fs::File) -> io::Result<()>,
) -> Result<(), Error> {
    create_whole(path, |file| {
        file.set_len(size)?;
        fill(file)
    })
}

/// Checks that an image could be made at a path where there is none.
pub(super) fn check(path: &Path) -> io::Result<()> {
    if path.is_symlink() {
        return Err(io::Error::other(
            "it is a link to a file that does not exist",
        ));
    }
    rustix::fs::access(folder_of(path), Access::WRITE_OK | Access::EXEC_OK)?;
    Ok(())
}

/// Makes an image of a disk that is all zeros.
pub(super) fn create(path: &Path, format: Option<Format>, size: u64) -> Result<(), Error> {
    match format.unwrap_or_else(|| format_by_name(path)) {
        Format::Raw => create_raw(path, size, |_| Ok(())),
        Format::Qcow2 => create_whole(path, |file| {
            let storage = imago_file(file.try_clone()?, true)?;
            Qcow2::<File>::create_builder(storage).size(size).create()
        }),
    }
}

fn format_by_name(path: &Path) -> Format {
    let extension = path.extension().unwrap_or_default();
    if extension.eq_ignore_ascii_case("raw") || extension.eq_ignore_ascii_case("img") {
        Format::Raw
    } else {
        Format::Qcow2
    }
}
