//! The hostmem window, which belongs to the front end. We ask the front end to map each blob.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use despina_gpu::{Gpu, HostmemMapper, WindowRange};
use parking_lot::Mutex;
use vhost::vhost_user::message::{VhostUserMMap, VhostUserMMapFlags};
use vhost::vhost_user::{Backend, VhostUserFrontendReqHandler};

/// Sends `SHMEM_MAP` and `SHMEM_UNMAP` on the back-end channel. Clones share the channel.
#[derive(Clone)]
pub(crate) struct FrontEndMapper {
    size: u64,
    channel: Arc<Mutex<Option<Backend>>>,
}

impl FrontEndMapper {
    pub(crate) fn new(size: u64) -> Self {
        Self {
            size,
            channel: Arc::default(),
        }
    }

    pub(crate) fn set_channel(&self, channel: Option<Backend>) {
        *self.channel.lock() = channel;
    }

    fn channel(&self) -> Option<Backend> {
        self.channel.lock().clone()
    }
}

fn request(range: WindowRange) -> VhostUserMMap {
    VhostUserMMap {
        shmid: Gpu::HOSTMEM_REGION,
        shm_offset: range.offset(),
        len: range.size(),
        flags: VhostUserMMapFlags::WRITABLE.bits(),
        ..Default::default()
    }
}

impl HostmemMapper for FrontEndMapper {
    fn size(&self) -> u64 {
        self.size
    }

    fn map(&mut self, range: WindowRange, file: BorrowedFd<'_>) -> io::Result<()> {
        let Some(channel) = self.channel() else {
            return Err(io::Error::other("the front end has no shared memory"));
        };
        channel.shmem_map(&request(range), &file)?;
        Ok(())
    }

    fn unmap(&mut self, range: WindowRange) -> io::Result<()> {
        // A front end that has gone has taken its window with it.
        if let Some(channel) = self.channel() {
            channel.shmem_unmap(&request(range))?;
        }
        Ok(())
    }
}
