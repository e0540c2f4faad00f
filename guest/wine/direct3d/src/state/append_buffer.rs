//! Large dynamic buffers that a program appends to again and again. Only the pages that it writes
//! go to the host.
//!
//! An `Unmap` can only carry a buffer's first bytes, so later pages go in an `Update` each. The GPU
//! runs those in its own time, and would undo a newer `Unmap` of the same page. So between
//! discards, each page always goes the same way.

use core::ops::Range;

use crate::host::Slot;
use crate::system::watched_memory::WatchedMemory;

/// So many of a buffer's first bytes cost less to copy than an `Update`, which interrupts the GPU's
/// drawing.
const HEAD_SIZE: usize = 256 << 10;
const SMALLEST_BUFFER: usize = 2 * HEAD_SIZE;
/// Watching costs a fault for each page that is written. With fewer appends to a discard, copying
/// all costs less.
const FEWEST_APPENDS: u32 = 32;

/// What the program writes in, in place of the slot.
pub(crate) struct AppendBuffer(WatchedMemory);

impl AppendBuffer {
    pub(crate) fn is_worthwhile(size: usize, appends_since_discard: u32) -> bool {
        size >= SMALLEST_BUFFER && appends_since_discard >= FEWEST_APPENDS
    }

    /// Starts with the slot's contents.
    ///
    /// # Safety
    /// The slot has that size, as has each that is given to the other methods.
    pub(crate) unsafe fn copy_of(slot: &Slot, size: usize) -> Option<Self> {
        let mut memory = WatchedMemory::new(size)?;
        let start = memory.as_ptr();
        // SAFETY: both have that size.
        unsafe { start.copy_from_nonoverlapping(slot.as_ptr(), size) };
        // The copy is not one of the program's writes.
        memory.take_written();
        Some(Self(memory))
    }

    pub(crate) fn as_ptr(&self) -> *mut u8 {
        self.0.as_ptr()
    }

    /// Copies what was written to the slot, and returns how many of its bytes the `Unmap` must
    /// carry.
    pub(crate) fn finish_discard(&mut self, slot: &Slot) -> usize {
        // The discard must reach the host even if nothing was written.
        self.finish(slot, usize::MAX, |_, _| ()).max(1)
    }

    /// Has `send_tail` send each range that was written after the head, given the address of its
    /// bytes. For the head, this is like [`Self::finish_discard`].
    pub(crate) fn finish_append(
        &mut self,
        slot: &Slot,
        send_tail: impl Fn(Range<usize>, *const u8),
    ) -> usize {
        self.finish(slot, HEAD_SIZE, send_tail)
    }

    fn finish(
        &mut self,
        slot: &Slot,
        head_size: usize,
        send_tail: impl Fn(Range<usize>, *const u8),
    ) -> usize {
        let mut used = 0;
        for written in self.0.take_written() {
            let head = written.start..written.end.min(head_size);
            if !head.is_empty() {
                // SAFETY: the range is within the memory, and the slot is as large.
                unsafe {
                    let source = self.as_ptr().add(head.start);
                    slot.as_ptr().add(head.start).copy_from(source, head.len());
                }
                used = head.end;
            }

            let tail = written.start.max(head_size)..written.end;
            if !tail.is_empty() {
                let bytes = self.as_ptr().wrapping_add(tail.start);
                send_tail(tail, bytes);
            }
        }
        used
    }
}
