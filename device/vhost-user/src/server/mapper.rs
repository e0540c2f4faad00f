//! The hostmem window, which is the front end's. We ask it to map each blob.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use despina_gpu::{Gpu, HostmemMapper, WindowRange};
use parking_lot::Mutex;
use vhost::vhost_user::message::{VhostUserMMap, VhostUserMMapFlags};
use vhost::vhost_user::{Backend, VhostUserFrontendReqHandler};

/// Its clones are the same window.
#[derive(Clone)]
pub(super) struct Mapper {
    size: u64,
    front_end: Arc<Mutex<Option<Backend>>>,
}

impl Mapper {
    pub(super) fn new(size: u64) -> Self {
        Self {
            size,
            front_end: Arc::default(),
        }
    }

    pub(super) fn connect(&self, front_end: Option<Backend>) {
        *self.front_end.lock() = front_end;
    }

    fn front_end(&self) -> Option<Backend> {
        self.front_end.lock().clone()
    }
}

fn request(range: WindowRange) -> VhostUserMMap {
    let (shmid, flags) = (Gpu::HOSTMEM_REGION, VhostUserMMapFlags::WRITABLE.bits());
    VhostUserMMap {
        shmid,
        shm_offset: range.offset(),
        len: range.size(),
        flags,
        ..Default::default()
    }
}

impl HostmemMapper for Mapper {
    fn size(&self) -> u64 {
        self.size
    }

    fn map(&mut self, range: WindowRange, file: BorrowedFd<'_>) -> io::Result<()> {
        let front_end = self
            .front_end()
            .ok_or_else(|| io::Error::other("the front end has no shared memory"))?;
        front_end.shmem_map(&request(range), &file).map(drop)
    }

    /// A front end that has gone has taken its window with it.
    fn unmap(&mut self, range: WindowRange) -> io::Result<()> {
        self.front_end().map_or(Ok(()), |front_end| {
            front_end.shmem_unmap(&request(range)).map(drop)
        })
    }
}
