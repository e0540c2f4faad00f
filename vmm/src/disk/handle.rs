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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Contents {
    Tables,
    Data,
}

#[derive(Debug)]
pub(super) struct Handle {
    writeback: Arc<Writeback>,
    contents: Contents,
    helper: CommonStorageHelper,
}

impl Handle {
    pub(super) fn new(writeback: &Arc<Writeback>, contents: Contents) -> Self {
        Self {
            writeback: writeback.clone(),
            contents,
            helper: CommonStorageHelper::default(),
        }
    }

    /// imago gives up the clusters that it has just taken, and [`Image`](super::image::Image)
    /// commits and tries again.
    fn refuse_if_due(&self) -> io::Result<()> {
        if self.writeback.is_due() {
            Err(io::ErrorKind::WouldBlock.into())
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.writeback.file.fmt(formatter)
    }
}

impl Storage for Handle {
    fn size(&self) -> io::Result<u64> {
        self.writeback.file.size()
    }

    unsafe fn pure_readv(&self, mut buffers: IoVectorMut<'_>, offset: u64) -> io::Result<()> {
        match (self.contents == Contents::Tables)
            .then(|| self.writeback.held(offset))
            .flatten()
        {
            Some(table) if table.len() as u64 == buffers.len() => {
                buffers.copy_from_slice(&table);
                Ok(())
            }
            _ => self.writeback.file.readv(buffers, offset),
        }
    }

    unsafe fn pure_writev(&self, buffers: IoVector<'_>, offset: u64) -> io::Result<()> {
        match self.contents {
            Contents::Tables => self.writeback.hold(
                offset,
                buffers
                    .into_inner()
                    .iter()
                    .map(|part| &**part)
                    .collect::<Vec<_>>()
                    .concat(),
            ),
            Contents::Data => self
                .refuse_if_due()
                .and_then(|()| self.writeback.file.writev(buffers, offset)),
        }
    }

    unsafe fn pure_write_zeroes(&self, offset: u64, length: u64) -> io::Result<()> {
        self.refuse_if_due()
            .and_then(|()| self.writeback.file.write_zeroes(offset, length))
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
