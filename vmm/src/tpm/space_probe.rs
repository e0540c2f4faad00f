//! Makes sure that swtpm can save its state before it gets a command. If a save fails, the TPM goes
//! into failure mode, so the write cannot simply be tried again as a disk's is.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::disk_space::{DiskSpace, is_out_of_space};

/// swtpm writes a new copy of its whole state, which libtpms keeps below this size.
const STATE_SIZE: usize = 256 << 10;
/// With less free space than this, the guest's disks could take it all while one command runs.
const AMPLE_SPACE: u64 = 1 << 30;

/// Finds out whether there is space by writing as much as swtpm would.
pub(super) struct SpaceProbe {
    folder: PathBuf,
    /// A nameless file beside the state. Only writing to it takes quotas into account.
    file: File,
    /// The bytes are random, since some file systems compress.
    filler: Vec<u8>,
}

impl SpaceProbe {
    pub(super) fn new(folder: &Path) -> io::Result<Self> {
        let mut filler = vec![0; STATE_SIZE];
        File::open("/dev/urandom")?.read_exact(&mut filler)?;
        Ok(Self {
            folder: folder.to_owned(),
            file: tempfile::tempfile_in(folder)?,
            filler,
        })
    }

    /// Runs the command once there is space for what it may save. Returns `None` if the wait was
    /// given up.
    pub(super) fn when_there_is_space<T>(
        &self,
        disk_space: &DiskSpace,
        command: impl FnOnce() -> T,
    ) -> Option<T> {
        loop {
            let write_lock = if self.is_space_scarce() {
                disk_space.hold_back_others()
            } else {
                None
            };
            if self.try_write().is_ok() {
                return Some(command());
            }

            drop(write_lock);
            disk_space.retry(&self.folder, || self.try_write()).ok()?;
        }
    }

    fn is_space_scarce(&self) -> bool {
        let Ok(file_system) = rustix::fs::fstatvfs(&self.file) else {
            return false;
        };
        file_system.f_bavail.saturating_mul(file_system.f_frsize) < AMPLE_SPACE
    }

    /// Only fails for lack of space. Any other trouble is for swtpm to find.
    fn try_write(&self) -> io::Result<()> {
        let written = self.file.write_all_at(&self.filler, 0);
        let emptied = self.file.set_len(0);
        match written.and(emptied) {
            Err(error) if is_out_of_space(&error) => Err(error),
            _ => Ok(()),
        }
    }
}
