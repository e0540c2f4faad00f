//! The memory that a program is given when it maps a subresource.

use alloc::collections::BTreeMap;

use despina_wire::neptune::ObjectId;
use despina_wire::neptune::transport::MapAccess;

use super::append_buffer::AppendBuffer;
use crate::host::Slot;

/// Mappings by resource and subresource. One that is closed is kept, for the next map to use.
pub(crate) type Mappings = BTreeMap<(ObjectId, u32), Mapping>;

pub(crate) struct Mapping {
    pub(crate) slot: Slot,
    pub(crate) size: usize,
    pub(crate) status: MapStatus,
    pub(crate) appends_since_discard: u32,
    /// While there is an append buffer, the slot holds only a part of the contents.
    pub(crate) append_buffer: Option<AppendBuffer>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MapStatus {
    Closed,
    /// The host has been sent a `Map`.
    OpenOnHost,
    /// The host will first hear of the mapping from its `Unmap`.
    OpenInGuest(MapAccess),
}

impl Mapping {
    /// The address that the program is given.
    pub(crate) fn data(&self) -> *mut u8 {
        match &self.append_buffer {
            Some(append_buffer) => append_buffer.as_ptr(),
            None => self.slot.as_ptr(),
        }
    }

    /// Counts a map that overwrites nothing, and starts an append buffer once one is worth having.
    pub(crate) fn count_append(&mut self) {
        self.appends_since_discard = self.appends_since_discard.saturating_add(1);
        if self.append_buffer.is_none()
            && AppendBuffer::is_worthwhile(self.size, self.appends_since_discard)
        {
            // SAFETY: all of a mapping's slots have its size.
            self.append_buffer = unsafe { AppendBuffer::copy_of(&self.slot, self.size) };
        }
    }
}
