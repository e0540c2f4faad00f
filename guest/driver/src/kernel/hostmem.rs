//! Chooses where blobs go in the hostmem window. In virtio-gpu that is the driver's job.

use alloc::collections::BTreeMap;

/// The parts of the window that are in use.
#[derive(Default)]
pub(super) struct HostmemAllocator {
    sizes_by_offset: BTreeMap<u64, u64>,
}

impl HostmemAllocator {
    /// Finds the first gap from the middle of the window on, or else from its start.
    pub(super) fn find_room(&self, size: u64, window_size: u64) -> Option<u64> {
        for from in [window_size / 2, 0] {
            let offset = self.first_gap(from, size);
            if offset + size <= window_size {
                return Some(offset);
            }
        }
        None
    }

    fn first_gap(&self, from: u64, size: u64) -> u64 {
        let mut offset = from;
        for (&start, &length) in &self.sizes_by_offset {
            if start >= offset + size {
                break;
            }
            offset = offset.max(start + length);
        }
        offset
    }

    pub(super) fn reserve(&mut self, offset: u64, size: u64) {
        self.sizes_by_offset.insert(offset, size);
    }

    pub(super) fn free(&mut self, offset: u64) {
        self.sizes_by_offset.remove(&offset);
    }
}
