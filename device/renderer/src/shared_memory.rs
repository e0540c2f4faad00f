//! Memory that host and guest both map, such as the blobs that hold Neptune's rings.

#![expect(
    unsafe_code,
    reason = "the standard library cannot make or seal a memfd"
)]

use std::any::Any;
use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};
use std::sync::Arc;

use vm_memory::{AtomicInteger, FileOffset, MmapRegion, VolatileMemory, VolatileSlice};

/// An empty memfd, which can be sealed.
pub fn memory_file(name: &CStr) -> io::Result<File> {
    // SAFETY: `name` is terminated by a zero, and outlives the call.
    let fd =
        unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING) };
    if fd < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(fd) })
}

/// A memfd whose size is sealed, so that no mapping of it can fault.
///
/// The guest can change the bytes at any time, so they are only ever copied or accessed atomically.
#[derive(Debug)]
pub struct SharedMemory {
    file: Arc<File>,
    mapping: MmapRegion,
    /// This comes last, so that it is dropped once the memory has gone.
    _guard: Option<Box<dyn Any + Send + Sync>>,
}

impl SharedMemory {
    /// Makes and maps `size` bytes of zeros.
    pub fn new(size: u64) -> io::Result<Self> {
        Self::open(Self::sealed_file(size)?)
    }

    /// Makes the sealed file alone, for a caller that maps it elsewhere.
    pub fn sealed_file(size: u64) -> io::Result<File> {
        let file = memory_file(c"despina-blob")?;
        file.set_len(size)?;
        let seals = libc::F_SEAL_SHRINK | libc::F_SEAL_GROW | libc::F_SEAL_SEAL;
        // SAFETY: this command takes an integer and touches no memory.
        if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, seals) } < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(file)
    }

    /// Maps a file whose size is sealed.
    pub fn open(file: File) -> io::Result<Self> {
        let size = usize::try_from(file.metadata()?.len()).map_err(io::Error::other)?;
        let file = Arc::new(file);
        let mapping = MmapRegion::from_file(FileOffset::from_arc(file.clone(), 0), size)
            .map_err(io::Error::other)?;
        Ok(Self {
            file,
            mapping,
            _guard: None,
        })
    }

    /// Keeps `guard` for as long as the memory is mapped.
    pub fn with_guard(self, guard: impl Any + Send + Sync) -> Self {
        Self {
            _guard: Some(Box::new(guard)),
            ..self
        }
    }

    pub fn size(&self) -> usize {
        self.mapping.size()
    }

    /// The start of the mapping, for a GPU to import.
    pub fn as_ptr(&self) -> *mut u8 {
        self.mapping.as_ptr()
    }

    /// All of the memory.
    pub fn whole(self: &Arc<Self>) -> SharedRange {
        SharedRange {
            memory: self.clone(),
            offset: 0,
            size: self.size(),
        }
    }

    /// A part of the memory, or `None` if that would reach past the end.
    pub fn range(self: &Arc<Self>, offset: usize, size: usize) -> Option<SharedRange> {
        if offset.checked_add(size)? > self.size() {
            return None;
        }
        Some(SharedRange {
            memory: self.clone(),
            offset,
            size,
        })
    }
}

impl AsFd for SharedMemory {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// A part of some shared memory, which it keeps mapped.
#[derive(Clone, Debug)]
pub struct SharedRange {
    memory: Arc<SharedMemory>,
    offset: usize,
    size: usize,
}

impl SharedRange {
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline]
    fn bytes(&self) -> VolatileSlice<'_> {
        self.memory
            .mapping
            .get_slice(self.offset, self.size)
            .expect("the range was checked when it was made")
    }

    /// The integer at `offset`, if it is aligned and within the range.
    #[inline]
    pub fn atomic<T: AtomicInteger>(&self, offset: usize) -> Option<&T> {
        if offset.checked_add(size_of::<T>())? > self.size {
            return None;
        }
        let mapping = &self.memory.mapping;
        mapping.get_atomic_ref(self.offset + offset).ok()
    }

    /// Copies bytes out from `offset` on, until the range or the buffer ends.
    #[inline]
    pub fn read(&self, offset: usize, into: &mut [u8]) {
        if let Ok(rest) = self.bytes().offset(offset) {
            rest.copy_to(into);
        }
    }

    /// Copies bytes in from `offset` on, until the range or the bytes end.
    #[inline]
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        if let Ok(rest) = self.bytes().offset(offset) {
            rest.copy_from(bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU32;

    use super::*;

    #[test]
    fn nothing_reaches_past_a_range_or_resizes_the_file() {
        let memory = Arc::new(SharedMemory::new(4096).unwrap());
        assert!(memory.file.set_len(0).is_err());
        assert!(memory.range(4093, 4).is_none());
        assert!(memory.range(usize::MAX, 2).is_none());

        let range = memory.range(4, 6).unwrap();
        assert_eq!(
            [0, 2, 4].map(|offset| range.atomic::<AtomicU32>(offset).is_some()),
            [true, false, false]
        );
        range.write(4, &[1; 8]);
        let mut bytes = [9; 12];
        memory.range(0, 12).unwrap().read(0, &mut bytes);
        assert_eq!(bytes, [0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 0, 0]);
    }
}
