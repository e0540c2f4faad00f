//! Disk images, raw or qcow2.

mod create;
mod handle;
mod image;
mod lock;
mod open;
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

pub(crate) use self::create::create_raw;
use self::image::Image;
use self::open::{Kind, SIGNATURE_SIZE, probe};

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
    /// Makes an image of this size if there is none.
    pub size: Option<u64>,
    /// An image can name any file as its backing, and so show it to the guest. Without this, that file must be in the
    /// image's own folder, or below it.
    pub trusts_backing: bool,
}

impl Options {
    pub const READ_ONLY: Self = Self { format: None, is_read_only: true, size: None, trusts_backing: false };
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {cause}", path.display())]
pub struct Error {
    path: PathBuf,
    cause: io::Error,
}

impl Error {
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self { path: path.to_owned(), cause }
    }
}

/// An image that is open and locked. Any number of threads can use it.
pub struct Disk {
    image: Image,
    path: PathBuf,
    size: u64,
    is_read_only: bool,
    /// The guest must not make it look like another format, which could name a backing file at the next start.
    is_raw_by_guess: bool,
    writes: AtomicU64,
    /// When writing last failed in each way.
    failures: Mutex<HashMap<io::ErrorKind, Instant>>,
}

impl Disk {
    pub fn open(path: &Path, options: &Options) -> Result<Self, Error> {
        if let Some(size) = options.size.filter(|_| !path.exists()) {
            create::create(path, options.format, size)?;
        }
        let (image, format) = open::open(path, options).map_err(Error::at(path))?;
        Ok(Self {
            size: image.size(),
            image,
            path: path.to_owned(),
            is_read_only: options.is_read_only,
            is_raw_by_guess: format == Format::Raw && options.format.is_none(),
            writes: AtomicU64::new(0),
            failures: Mutex::default(),
        })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// How often the guest has written to it.
    pub(crate) fn writes(&self) -> u64 {
        self.writes.load(Ordering::Relaxed)
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    /// Tells the user of a failure to write, but not of the guest's further attempts.
    fn report(&self, outcome: io::Result<()>) -> io::Result<()> {
        outcome.inspect_err(|cause| {
            let previous = self.failures.lock().insert(cause.kind(), Instant::now());
            if previous.is_none_or(|time| time.elapsed() > TIME_TO_FORGET_FAILURE) {
                log::error!("cannot write {}, so the guest gets errors: {cause}", self.path.display());
            }
        })
    }

    pub(crate) fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.image.read(buffer.into(), offset)
    }

    pub(crate) fn read_to_guest(&self, buffers: &[VolatileSlice<'_>], offset: u64) -> io::Result<()> {
        let (buffers, _guard) = IoVectorMut::from_volatile_slice(buffers);
        self.image.read(buffers, offset)
    }

    fn check_signature(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        if self.is_raw_by_guess && offset < SIGNATURE_SIZE as u64 {
            let mut start = [0; SIGNATURE_SIZE];
            self.read(&mut start, 0)?;
            crate::registers::write_registers(&mut start, offset, bytes);
            if probe(&start) != Kind::Supported(Format::Raw) {
                let reason = "it would look like another format. To allow that, add format=raw";
                return Err(io::Error::new(io::ErrorKind::InvalidData, reason));
            }
        }
        Ok(())
    }

    pub(crate) fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.report(self.check_signature(bytes, offset).and_then(|()| self.image.write(bytes.into(), offset)))
    }

    pub(crate) fn write_from_guest(&self, buffers: &[VolatileSlice<'_>], offset: u64) -> io::Result<()> {
        self.writes.fetch_add(1, Ordering::Relaxed);
        if offset < SIGNATURE_SIZE as u64 {
            // A copy, so that the guest cannot change it once it has been checked.
            let copy = |buffer: &VolatileSlice<'_>| {
                let mut bytes = vec![0_u8; buffer.len()];
                buffer.copy_to(&mut bytes);
                bytes
            };
            return self.write(&buffers.iter().flat_map(copy).collect::<Vec<_>>(), offset);
        }
        let (buffers, _guard) = IoVector::from_volatile_slice(buffers);
        self.report(self.image.write(buffers, offset))
    }

    pub(crate) fn write_zeros(&self, range: Range<u64>) -> io::Result<()> {
        self.report(self.image.write_zeros(range))
    }

    /// Gives the range's space back to the host. Each block then reads as zeros, or as it did before.
    pub(crate) fn discard(&self, range: Range<u64>) -> io::Result<()> {
        self.report(self.image.discard(range))
    }

    /// What has been written then survives the end of this process.
    pub(crate) fn flush_to_host(&self) -> io::Result<()> {
        self.report(self.image.flush_to_host())
    }

    /// What has been written then survives a loss of power.
    pub(crate) fn flush(&self) -> io::Result<()> {
        if self.is_read_only { Ok(()) } else { self.report(self.image.flush()) }
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // The user has been told of any failure.
        let _ = self.flush_to_host();
    }
}
