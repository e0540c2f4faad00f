//! What the device asks of the hypervisor that owns the window.

use std::io;
use std::os::fd::BorrowedFd;

use despina_wire::gpu::PAGE_SIZE;

/// A range inside the window that is not empty and is made of whole host pages. Mapping accepts
/// nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowRange {
    offset: u64,
    size: u64,
}

impl WindowRange {
    /// Rounds `size` up to whole pages. Returns `None` if the range is empty, does not start on a
    /// page, or does not fit a window of `window_size` bytes.
    pub fn new(offset: u64, size: u64, window_size: u64) -> Option<Self> {
        let page_size = host_page_size();
        let size = size.checked_next_multiple_of(page_size)?;
        let end = offset.checked_add(size)?;
        if size == 0 || end > window_size || !offset.is_multiple_of(page_size) {
            return None;
        }
        Some(Self { offset, size })
    }

    /// All of a window.
    pub(super) fn whole(window_size: u64) -> Self {
        Self {
            offset: 0,
            size: window_size,
        }
    }

    /// The distance from the start of the window, in bytes.
    pub fn offset(self) -> u64 {
        self.offset
    }

    /// The size in bytes.
    pub fn size(self) -> u64 {
        self.size
    }
}

/// What the configuration space tells the driver to align blobs to. The host can only map whole
/// pages of its own.
pub(crate) fn blob_alignment() -> u32 {
    host_page_size().try_into().unwrap_or(u32::MAX)
}

#[expect(
    unsafe_code,
    reason = "the standard library does not tell the page size"
)]
pub(super) fn host_page_size() -> u64 {
    // SAFETY: the call takes no pointer, and only returns a number.
    let size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) };
    size.try_into().unwrap_or(PAGE_SIZE)
}

/// Places files in the window. The guest sees each change before the call returns, and empty parts
/// are harmless.
pub trait HostmemMapper: Send {
    /// The size of the window in bytes, which never changes.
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
