//! Publishes the results of queries in shared memory, where the guest reads them without asking.
//!
//! A guest registers a *slot* for a query. The slot starts with a state word, and the result
//! follows. A query is used many times, so both sides count its uses, and the guest only accepts a
//! result whose state word has the *version* that it expects.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use despina_com::{Com, Ref};
use despina_renderer::SharedRange;
use despina_ring::{CallError, require};
use despina_wire::neptune::interfaces::Asynchronous;
use despina_wire::neptune::transport::QUERY_SLOT_SIZE;
use despina_wire::neptune::{HResult, ObjectId};
use zerocopy::IntoBytes;

use crate::dxvk::Device;

/// In the state word: the result is there.
const STATE_READY: u64 = 1;
/// The version is the state word's high half.
const STATE_VERSION_SHIFT: u32 = 32;
const RESULT_OFFSET: usize = size_of::<u64>();
const MAX_RESULT_SIZE: usize = QUERY_SLOT_SIZE - RESULT_OFFSET;
const D3D11_ASYNC_GETDATA_DONOTFLUSH: u32 = 1;

/// Which call a guest counts to number a query's results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueryVersioning {
    /// Early guests count `Begin`.
    ByBegin,
    /// Later ones count `End`.
    ByEnd,
}

/// One context's queries that have slots.
pub(crate) struct Queries {
    registered: HashMap<ObjectId, RegisteredQuery>,
    /// Those whose results are awaited, oldest first.
    pending: Vec<ObjectId>,
    versioning: QueryVersioning,
}

struct RegisteredQuery {
    query: Com<Asynchronous>,
    device: Arc<Device>,
    slot: SharedRange,
    result_size: u32,
    version: u32,
    is_pending: bool,
}

impl Queries {
    pub(crate) fn new(versioning: QueryVersioning) -> Self {
        Self {
            registered: HashMap::new(),
            pending: Vec::new(),
            versioning,
        }
    }

    /// Gives a query of `device` a slot, in place of any that it had.
    pub(crate) fn register(
        &mut self,
        id: ObjectId,
        query: Ref<'_, Asynchronous>,
        device: Arc<Device>,
        slot: SharedRange,
    ) -> Result<(), CallError> {
        // SAFETY: the method takes no arguments.
        let result_size = unsafe { query.get_data_size() };
        require(
            result_size as usize <= MAX_RESULT_SIZE,
            "the result fits a slot",
        )?;
        require(slot.atomic::<AtomicU64>(0).is_some(), "the slot is aligned")?;

        self.unregister(id);
        let registered = RegisteredQuery {
            query: query.to_owned(),
            device,
            slot,
            result_size,
            version: 0,
            is_pending: false,
        };
        self.registered.insert(id, registered);
        Ok(())
    }

    pub(crate) fn unregister(&mut self, id: ObjectId) {
        if let Some(query) = self.registered.remove(&id)
            && query.is_pending
        {
            self.pending.retain(|&other| other != id);
        }
    }

    /// Called for each `Begin`, on any device context.
    pub(crate) fn note_begin(&mut self, id: ObjectId) {
        if self.versioning == QueryVersioning::ByBegin {
            self.start_next_version(id);
        }
    }

    /// Called for each `End`, on any device context.
    pub(crate) fn note_end(&mut self, id: ObjectId) {
        if self.versioning == QueryVersioning::ByEnd {
            self.start_next_version(id);
        }
    }

    fn start_next_version(&mut self, id: ObjectId) {
        let Some(query) = self.registered.get_mut(&id) else {
            return;
        };
        query.version = query.version.wrapping_add(1);

        // A result that is on its way is the old version's, and must not be taken for the new
        // one's.
        if query.is_pending {
            query.is_pending = false;
            self.pending.retain(|&other| other != id);
        }
    }

    /// Called when the immediate context has run a query's `End`.
    pub(crate) fn await_result(&mut self, id: ObjectId) {
        if let Some(query) = self.registered.get_mut(&id)
            && !query.is_pending
        {
            query.is_pending = true;
            self.pending.push(id);
        }
    }

    /// Publishes the results that are ready. Returns whether any is still awaited.
    #[inline]
    pub(crate) fn poll(&mut self, is_gpu_lost: bool) -> bool {
        if !self.pending.is_empty() {
            self.publish_ready(is_gpu_lost);
        }
        !self.pending.is_empty()
    }

    fn publish_ready(&mut self, is_gpu_lost: bool) {
        // A device finishes its queries in order, so after one that is not ready, its others need
        // not be asked about.
        let mut busy_devices: Vec<Arc<Device>> = Vec::new();
        self.pending.retain(|id| {
            let Some(query) = self.registered.get_mut(id) else {
                return false;
            };
            let is_its_device = |device| Arc::ptr_eq(device, &query.device);
            if !busy_devices.iter().any(is_its_device) {
                query.is_pending = query.try_publish(is_gpu_lost) == HResult::FALSE;
                if query.is_pending {
                    busy_devices.push(query.device.clone());
                }
            }
            query.is_pending
        });
    }
}

impl RegisteredQuery {
    /// Returns what `GetData` does: `S_FALSE` if the result is not ready.
    fn try_publish(&self, is_gpu_lost: bool) -> HResult {
        let mut result = [0_u64; MAX_RESULT_SIZE / size_of::<u64>()];
        let outcome = if is_gpu_lost {
            // A slot cannot hold an error. So every query counts one, which for an event query
            // means that it is over.
            result[0] = 1;
            HResult::OK
        } else {
            // SAFETY: the query is this device's, and `register` saw that its result fits the
            // buffer.
            unsafe {
                self.device.immediate_context().get_data(
                    self.query.get().as_raw(),
                    result.as_mut_bytes().as_mut_ptr(),
                    self.result_size,
                    D3D11_ASYNC_GETDATA_DONOTFLUSH,
                )
            }
        };

        if outcome == HResult::OK
            && let Some(state) = self.slot.atomic::<AtomicU64>(0)
        {
            let result = &result.as_bytes()[..self.result_size as usize];
            self.slot.write(RESULT_OFFSET, result);
            let version = u64::from(self.version) << STATE_VERSION_SHIFT;
            state.store(version | STATE_READY, Ordering::Release);
        }
        outcome
    }
}
