//! How a slot's interrupts reach the guest's interrupt controller.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Slot;
use crate::registers::flag;
use crate::{Hypervisor, Msi};

#[derive(Clone)]
pub(crate) struct Wiring {
    pub(crate) hypervisor: Arc<dyn Hypervisor>,
    pub(super) slot: Slot,
    pub(super) first_line: u32,
    /// A bit for each slot of the bus that is asserting its pin.
    pub(super) asserted: Arc<Mutex<u32>>,
}

impl Wiring {
    /// Slots four apart share a line, which is high while any of them asserts it.
    pub(super) fn set_pin(&self, is_asserted: bool) {
        let (line, own) = (u32::from(self.slot.0 % 4), 1 << self.slot.0);
        let mut asserted = self.asserted.lock();
        *asserted = *asserted & !own | flag(is_asserted, own);
        self.hypervisor
            .set_line(self.first_line + line, *asserted & 0x1111_1111 << line != 0);
    }

    pub(super) fn send(&self, address: u64, data: u32) {
        self.hypervisor.send_msi(Msi {
            address,
            data,
            requester: u32::from(self.slot.0) << 3,
        });
    }
}
