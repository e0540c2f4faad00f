//! The blobs that commands have named of late. With these, a map or a reply needs no lock and no
//! hashing.

use std::cell::RefCell;
use std::sync::Arc;

use despina_renderer::{ResourceId, SharedMemory, SharedRange};

use crate::context::Resources;

const SLOT_COUNT: usize = 8;

/// A direct-mapped cache in front of a context's [`Resources`].
#[derive(Default)]
pub struct BlobCache(RefCell<State>);

#[derive(Default)]
struct State {
    slots: [Option<CachedBlob>; SLOT_COUNT],
    /// What `Resources::detach_count` was when these blobs were last known to be attached.
    detach_count: u64,
}

struct CachedBlob {
    id: ResourceId,
    memory: Arc<SharedMemory>,
}

impl BlobCache {
    /// The bytes of a blob from `offset` on: at most `size`, and no more than the blob has.
    #[inline]
    pub fn range_up_to(
        &self,
        resources: &Resources,
        id: ResourceId,
        offset: u32,
        size: u64,
    ) -> Option<SharedRange> {
        self.forget_detached(resources);

        let mut state = self.0.borrow_mut();
        let slot = &mut state.slots[id.0 as usize % SLOT_COUNT];
        let blob = match slot {
            Some(blob) if blob.id == id => blob,
            _ => {
                let memory = resources.memory(id)?;
                slot.insert(CachedBlob { id, memory })
            }
        };

        let offset = offset as usize;
        let available = blob.memory.size().checked_sub(offset)?;
        let wanted = usize::try_from(size).ok()?;
        blob.memory.range(offset, available.min(wanted))
    }

    /// Empties the cache if any resource has been detached, so that its memory can be freed.
    #[inline]
    pub fn forget_detached(&self, resources: &Resources) {
        let mut state = self.0.borrow_mut();
        let detach_count = resources.detach_count();
        if state.detach_count != detach_count {
            *state = State {
                detach_count,
                ..State::default()
            };
        }
    }
}
