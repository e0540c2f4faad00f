//! The hostmem window: the part of the guest's address space in which blobs appear.

#![expect(unsafe_code, reason = "maps files into a reserved range of addresses")]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::Arc;

use despina_wire::gpu::PAGE_SIZE;
use vm_memory::MmapRegion;

/// A range inside the window that is not empty and is made of whole host pages. Mapping accepts
/// nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowRange {
    offset: u64,
    size: u64,
}

impl WindowRange {
    /// The size is rounded up. `None` if the range is not one of a window of that size.
    pub fn new(offset: u64, size: u64, window_size: u64) -> Option<Self> {
        let size = size.checked_next_multiple_of(host_page_size())?;
        let fits = size != 0 && offset.checked_add(size)? <= window_size;
        (fits && offset.is_multiple_of(host_page_size())).then_some(Self { offset, size })
    }

    /// From the start of the window, in bytes.
    pub fn offset(self) -> u64 {
        self.offset
    }

    /// In bytes.
    pub fn size(self) -> u64 {
        self.size
    }
}

/// The host can only map whole pages of its own.
pub(crate) fn blob_alignment() -> u32 {
    host_page_size().try_into().unwrap_or(u32::MAX)
}

fn host_page_size() -> u64 {
    // SAFETY: the call only returns a number.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) }
        .try_into()
        .unwrap_or(PAGE_SIZE)
}

/// Places files in the window. The guest sees each change before the call returns, and empty parts
/// are harmless.
pub trait HostmemMapper: Send {
    /// Of the window, in bytes. It never changes.
    fn size(&self) -> u64;

    /// Shows the start of `file`, shared and writable, in a range that is empty.
    fn map(&mut self, range: WindowRange, file: BorrowedFd<'_>) -> io::Result<()>;

    /// Empties a range that was mapped.
    fn unmap(&mut self, range: WindowRange) -> io::Result<()>;

    /// Called at a reset, once nothing is mapped. Forgets whatever the guest has written to the
    /// empty parts.
    fn clear(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A window that is one range of this process's addresses, which a hypervisor gives to the guest as
/// one memory slot. Its clones are the same window.
#[derive(Clone)]
pub struct ReservedWindow(Arc<MmapRegion>);

impl ReservedWindow {
    const ACCESS: i32 = libc::PROT_READ | libc::PROT_WRITE;
    /// Empty parts are ordinary memory that costs nothing until it is touched.
    const HOLE: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

    /// Reserves so many bytes of addresses, and no memory.
    pub fn new(size: u64) -> io::Result<Self> {
        if let Some(warning) = page_size_warning(host_page_size()) {
            log::warn!("{warning}");
        }
        let size = size.try_into().map_err(io::Error::other)?;
        Ok(Self(Arc::new(
            MmapRegion::build(None, size, Self::ACCESS, Self::HOLE).map_err(io::Error::other)?,
        )))
    }

    /// The window stays mapped for as long as any clone lives.
    pub fn host_address(&self) -> *mut u8 {
        self.0.as_ptr()
    }

    fn replace(&self, range: WindowRange, flags: i32, fd: i32) -> io::Result<()> {
        let [offset, size] =
            [range.offset, range.size].map(|number| usize::try_from(number).unwrap_or(usize::MAX));
        if offset.saturating_add(size) > self.0.size() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        // SAFETY: the range is within our reservation, to which no Rust reference points.
        let mapped = unsafe {
            libc::mmap(
                self.0.as_ptr().add(offset).cast(),
                size,
                Self::ACCESS,
                flags | libc::MAP_FIXED,
                fd,
                0,
            )
        };
        if mapped == libc::MAP_FAILED {
            Err(io::Error::last_os_error())
        } else {
            Ok(())
        }
    }
}

impl HostmemMapper for ReservedWindow {
    fn size(&self) -> u64 {
        self.0.size() as u64
    }

    fn map(&mut self, range: WindowRange, file: BorrowedFd<'_>) -> io::Result<()> {
        self.replace(range, libc::MAP_SHARED, file.as_raw_fd())
    }

    fn unmap(&mut self, range: WindowRange) -> io::Result<()> {
        self.replace(range, Self::HOLE, -1)
    }

    fn clear(&mut self) -> io::Result<()> {
        self.unmap(WindowRange {
            offset: 0,
            size: self.size(),
        })
    }
}

fn page_size_warning(page_size: u64) -> Option<String> {
    (page_size > PAGE_SIZE).then(|| {
        format!(
            "this host has pages of {} KiB, so 3D needs a guest driver that aligns its blobs to them, such as a current \
             Triton. With any other, only the 2D display works",
            page_size >> 10
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_hosts_with_larger_pages_are_warned() {
        assert_eq!(page_size_warning(4096), None);
        assert!(page_size_warning(16384).unwrap().contains("16 KiB"));
    }
}
