//! Notices that memory is running out before DXVK does, as DXVK 2.6 crashes when an allocation fails.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;

use super::{Budget, Charge};
use crate::backend::Backend;
use crate::fault::Fault;

/// A look at the free memory takes milliseconds, so each one allows this much growth.
const STEP: u64 = 64 << 20;
/// For what DXVK allocates by itself.
const MARGIN: u64 = 64 << 20;
/// DXVK takes memory in chunks, which grow with what it has. One resource may so take this much more than it needs.
const LARGEST_CHUNK: u64 = 256 << 20;
/// Other programs may take what the guest gives back, so no more than this is assumed to stay free.
const MOST_ASSUMED: u64 = 512 << 20;

pub(crate) struct Headroom {
    memory: Arc<Budget>,
    /// How far the use of that budget can rise without another look.
    safe_level: Mutex<u64>,
}

impl Headroom {
    pub(super) fn new(memory: Arc<Budget>) -> Self {
        Self { memory, safe_level: Mutex::new(0) }
    }

    /// Whether the memory that has just been charged for can be had.
    pub(crate) fn check(&self, backend: &Backend, charge: &Charge) -> Result<(), Fault> {
        let mut safe_level = self.safe_level.lock();
        let level = self.memory.used.load(Ordering::Relaxed);
        *safe_level = (level.saturating_sub(charge.amount) + MOST_ASSUMED).min(*safe_level);
        if level > *safe_level {
            if !backend.has_room_for(charge.amount + STEP + MARGIN + level.min(LARGEST_CHUNK)) {
                return Err(Fault::Exhausted("the GPU and the host are out of memory"));
            }
            *safe_level = level + STEP;
        }
        Ok(())
    }
}
