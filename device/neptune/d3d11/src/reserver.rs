//! Charges a context for memory, and checks that the memory is really there.

use std::sync::Arc;

use despina_renderer::{Budget, Charge, Exhausted};

use crate::dxvk::{Backend, Headroom, Pool};

/// The limits that all of a guest's contexts share, beside that on memory.
pub(crate) struct GuestLimits {
    pub(crate) devices: Arc<Budget>,
    pub(crate) headroom: Headroom,
}

/// One context's way to memory. It needs no execution lock.
#[derive(Clone)]
pub(crate) struct Reserver {
    pub(crate) backend: &'static Backend,
    pub(crate) limits: Arc<GuestLimits>,
    /// The context's share.
    pub(crate) budget: Arc<Budget>,
}

impl Reserver {
    /// Fails at once if there is no room, without waiting for the GPU to free any.
    pub(crate) fn try_reserve(&self, pool: Pool, bytes: u64) -> Result<Charge, Exhausted> {
        let charge = self.budget.charge(bytes)?;
        self.limits.headroom.check(self.backend, &charge, pool)?;
        Ok(charge)
    }
}
