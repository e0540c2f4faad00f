//! Makes images. One appears under its name only when it is whole, and never in place of another.

use std::path::Path;
use std::{fs, io};

use imago::FormatCreateBuilder;
use imago::file::File;
use imago::qcow2::Qcow2;
use rustix::fs::Access;
use tempfile::NamedTempFile;

use super::writeback::storage;
use super::{Error, Format};

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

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
    match fs::File::open(folder).and_then(|folder| folder.sync_all()) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EACCES | libc::EINVAL)) => Ok(()),
        outcome => outcome,
    }
}

/// It is sparse, and all zeros but for what `fill` writes.
pub(crate) fn create_raw(
    path: &Path,
    size: u64,
    fill: impl FnOnce(&fs::File) -> io::Result<()>,
) -> Result<(), Error> {
    create_whole(path, |file| file.set_len(size).and_then(|()| fill(file)))
}

/// Whether an image could be made there.
pub(super) fn check(path: &Path) -> io::Result<()> {
    if path.is_symlink() {
        return Err(io::Error::other(
            "it is a link to a file that does not exist",
        ));
    }
    Ok(rustix::fs::access(
        folder_of(path),
        Access::WRITE_OK | Access::EXEC_OK,
    )?)
}

pub(super) fn create(path: &Path, format: Option<Format>, size: u64) -> Result<(), Error> {
    let is_named_raw = path.extension().is_some_and(|end| {
        ["raw", "img"]
            .iter()
            .any(|raw| end.eq_ignore_ascii_case(raw))
    });
    if format.map_or(is_named_raw, |format| format == Format::Raw) {
        return create_raw(path, size, |_| Ok(()));
    }
    create_whole(path, |file| {
        Qcow2::<File>::create_builder(storage(file.try_clone()?, true)?)
            .size(size)
            .create()
    })
}
