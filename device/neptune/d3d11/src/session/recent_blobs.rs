//! The blobs that commands have named of late. With these, a map or a reply needs no lock and no
//! hashing.

use std::cell::RefCell;
use std::sync::Arc;

use despina_renderer::{ResourceId, SharedMemory, SharedRange};

use crate::context::Link;

const PLACES: usize = 8;

#[derive(Default)]
pub(super) struct RecentBlobs(RefCell<State>);

#[derive(Default)]
struct State {
    blobs: [Option<(ResourceId, Arc<SharedMemory>)>; PLACES],
    /// The link's count when they were last known to be attached.
    detachments: u64,
}

impl RecentBlobs {
    /// From `offset` on: at most `size` bytes, and no more than the blob has.
    pub(super) fn up_to(
        &self,
        link: &Link,
        blob: ResourceId,
        offset: u32,
        size: u64,
    ) -> Option<SharedRange> {
        self.forget_detached(link);
        let place = &mut self.0.borrow_mut().blobs[blob.0 as usize % PLACES];
        let memory = match place {
            Some((id, memory)) if *id == blob => memory,
            _ => &place.insert((blob, link.memory(blob)?)).1,
        };
        let rest = memory.size().checked_sub(offset as usize)?;
        memory.range(offset as usize, rest.min(size.try_into().ok()?))
    }

    pub(super) fn forget_detached(&self, link: &Link) {
        let (state, detachments) = (&mut *self.0.borrow_mut(), link.detachments());
        if state.detachments != detachments {
            *state = State {
                detachments,
                ..State::default()
            };
        }
    }
}
