//! A hostmem window for hypervisors that run in the device's own process.

#![expect(unsafe_code, reason = "maps files into a reserved range of addresses")]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::Arc;

use despina_wire::gpu::PAGE_SIZE;
use vm_memory::MmapRegion;

use super::mapper::{HostmemMapper, WindowRange, host_page_size};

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
        let region =
            MmapRegion::build(None, size, Self::ACCESS, Self::HOLE).map_err(io::Error::other)?;
        Ok(Self(Arc::new(region)))
    }

    /// Where the window starts in this process. The window stays mapped for as long as any clone
    /// lives.
    pub fn host_address(&self) -> *mut u8 {
        self.0.as_ptr()
    }

    /// Maps over a part of the window in one step, so that the guest never finds it unmapped.
    fn replace(&self, range: WindowRange, flags: i32, fd: i32) -> io::Result<()> {
        let offset = usize::try_from(range.offset()).unwrap_or(usize::MAX);
        let size = usize::try_from(range.size()).unwrap_or(usize::MAX);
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
        self.unmap(WindowRange::whole(self.size()))
    }
}

fn page_size_warning(page_size: u64) -> Option<String> {
    if page_size <= PAGE_SIZE {
        return None;
    }
    Some(format!(
        "this host has pages of {} KiB, so 3D needs a guest driver that aligns its blobs to them, \
         such as a current Triton. With any other, only the 2D display works",
        page_size >> 10
    ))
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
