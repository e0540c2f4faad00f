//! Hands out the numbers that a guest takes for addresses.
//!
//! They count up, and are only used again once the space has run out. So a stale address leads
//! nowhere, and a capture gets the same numbers when it is played.

use std::collections::BTreeMap;
use std::ops::Range;

/// Programs count on buffers having this alignment.
const ALIGNMENT: u64 = 64 << 10;

pub(super) struct AddressSpace<T> {
    bounds: Range<u64>,
    next: u64,
    /// Each range's end and value, by its start.
    ranges: BTreeMap<u64, (u64, T)>,
}

impl<T> AddressSpace<T> {
    /// Addresses will have this many bits, and are never zero.
    pub(super) fn new(bits: u32) -> Self {
        Self {
            bounds: ALIGNMENT..1 << bits,
            next: ALIGNMENT,
            ranges: BTreeMap::new(),
        }
    }

    /// Finds room for a range, which the caller then inserts.
    pub(super) fn find_room(&mut self, size: u64) -> Option<Range<u64>> {
        let start = self
            .first_gap(self.next, size)
            .or_else(|| self.first_gap(self.bounds.start, size))?;
        self.next = after(start + size);
        Some(start..start + size)
    }

    fn first_gap(&self, from: u64, size: u64) -> Option<u64> {
        let mut candidate = from;
        for (&start, &(end, _)) in self.ranges.range(from..) {
            if after(candidate + size) <= start {
                break;
            }
            candidate = after(end);
        }
        (after(candidate + size) <= self.bounds.end).then_some(candidate)
    }

    pub(super) fn insert(&mut self, range: Range<u64>, value: T) {
        self.ranges.insert(range.start, (range.end, value));
    }

    pub(super) fn remove(&mut self, start: u64) {
        self.ranges.remove(&start);
    }

    /// The value whose range has the address, and how far into that range the address is.
    pub(super) fn get(&self, address: u64) -> Option<(&T, u64)> {
        let (start, (end, value)) = self.ranges.range(..=address).next_back()?;
        (address < *end).then(|| (value, address - start))
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &T> {
        self.ranges.values().map(|(_, value)| value)
    }
}

/// Where the range after one that ends here can start. One past the end is in neither.
fn after(end: u64) -> u64 {
    (end + 1).next_multiple_of(ALIGNMENT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_count_up_and_then_fill_the_gaps() {
        let mut space = AddressSpace::new(18);
        let starts = ["a", "b", "c", "d"].map(|name| {
            let range = space.find_room(100)?;
            space.insert(range.clone(), name);
            Some(range.start)
        });
        assert_eq!(
            starts,
            [Some(0x1_0000), Some(0x2_0000), Some(0x3_0000), None]
        );
        assert_eq!(space.get(0x2_0063), Some((&"b", 99)));
        assert_eq!(space.get(0x2_0064), None);

        space.remove(0x2_0000);
        assert_eq!(space.find_room(ALIGNMENT), None);
        assert_eq!(space.find_room(100), Some(0x2_0000..0x2_0064));
    }
}
