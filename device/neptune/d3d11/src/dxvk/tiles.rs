//! The memory of tile pools and tiled resources.
//!
//! A tiled resource has only a table of its tiles. Their memory is a pool's, and DXVK keeps it for
//! as long as the pool lives or any resource may have it mapped.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::ptr;
use std::sync::Arc;

use despina_com::Ref;
use despina_wire::neptune::interfaces::Resource;
use parking_lot::Mutex;

use super::device::Device;
use super::memory_tracker::ResourceMemory;
use super::private_data::{Attachment, Slot};

// SAFETY: this is the only use of the slot.
const MAPPED_POOLS: Attachment<MappedPools> = unsafe { Attachment::new(Slot::MappedPools) };

/// What is kept for a tile pool. DXVK has no buffer for one, so only calls on tiles may be given it.
pub(crate) struct TilePool(Mutex<PoolState>);

struct PoolState {
    size: u64,
    /// One for each time that the pool has grown. DXVK frees nothing when a pool that is in use
    /// shrinks, and allocates afresh when it grows again.
    memory: Vec<ResourceMemory>,
}

impl TilePool {
    pub(crate) fn new(size: u64, memory: ResourceMemory) -> Self {
        Self(Mutex::new(PoolState {
            size,
            memory: vec![memory],
        }))
    }

    pub(crate) fn size(&self) -> u64 {
        self.0.lock().size
    }

    /// Records a new size. `growth` is the memory for the difference, if that is larger.
    pub(crate) fn set_size(&self, size: u64, growth: Option<ResourceMemory>) {
        let mut state = self.0.lock();
        state.size = size;
        state.memory.extend(growth);
    }
}

/// The pools from which a tiled resource has had tiles.
#[derive(Default)]
struct MappedPools(Mutex<Vec<Arc<TilePool>>>);

/// The pools that a tiled resource may have tiles of.
pub(crate) fn pools_of(resource: Ref<'_, Resource>) -> Vec<Arc<TilePool>> {
    MAPPED_POOLS
        .get(resource)
        .map_or_else(Vec::new, |pools| pools.0.lock().clone())
}

/// Keeps pools charged for as long as the resource lives.
pub(crate) fn keep_pools(resource: Ref<'_, Resource>, pools: Vec<Arc<TilePool>>) {
    let kept = MAPPED_POOLS.get(resource).unwrap_or_default();
    for pool in pools {
        let mut list = kept.0.lock();
        if !list.iter().any(|other| Arc::ptr_eq(other, &pool)) {
            list.push(pool);
        }
    }
    MAPPED_POOLS.set(resource, kept);
}

/// How many tiles one of the device's resources has. One that is not tiled has none.
pub(crate) fn tile_count(device: &Device, resource: Ref<'_, Resource>) -> u32 {
    let mut count = 0;
    // SAFETY: the resource is the device's, and every other output is optional.
    unsafe {
        device.d3d11().get_resource_tiling(
            resource.as_raw(),
            &mut count,
            ptr::null_mut(),
            ptr::null_mut(),
            ptr::null_mut(),
            0,
            ptr::null_mut(),
        );
    }
    count
}
