//! Memory that tells which of its pages have been written.

use alloc::vec;
use alloc::vec::Vec;
use core::ffi::c_void;
use core::ops::Range;
use core::ptr::{self, NonNull};

use windows::Win32::System::Memory::{
    GetWriteWatch, MEM_COMMIT, MEM_RELEASE, MEM_RESERVE, PAGE_READWRITE, VIRTUAL_ALLOCATION_TYPE,
    VirtualAlloc, VirtualFree,
};

const MEM_WRITE_WATCH: VIRTUAL_ALLOCATION_TYPE = VIRTUAL_ALLOCATION_TYPE(0x20_0000);
const WRITE_WATCH_FLAG_RESET: u32 = 1;
const SMALLEST_PAGE: usize = 4096;

/// An allocation with Windows's write watch turned on.
pub(crate) struct WatchedMemory {
    start: NonNull<u8>,
    size: usize,
    /// Room for the address of every page.
    pages: Vec<*mut c_void>,
}

// SAFETY: the memory belongs to the process.
unsafe impl Send for WatchedMemory {}

impl WatchedMemory {
    pub(crate) fn new(size: usize) -> Option<Self> {
        // SAFETY: Windows chooses the address.
        let start = unsafe {
            VirtualAlloc(
                None,
                size,
                MEM_RESERVE | MEM_COMMIT | MEM_WRITE_WATCH,
                PAGE_READWRITE,
            )
        };
        Some(Self {
            start: NonNull::new(start.cast())?,
            size,
            pages: vec![ptr::null_mut(); size.div_ceil(SMALLEST_PAGE)],
        })
    }

    pub(crate) fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// The offsets of the pages that have been written since the last call, in order, with
    /// neighbours joined.
    pub(crate) fn take_written(&mut self) -> Vec<Range<usize>> {
        let mut count = self.pages.len();
        let mut page_size = 0;
        // SAFETY: the range is our allocation, and the list has room for `count` addresses.
        let status = unsafe {
            GetWriteWatch(
                WRITE_WATCH_FLAG_RESET,
                self.as_ptr().cast(),
                self.size,
                Some(self.pages.as_mut_ptr()),
                Some(&mut count),
                Some(&mut page_size),
            )
        };

        let mut written: Vec<Range<usize>> = Vec::new();
        if status != 0 {
            // Without an answer, any page may have been written.
            written.push(0..self.size);
            return written;
        }
        for page in &self.pages[..count] {
            let start = page.addr() - self.start.addr().get();
            let end = self.size.min(start + page_size as usize);
            match written.last_mut() {
                Some(last) if last.end == start => last.end = end,
                _ => written.push(start..end),
            }
        }
        written
    }
}

impl Drop for WatchedMemory {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours.
        let _ = unsafe { VirtualFree(self.as_ptr().cast(), 0, MEM_RELEASE) };
    }
}
