//! A context's device. Direct3D 12 gives a process only one, however often it asks.

use std::sync::Arc;
use std::time::Duration;

use despina_renderer::{Budget, Charge, Exhausted};
use despina_ring::{CallError, Context};

use crate::library::{Batches, LibraryDevice, Scratch, Vkd3d};
use crate::objects::descriptors::DescriptorHeaps;
use crate::objects::resource::Resources;

/// The memory of a device's threads and pools.
const DEVICE_SIZE: u64 = 8 << 20;

/// Freeing released resources means looking at every descriptor, so it waits until there are this
/// many, or they have this much memory.
const MAX_RELEASED_RESOURCES: usize = 256;
const MAX_RELEASED_SIZE: u64 = 64 << 20;

/// How long a call that lacks memory waits for the GPU to free some.
const RECLAIM_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Device {
    pub(crate) resources: Arc<Resources>,
    pub(crate) descriptor_heaps: Arc<DescriptorHeaps>,
    pub(crate) scratch: Scratch,
    pub(crate) batches: Batches,
    pub(crate) library: LibraryDevice,
    budget: Arc<Budget>,
}

impl Device {
    pub(crate) fn new(library: &'static Vkd3d, context: &Context) -> Result<Self, CallError> {
        let charge = context.memory_budget.charge(DEVICE_SIZE)?;
        let library = LibraryDevice::new(library, Some(charge))?;
        Ok(Self {
            resources: Resources::new(),
            descriptor_heaps: DescriptorHeaps::new(),
            scratch: Scratch::new(&library)?,
            batches: Batches::new(context.id),
            library,
            budget: context.memory_budget.clone(),
        })
    }

    /// Charges the context for memory, after freeing what it can if there is no room.
    pub(crate) fn reserve(&self, wanted: u64) -> Result<Charge, CallError> {
        let charge = self.budget.charge(wanted).or_else(|_| {
            self.free_released_resources();
            self.library.timeline.wait(RECLAIM_TIMEOUT);
            self.budget.charge(wanted)
        });
        charge.map_err(|Exhausted(reason)| CallError::NoMemory { wanted, reason })
    }

    pub(crate) fn free_released_resources_if_due(&self) {
        let (count, size) = self.resources.released();
        if count >= MAX_RELEASED_RESOURCES || size >= MAX_RELEASED_SIZE {
            self.free_released_resources();
        }
    }

    fn free_released_resources(&self) {
        let released = self.resources.take_released();
        if !released.is_empty() {
            self.descriptor_heaps.erase_stale_descriptors(&self.library);
        }
    }
}
