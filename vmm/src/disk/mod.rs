//! Disk images, raw or qcow2.

mod chain;
mod contents;
mod create;
mod foreign;
mod grow;
mod handle;
mod image;
mod lock;
mod open;
mod partitions;
mod qcow2;
mod qemu;
mod source;
mod volume;
mod writeback;

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use imago::io_buffers::{IoVector, IoVectorMut};
use parking_lot::Mutex;
use vm_memory::VolatileSlice;

pub use self::chain::files_of;
pub(crate) use self::create::create_raw;
pub use self::lock::is_locked;
pub use self::open::{check, check_disc};
use self::source::Source;

const TIME_TO_FORGET_FAILURE: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Raw,
    Qcow2,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Without it, the contents decide, or for a new image the name's ending.
    pub format: Option<Format>,
    pub is_read_only: bool,
    /// Makes an image of this size if there is none, and grows one that is smaller.
    pub size: Option<u64>,
    /// An image can name any file as its backing or data file, and so give it to the guest. Without
    /// this, that file must be in the image's own folder, or below it.
    pub trusts_backing: bool,
}

impl Options {
    pub const READ_ONLY: Self = Self {
        format: None,
        is_read_only: true,
        size: None,
        trusts_backing: false,
    };
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {cause}", path.display())]
pub struct Error {
    path: PathBuf,
    cause: io::Error,
}

impl Error {
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self {
            path: path.to_owned(),
            cause,
        }
    }
}

/// What serves an image: imago in this process, or `qemu-nbd`. [`Disk`]'s methods of the same names
/// say what each does.
trait Backend: Send + Sync {
    fn size(&self) -> u64;
    fn read(&self, buffers: IoVectorMut<'_>, offset: u64) -> io::Result<()>;
    fn write(&self, buffers: IoVector<'_>, offset: u64) -> io::Result<()>;
    fn write_zeros(&self, range: Range<u64>) -> io::Result<()>;
    fn discard(&self, range: Range<u64>) -> io::Result<()>;
    fn flush_to_host(&self) -> io::Result<()>;
    fn flush(&self) -> io::Result<()>;
}

/// An image that is open and locked. Any number of threads can use it.
///
/// A change that fails with `StorageFull` or `QuotaExceeded` leaves the image sound, and can be
/// tried again.
pub struct Disk {
    backend: Box<dyn Backend>,
    path: PathBuf,
    size: u64,
    is_read_only: bool,
    /// The guest must not make it look like qcow2, which could name a backing file at the next
    /// start.
    is_raw_by_guess: bool,
    writes: AtomicU64,
    /// When writing last failed in each way.
    failures: Mutex<HashMap<io::ErrorKind, Instant>>,
}

impl Disk {
    fn new(
        backend: Box<dyn Backend>,
        path: &Path,
        is_read_only: bool,
        is_raw_by_guess: bool,
    ) -> Self {
        Self {
            size: backend.size(),
            backend,
            path: path.to_owned(),
            is_read_only,
            is_raw_by_guess,
            writes: AtomicU64::new(0),
            failures: Mutex::default(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// How often the guest has written to it, zeroed or discarded.
    pub(crate) fn writes(&self) -> u64 {
        self.writes.load(Ordering::Relaxed)
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    /// Tells the user of a failure to write, but not of the guest's further attempts. A full disk
    /// is no failure, as the caller waits for room and tries again.
    fn report(&self, outcome: io::Result<()>) -> io::Result<()> {
        if let Err(cause) = &outcome
            && !is_full(cause)
        {
            let previous = self.failures.lock().insert(cause.kind(), Instant::now());
            if previous.is_none_or(|time| time.elapsed() > TIME_TO_FORGET_FAILURE) {
                log::error!(
                    "cannot write {}, so the guest gets errors: {cause}",
                    self.path.display()
                );
            }
        }
        outcome
    }

    /// Reads what the guest would. Whatever lies beyond the end reads as zeros.
    pub fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.backend.read(buffer.into(), offset)
    }

    pub(crate) fn read_to_guest(
        &self,
        buffers: &[VolatileSlice<'_>],
        offset: u64,
    ) -> io::Result<()> {
        let (buffers, _guard) = IoVectorMut::from_volatile_slice(buffers);
        self.backend.read(buffers, offset)
    }

    fn is_guarded(&self, offset: u64) -> bool {
        self.is_raw_by_guess && offset < qcow2::SIGNATURE.len() as u64
    }

    fn write_guarded(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        if self.is_guarded(offset) {
            let mut start = [0; qcow2::SIGNATURE.len()];
            self.read(&mut start, 0)?;
            crate::registers::write_registers(&mut start, offset, bytes);
            if start == *qcow2::SIGNATURE {
                let reason = "it would look like a qcow2 image. To allow that, add format=raw";
                return Err(io::Error::new(io::ErrorKind::InvalidData, reason));
            }
        }
        self.backend.write(bytes.into(), offset)
    }

    pub(crate) fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.report(self.write_guarded(bytes, offset))
    }

    pub(crate) fn write_from_guest(
        &self,
        buffers: &[VolatileSlice<'_>],
        offset: u64,
    ) -> io::Result<()> {
        self.writes.fetch_add(1, Ordering::Relaxed);
        let (buffers, _guard) = IoVector::from_volatile_slice(buffers);
        if self.is_guarded(offset) {
            // A copy, so that the guest cannot change it once it has been checked.
            let mut bytes = vec![0; buffers.len().try_into().map_err(io::Error::other)?];
            buffers.copy_into_slice(&mut bytes);
            return self.report(self.write_guarded(&bytes, offset));
        }
        self.report(self.backend.write(buffers, offset))
    }

    pub(crate) fn write_zeros(&self, range: Range<u64>) -> io::Result<()> {
        self.writes.fetch_add(1, Ordering::Relaxed);
        self.report(self.backend.write_zeros(range))
    }

    /// Gives the range's space back to the host. Each block then reads as zeros, or as it did
    /// before.
    pub(crate) fn discard(&self, range: Range<u64>) -> io::Result<()> {
        self.writes.fetch_add(1, Ordering::Relaxed);
        match self.backend.discard(range) {
            // It is only a hint, and not worth waiting for room.
            Err(cause) if is_full(&cause) => Ok(()),
            outcome => self.report(outcome),
        }
    }

    /// What has been written then survives the end of this process.
    pub(crate) fn flush_to_host(&self) -> io::Result<()> {
        if self.is_read_only {
            Ok(())
        } else {
            self.report(self.backend.flush_to_host())
        }
    }

    /// What has been written then survives a loss of power.
    pub(crate) fn flush(&self) -> io::Result<()> {
        if self.is_read_only {
            Ok(())
        } else {
            self.report(self.backend.flush())
        }
    }
}

fn is_full(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
    )
}

impl Source for Disk {
    fn length(&self) -> u64 {
        self.size
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.read(buffer, offset)
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // The user has been told of any other failure, but nobody can wait for room any more.
        if let Err(cause) = self.flush_to_host()
            && is_full(&cause)
        {
            log::error!(
                "cannot write {}, so what the guest has not flushed is lost: {cause}",
                self.path.display()
            );
        }
    }
}
