//! Publishes the results of queries in shared memory, where the guest reads them without asking.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use despina_renderer::SharedRange;
use despina_wire::neptune::interfaces::Asynchronous;
use despina_wire::neptune::transport::QUERY_SLOT_SIZE;
use despina_wire::neptune::{HResult, ObjectId};
use zerocopy::IntoBytes;

use crate::dxvk::Device;
use crate::dxvk::com::{Com, Ref};
use crate::fault::{Fault, require};

/// The state word comes first: the version in its high half, and this flag.
const READY: u64 = 1;
const RESULT_OFFSET: usize = 8;
const MAX_RESULT_SIZE: usize = QUERY_SLOT_SIZE - RESULT_OFFSET;
const DO_NOT_FLUSH: u32 = 1;

struct Entry {
    query: Com<Asynchronous>,
    device: Arc<Device>,
    slot: SharedRange,
    result_size: u32,
    /// The guest counts too, and only accepts the result of the version that it expects.
    version: u32,
    is_pending: bool,
}

pub(crate) struct Queries {
    entries: HashMap<ObjectId, Entry>,
    /// Oldest first.
    pending: Vec<ObjectId>,
    counts_begins: bool,
}

impl Queries {
    pub(super) fn new(counts_begins: bool) -> Self {
        Self {
            entries: HashMap::new(),
            pending: Vec::new(),
            counts_begins,
        }
    }

    pub(super) fn register(
        &mut self,
        id: ObjectId,
        query: Ref<'_, Asynchronous>,
        device: Arc<Device>,
        slot: SharedRange,
    ) -> Result<(), Fault> {
        // SAFETY: the method takes nothing.
        let result_size = unsafe { query.get_data_size() };
        require(
            result_size as usize <= MAX_RESULT_SIZE,
            "the result fits a slot",
        )?;
        require(slot.atomic::<AtomicU64>(0).is_some(), "the slot is aligned")?;
        self.forget(id);
        self.entries.insert(
            id,
            Entry {
                query: query.to_owned(),
                device,
                slot,
                result_size,
                version: 0,
                is_pending: false,
            },
        );
        Ok(())
    }

    pub(super) fn forget(&mut self, id: ObjectId) {
        if self
            .entries
            .remove(&id)
            .is_some_and(|entry| entry.is_pending)
        {
            self.pending.retain(|&other| other != id);
        }
    }

    pub(crate) fn note_begin(&mut self, id: ObjectId) {
        if self.counts_begins {
            self.next_version(id);
        }
    }

    pub(crate) fn note_end(&mut self, id: ObjectId) {
        if !self.counts_begins {
            self.next_version(id);
        }
    }

    /// The result on its way, if any, is that of the old version, and must not be published as the
    /// new one's.
    fn next_version(&mut self, id: ObjectId) {
        if let Some(entry) = self.entries.get_mut(&id) {
            entry.version = entry.version.wrapping_add(1);
            if std::mem::take(&mut entry.is_pending) {
                self.pending.retain(|&other| other != id);
            }
        }
    }

    /// Called when the immediate context has run a query's `End`.
    pub(crate) fn await_result(&mut self, id: ObjectId) {
        if let Some(entry) = self.entries.get_mut(&id).filter(|entry| !entry.is_pending) {
            entry.is_pending = true;
            self.pending.push(id);
        }
    }

    /// Returns whether any result is still awaited.
    #[inline]
    pub(crate) fn poll(&mut self, is_gpu_lost: bool) -> bool {
        if !self.pending.is_empty() {
            self.publish_ready(is_gpu_lost);
        }
        !self.pending.is_empty()
    }

    /// A device finishes its queries in order, so polling costs one call for each device that has
    /// any pending.
    fn publish_ready(&mut self, is_gpu_lost: bool) {
        let mut busy: Vec<Arc<Device>> = Vec::new();
        self.pending.retain(|id| {
            let Some(entry) = self.entries.get_mut(id) else {
                return false;
            };
            if !busy.iter().any(|device| Arc::ptr_eq(device, &entry.device)) {
                entry.is_pending = entry.publish(is_gpu_lost) == HResult::FALSE;
                busy.extend(entry.is_pending.then(|| entry.device.clone()));
            }
            entry.is_pending
        });
    }
}

impl Entry {
    /// A slot cannot hold an error, so without a GPU every query counts one, which for an event
    /// means that it is over.
    fn publish(&self, is_gpu_lost: bool) -> HResult {
        let mut result = [0_u64; MAX_RESULT_SIZE / 8];
        result[0] = is_gpu_lost.into();
        let (query, data) = (self.query.get().as_raw(), result.as_mut_bytes());
        let context = self.device.immediate_context();
        let outcome = match is_gpu_lost {
            true => HResult::OK,
            // SAFETY: the query is this device's, and the buffer holds its result.
            false => unsafe {
                context.get_data(query, data.as_mut_ptr(), self.result_size, DO_NOT_FLUSH)
            },
        };
        if let (HResult::OK, Some(state)) = (outcome, self.slot.atomic::<AtomicU64>(0)) {
            self.slot
                .write(RESULT_OFFSET, &data[..self.result_size as usize]);
            state.store(u64::from(self.version) << 32 | READY, Ordering::Release);
        }
        outcome
    }
}
