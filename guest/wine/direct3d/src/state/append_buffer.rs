//! Large dynamic buffers that a program appends to again and again. Only the pages that it writes
//! go to the host.
//!
//! An `Unmap` can only carry a buffer's first bytes, so later pages go in an `Update` each. The GPU
//! runs those in its own time, and would undo a newer `Unmap` of the same page. So between
//! discards, each page always goes the same way.

use despina_wire::neptune::types::Region;

use super::resources::{InitialData, update};
use crate::com::Object;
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
pub(super) struct AppendBuffer(WatchedMemory);

impl AppendBuffer {
    pub(super) fn is_worthwhile(size: usize, appends_since_discard: u32) -> bool {
        size >= SMALLEST_BUFFER && appends_since_discard >= FEWEST_APPENDS
    }

    /// # Safety
    /// The slot has that size, as has each that is given to the other methods.
    pub(super) unsafe fn copy_of(slot: &Slot, size: usize) -> Option<Self> {
        let mut memory = WatchedMemory::new(size)?;
        // SAFETY: both have that size.
        unsafe {
            memory
                .as_ptr()
                .copy_from_nonoverlapping(slot.as_ptr(), size)
        };
        memory.take_written();
        Some(Self(memory))
    }

    pub(super) fn as_ptr(&self) -> *mut u8 {
        self.0.as_ptr()
    }

    /// Copies what was written to the slot, and returns how many of its bytes the `Unmap` must
    /// carry.
    pub(super) fn finish_discard(&mut self, slot: &Slot) -> usize {
        // The discard must reach the host even if nothing was written.
        self.finish(slot, usize::MAX, |_, _| ()).max(1)
    }

    /// Sends what was written after the head. For the rest, it is like [`Self::finish_discard`].
    pub(super) fn finish_append(&mut self, slot: &Slot, buffer: &Object) -> usize {
        self.finish(slot, HEAD_SIZE, |region, bytes| {
            // SAFETY: the bytes are those of the region.
            unsafe {
                update(
                    None,
                    buffer,
                    0,
                    Some(region),
                    &InitialData {
                        bytes,
                        row_pitch: 0,
                        depth_pitch: 0,
                    },
                )
            }
        })
    }

    #[expect(clippy::cast_possible_truncation, reason = "a buffer's size is a u32")]
    fn finish(
        &mut self,
        slot: &Slot,
        head_size: usize,
        send_tail: impl Fn(Region, *const u8),
    ) -> usize {
        let mut used = 0;
        for written in self.0.take_written() {
            let head = written.start..written.end.min(head_size);
            let tail = written.start.max(head_size)..written.end;
            if !head.is_empty() {
                // SAFETY: the range is within the memory, and the slot is as large.
                unsafe {
                    slot.as_ptr()
                        .add(head.start)
                        .copy_from(self.as_ptr().add(head.start), head.len())
                };
                used = head.end;
            }
            if !tail.is_empty() {
                let (left, right) = (tail.start as u32, tail.end as u32);
                let region = Region {
                    left,
                    right,
                    top: 0,
                    bottom: 1,
                    front: 0,
                    back: 1,
                };
                send_tail(region, self.as_ptr().wrapping_add(tail.start));
            }
        }
        used
    }
}
