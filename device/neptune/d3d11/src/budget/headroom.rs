//! Notices that memory is running out before DXVK does, as DXVK 2.6 crashes when an allocation
//! fails.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Budget, Charge};
use crate::backend::Backend;
use crate::fault::Fault;

/// A look at the free memory takes milliseconds, so each one allows this much growth.
const STEP: u64 = 64 << 20;
/// For what DXVK allocates by itself.
const MARGIN: u64 = 64 << 20;
/// DXVK takes memory in chunks, which grow with what it has. One resource may so take this much
/// more than it needs.
const LARGEST_CHUNK: u64 = 256 << 20;
/// Other programs may take what the guest gives back, so no more than this is assumed to stay free.
const MOST_ASSUMED: u64 = 512 << 20;

/// Whose allocator a charge is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pool {
    /// What one context frees, another can have.
    Heap,
    /// What a device frees may stay in its chunks, so that nobody else can count on it.
    Device,
}

/// What the last look allows.
#[derive(Default)]
struct Allowance {
    /// How far the use of the budget can rise.
    level: u64,
    for_devices: u64,
}

pub(crate) struct Headroom {
    memory: Arc<Budget>,
    allowance: Mutex<Allowance>,
}

impl Headroom {
    pub(super) fn new(memory: Arc<Budget>) -> Self {
        Self {
            memory,
            allowance: Mutex::default(),
        }
    }

    /// Whether the memory that has just been charged for can be had.
    pub(crate) fn check(
        &self,
        backend: &Backend,
        charge: &Charge,
        pool: Pool,
    ) -> Result<(), Fault> {
        let mut allowance = self.allowance.lock();
        let level = self.memory.used();
        allowance.level =
            (level.saturating_sub(charge.amount()) + MOST_ASSUMED).min(allowance.level);
        let for_device = if pool == Pool::Device {
            charge.amount()
        } else {
            0
        };
        if level <= allowance.level && for_device <= allowance.for_devices {
            allowance.for_devices -= for_device;
        } else if backend.has_room_for(charge.amount() + STEP + MARGIN + level.min(LARGEST_CHUNK)) {
            *allowance = Allowance {
                level: level + STEP,
                for_devices: STEP,
            };
        } else {
            return Err(Fault::Exhausted("the GPU and the host are out of memory"));
        }
        Ok(())
    }
}
