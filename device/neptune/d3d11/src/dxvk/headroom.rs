//! Notices that memory is running out before DXVK does, as DXVK 2.6 crashes when an allocation
//! fails.
//!
//! A budget is not enough for that, since other programs use the GPU too. So as the guest's use
//! grows, we probe for free memory by allocating some.

use std::sync::Arc;

use despina_renderer::{Budget, Charge, Exhausted};
use parking_lot::Mutex;

use super::backend::Backend;

/// A probe takes milliseconds, so each one allows this much growth.
const GROWTH_PER_PROBE: u64 = 64 << 20;
/// Room for what DXVK allocates for itself.
const DXVK_MARGIN: u64 = 64 << 20;
/// DXVK takes memory in chunks, which grow with what it has. So one resource may take this much
/// more than it needs.
const MAX_CHUNK_SIZE: u64 = 256 << 20;
/// Other programs may take what the guest gives back, so no more than this is assumed to stay free.
const MAX_ASSUMED_FREE: u64 = 512 << 20;

/// The allocator that a charge's memory comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pool {
    /// The process's heap. What one context frees, another can have.
    Heap,
    /// A DXVK device's own. What it frees may stay in its chunks, so nobody else can count on that.
    Device,
}

/// What may be allocated without another probe.
#[derive(Default)]
struct Allowance {
    /// How far the use of the budget can rise.
    max_used: u64,
    /// How much more can be taken from [`Pool::Device`], whatever has been freed meanwhile.
    device_bytes: u64,
}

/// Checks the charges of one budget against the memory that is really free.
pub(crate) struct Headroom {
    memory: Arc<Budget>,
    allowance: Mutex<Allowance>,
}

impl Headroom {
    pub(crate) fn new(memory: Arc<Budget>) -> Self {
        Self {
            memory,
            allowance: Mutex::default(),
        }
    }

    /// Checks that the memory which has just been charged for can be had.
    pub(crate) fn check(
        &self,
        backend: &Backend,
        charge: &Charge,
        pool: Pool,
    ) -> Result<(), Exhausted> {
        let mut allowance = self.allowance.lock();
        let used = self.memory.used();
        let used_before = used.saturating_sub(charge.amount());
        allowance.max_used = allowance.max_used.min(used_before + MAX_ASSUMED_FREE);

        let device_bytes = match pool {
            Pool::Device => charge.amount(),
            Pool::Heap => 0,
        };
        if used <= allowance.max_used && device_bytes <= allowance.device_bytes {
            allowance.device_bytes -= device_bytes;
            return Ok(());
        }

        let next_chunk = used.min(MAX_CHUNK_SIZE);
        if !backend.has_room_for(charge.amount() + GROWTH_PER_PROBE + DXVK_MARGIN + next_chunk) {
            return Err(Exhausted("the GPU and the host are out of memory"));
        }
        *allowance = Allowance {
            max_used: used + GROWTH_PER_PROBE,
            device_bytes: GROWTH_PER_PROBE,
        };
        Ok(())
    }
}
