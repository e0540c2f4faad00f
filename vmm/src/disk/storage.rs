//! What imago takes for an image's file. A qcow2 image gets one for its tables and one for its
//! data, as if it kept its data elsewhere, which is how we tell the two apart.

#![expect(
    unsafe_code,
    reason = "imago's trait has unsafe methods. Ours do nothing unsafe, and ask nothing of callers"
)]

use std::sync::Arc;
use std::{fmt, io};

use imago::io_buffers::{IoVector, IoVectorMut};
use imago::storage::PreallocateMode;
use imago::storage::drivers::CommonStorageHelper;
use imago::{Storage, StorageExt};

use super::writeback::Writeback;

/// What imago reads and writes through one storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Contents {
    Tables,
    Data,
}

/// One view of an image's file. Data goes straight to the file, and tables go to the [`Writeback`].
#[derive(Debug)]
pub(super) struct ImageStorage {
    writeback: Arc<Writeback>,
    contents: Contents,
    helper: CommonStorageHelper,
}

impl ImageStorage {
    pub(super) fn new(writeback: &Arc<Writeback>, contents: Contents) -> Self {
        Self {
            writeback: writeback.clone(),
            contents,
            helper: CommonStorageHelper::default(),
        }
    }

    /// Fails a write of data that must wait for a commit. imago then gives up the clusters that it
    /// has just taken, and `Image` commits and tries again.
    fn refuse_if_commit_due(&self) -> io::Result<()> {
        if self.writeback.is_commit_due() {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        Ok(())
    }
}

impl fmt::Display for ImageStorage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.writeback.file.fmt(formatter)
    }
}

impl Storage for ImageStorage {
    fn size(&self) -> io::Result<u64> {
        self.writeback.file.size()
    }

    unsafe fn pure_readv(&self, mut buffers: IoVectorMut<'_>, offset: u64) -> io::Result<()> {
        if self.contents == Contents::Tables
            && let Some(table) = self.writeback.held(offset)
            && table.len() as u64 == buffers.len()
        {
            buffers.copy_from_slice(&table);
            return Ok(());
        }
        self.writeback.file.readv(buffers, offset)
    }

    unsafe fn pure_writev(&self, buffers: IoVector<'_>, offset: u64) -> io::Result<()> {
        match self.contents {
            Contents::Tables => {
                let mut bytes = Vec::new();
                for part in buffers.into_inner() {
                    bytes.extend_from_slice(&part);
                }
                self.writeback.hold(offset, bytes)
            }
            Contents::Data => {
                self.refuse_if_commit_due()?;
                self.writeback.file.writev(buffers, offset)
            }
        }
    }

    unsafe fn pure_write_zeroes(&self, offset: u64, length: u64) -> io::Result<()> {
        self.refuse_if_commit_due()?;
        self.writeback.file.write_zeroes(offset, length)
    }

    unsafe fn pure_discard(&self, offset: u64, length: u64) -> io::Result<()> {
        self.writeback.file.discard(offset, length)
    }

    /// imago calls this as it hands over its tables. They go no further until the commit.
    fn flush(&self) -> io::Result<()> {
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.writeback.commit()
    }

    /// imago sizes a data file like its disk. Ours is the image's own file, which grows as it is
    /// written.
    fn resize(&self, _: u64, _: PreallocateMode) -> io::Result<()> {
        Ok(())
    }

    unsafe fn invalidate_cache(&self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn get_storage_helper(&self) -> &CommonStorageHelper {
        &self.helper
    }
}
