//! A power button behind ACPI's generic event device: an edge, and a register that says why.

use std::sync::Arc;

use despina_firmware::arm64::{EVENTS_LINE, POWER_BUTTON_EVENT};

use crate::Hypervisor;
use crate::board::PowerButton;
use crate::registers::{BusDevice, flag, read_registers};

pub(super) struct EventDevice {
    hypervisor: Arc<dyn Hypervisor>,
    is_pending: bool,
}

impl EventDevice {
    pub(super) fn new(hypervisor: Arc<dyn Hypervisor>) -> Self {
        Self {
            hypervisor,
            is_pending: false,
        }
    }
}

impl PowerButton for EventDevice {
    fn press(&mut self) {
        self.is_pending = true;
        [true, false]
            .into_iter()
            .for_each(|is_high| self.hypervisor.set_line(EVENTS_LINE, is_high));
    }

    fn is_pending(&self) -> bool {
        self.is_pending
    }
}

impl BusDevice for EventDevice {
    fn read(&mut self, offset: u64, data: &mut [u8]) {
        read_registers(
            &flag(std::mem::take(&mut self.is_pending), POWER_BUTTON_EVENT).to_le_bytes(),
            offset,
            data,
        );
    }

    fn write(&mut self, _: u64, _: &[u8]) {}
}
