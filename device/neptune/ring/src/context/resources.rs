//! The virtio-gpu resources that a context's commands may name, and the images that it offers to
//! become resources.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use despina_renderer::{BlobId, Exhausted, Image, ResourceId, SharedMemory, SharedRange, Storage};
use parking_lot::Mutex;

const MAX_PENDING_EXPORTS: usize = 1024;
/// How many detached resources are remembered by id.
const MAX_RECENTLY_DETACHED: usize = 64;

/// The resources that are attached to one context.
// Dropping an image takes the API's locks, so nothing is dropped while this one is held.
#[derive(Default)]
pub struct Resources {
    state: Mutex<State>,
    detach_count: AtomicU64,
}

#[derive(Default)]
struct State {
    attached: HashMap<ResourceId, Storage>,
    /// Newest first.
    recently_detached: VecDeque<ResourceId>,
    /// The images that wait for the guest's kernel driver to create a blob of them.
    exports: HashMap<BlobId, Arc<Image>>,
}

impl Resources {
    pub(crate) fn attach(&self, id: ResourceId, storage: Storage) {
        let _replaced = self.state.lock().attached.insert(id, storage);
    }

    pub(crate) fn detach(&self, id: ResourceId) {
        let mut state = self.state.lock();
        state.recently_detached.truncate(MAX_RECENTLY_DETACHED - 1);
        state.recently_detached.push_front(id);

        let _detached = state.attached.remove(&id);
        self.detach_count.fetch_add(1, Ordering::Release);
        drop(state);
    }

    pub(super) fn clear(&self) {
        let _state = mem::take(&mut *self.state.lock());
    }

    /// While this count stays the same, each attached id names the same resource.
    #[inline]
    pub(crate) fn detach_count(&self) -> u64 {
        self.detach_count.load(Ordering::Acquire)
    }

    /// Whether a resource is missing only because it has just been detached. A killed process loses
    /// its blobs while its rings still have commands that name them.
    pub fn was_recently_detached(&self, id: ResourceId) -> bool {
        let state = self.state.lock();
        state.recently_detached.contains(&id) && !state.attached.contains_key(&id)
    }

    /// The storage of an attached resource.
    pub fn get(&self, id: ResourceId) -> Option<Storage> {
        self.state.lock().attached.get(&id).cloned()
    }

    /// The memory of an attached resource, if that is shared memory.
    pub fn memory(&self, id: ResourceId) -> Option<Arc<SharedMemory>> {
        match self.get(id)? {
            Storage::Memory(memory) => Some(memory),
            _ => None,
        }
    }

    /// Bytes of an attached resource that is shared memory.
    pub fn range(&self, id: ResourceId, offset: u32, size: usize) -> Option<SharedRange> {
        self.memory(id)?.range(offset as usize, size)
    }

    pub(super) fn offer_export(&self, blob: BlobId, image: Arc<Image>) -> Result<(), Exhausted> {
        let mut state = self.state.lock();
        if state.exports.len() >= MAX_PENDING_EXPORTS {
            return Err(Exhausted(
                "the context has too many exports that nobody has claimed",
            ));
        }
        let _replaced = state.exports.insert(blob, image);
        drop(state);
        Ok(())
    }

    pub(crate) fn claim_export(&self, blob: BlobId) -> Option<Arc<Image>> {
        self.state.lock().exports.remove(&blob)
    }
}
