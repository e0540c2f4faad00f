//! A direct-mapped cache of lookups. With it, the usual lookup reads one entry and hashes nothing.
//!
//! The low bits of an id choose its slot. Ids count up, so those in use seldom collide.

#![expect(unsafe_code, reason = "keeps bare pointers, and skips a bounds check")]

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::NonNull;

use despina_wire::neptune::{Interface, ObjectId};

use crate::dxvk::Device;

const MIN_SLOTS: usize = 256;
const MAX_SLOTS: usize = 1 << 18;

/// The outcome of a lookup. While it is in the cache, its object is in the table.
#[derive(Clone, Copy)]
pub(super) struct CachedLookup {
    pub(super) id: ObjectId,
    /// The object's pointer for `interface`.
    pub(super) pointer: NonNull<c_void>,
    pub(super) device: Option<NonNull<Device>>,
    pub(super) interface: Interface,
    /// Whether the object is a buffer that can be mapped to discard it.
    pub(super) is_dynamic: bool,
    /// Zero unless the interface is a buffer's.
    pub(super) buffer_size: u32,
}

// SAFETY: an entry only repeats pointers that the table holds, to things that may be sent.
unsafe impl Send for CachedLookup {}

impl CachedLookup {
    /// An entry for the slot that `index` chooses. Its id belongs in another slot, so no lookup
    /// matches it.
    fn vacant(index: u64) -> Self {
        Self {
            id: ObjectId(!index),
            pointer: NonNull::dangling(),
            device: None,
            interface: Interface::Unknown,
            is_dynamic: false,
            buffer_size: 0,
        }
    }
}

/// The slots, of which there is a power of two.
pub(super) struct LookupCache(Box<[Cell<CachedLookup>]>);

impl LookupCache {
    pub(super) fn for_objects(count: usize) -> Self {
        let indices = 0..slots_for(count) as u64;
        let slots = indices.map(|index| Cell::new(CachedLookup::vacant(index)));
        Self(slots.collect())
    }

    /// Starts afresh with more slots, if there are too few for this many objects.
    pub(super) fn grow_for(&mut self, count: usize) {
        if self.0.len() < slots_for(count) {
            *self = Self::for_objects(count);
        }
    }

    pub(super) fn forget(&mut self, id: ObjectId) {
        self.slot(id).set(CachedLookup::vacant(id.0));
    }

    pub(super) fn forget_all(&self) {
        for (slot, index) in self.0.iter().zip(0..) {
            slot.set(CachedLookup::vacant(index));
        }
    }

    /// The slot in which an id would be. It may hold another's entry.
    #[inline]
    #[expect(clippy::cast_possible_truncation, reason = "only the low bits matter")]
    pub(super) fn slot(&self, id: ObjectId) -> &Cell<CachedLookup> {
        let index = id.0 as usize & (self.0.len() - 1);
        // SAFETY: the length is a power of two, so the masked index is below it.
        unsafe { self.0.get_unchecked(index) }
    }
}

fn slots_for(object_count: usize) -> usize {
    (2 * object_count)
        .next_power_of_two()
        .clamp(MIN_SLOTS, MAX_SLOTS)
}
