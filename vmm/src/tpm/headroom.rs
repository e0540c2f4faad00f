//! Makes sure that swtpm can save its state before it gets a command. If it cannot, the TPM goes
//! into failure mode.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::DiskSpace;
use crate::disk_space::is_out_of_space;

/// swtpm writes a new copy of its whole state, which libtpms keeps below this.
const STATE_SIZE: usize = 256 << 10;
/// With less free than this, the guest's disks could take it all while one command runs.
const PLENTY: u64 = 1 << 30;

pub(super) struct Headroom {
    folder: PathBuf,
    /// A nameless file beside the state. Only writing to it takes quotas into account.
    probe: File,
    /// Random, as some file systems compress.
    filler: Vec<u8>,
}

impl Headroom {
    pub(super) fn new(folder: &Path) -> io::Result<Self> {
        let mut filler = vec![0; STATE_SIZE];
        io::Read::read_exact(&mut File::open("/dev/urandom")?, &mut filler)?;
        Ok(Self {
            folder: folder.to_owned(),
            probe: tempfile::tempfile_in(folder)?,
            filler,
        })
    }

    /// Runs the command once there is room for what it may save. Returns `None` if the wait was
    /// given up.
    pub(super) fn when_there_is_room<T>(
        &self,
        disk_space: &DiskSpace,
        command: impl FnOnce() -> T,
    ) -> Option<T> {
        loop {
            let turn = self.is_tight().then(|| disk_space.hold_back_others());
            if self.check().is_ok() {
                return Some(command());
            }
            drop(turn);
            disk_space.retry(&self.folder, || self.check()).ok()?;
        }
    }

    fn is_tight(&self) -> bool {
        rustix::fs::fstatvfs(&self.probe)
            .is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) < PLENTY)
    }

    /// Only fails for lack of room. Any other trouble is for swtpm to find.
    fn check(&self) -> io::Result<()> {
        let written = self.probe.write_all_at(&self.filler, 0);
        let emptied = self.probe.set_len(0);
        match written.and(emptied) {
            Err(error) if is_out_of_space(&error) => Err(error),
            _ => Ok(()),
        }
    }
}
