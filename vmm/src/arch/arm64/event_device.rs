//! A power button behind ACPI's generic event device: an edge-triggered interrupt, and a register
//! that says which event caused it.

use std::sync::Arc;

use despina_firmware::arm64::{EVENTS_LINE, POWER_BUTTON_EVENT};

use crate::Hypervisor;
use crate::lifecycle::Passive;
use crate::platform::PowerButton;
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
        self.hypervisor.pulse_line(EVENTS_LINE);
    }

    fn is_pending(&self) -> bool {
        self.is_pending
    }
}

/// Only a press raises the interrupt, and the board holds a press back while it is paused.
impl Passive for EventDevice {}

impl BusDevice for EventDevice {
    fn read(&mut self, offset: u64, data: &mut [u8]) {
        // Reading the register clears it.
        let events = flag(self.is_pending, POWER_BUTTON_EVENT);
        self.is_pending = false;
        read_registers(&events.to_le_bytes(), offset, data);
    }

    fn write(&mut self, _: u64, _: &[u8]) {}
}
