//! A root port's status and control register (xHCI 1.2, sections 4.19 and 5.4.8).

use super::PORTS;
use crate::registers::{bits, flag};

const CONNECTED: u32 = 1;
const ENABLED: u32 = 1 << 1;
const RESET: u32 = 1 << 4;
const POWERED: u32 = 1 << 9;
const SETS_LINK: u32 = 1 << 16;
const CONNECTION_CHANGED: u32 = 1 << 17;
const WARM_RESET_DONE: u32 = 1 << 19;
const RESET_DONE: u32 = 1 << 21;
const LINK_CHANGED: u32 = 1 << 22;
const WAKE_CONDITIONS: u32 = 0b111 << 25;
const WARM_RESET: u32 = 1 << 31;

const HIGH_SPEED: u32 = 3;
const SUPER_SPEED: u32 = 4;

// States of the link.
const ACTIVE: u16 = 0;
const SUSPENDED: u16 = 3;
const DISABLED: u16 = 4;
const DETECTING: u16 = 5;
const POLLING: u16 = 7;

#[derive(Default)]
pub(super) struct Port {
    is_usb_3: bool,
    is_connected: bool,
    is_enabled: bool,
    link: u16,
    changes: u32,
    wake_conditions: u32,
    pub(super) wants_event: bool,
    pub(super) device_needs_reset: bool,
}

impl Port {
    pub(super) fn new(index: usize) -> Self {
        Self {
            is_usb_3: index < usize::from(PORTS / 2),
            link: DETECTING,
            device_needs_reset: true,
            ..Self::default()
        }
    }

    pub(super) fn is_connected(&self) -> bool {
        self.is_connected
    }

    /// A USB 2 port is only enabled by a reset.
    pub(super) fn connect(&mut self) {
        (self.is_connected, self.is_enabled) = (true, self.is_usb_3);
        self.link = if self.is_usb_3 { ACTIVE } else { POLLING };
        self.note(CONNECTION_CHANGED);
    }

    /// A USB 3 port then sees no device until it is told to look again.
    fn disable(&mut self) {
        (self.is_enabled, self.device_needs_reset) = (false, true);
        self.link = if self.is_usb_3 { DISABLED } else { POLLING };
    }

    fn note(&mut self, changes: u32) {
        self.wants_event |= changes & !self.changes != 0;
        self.changes |= changes;
    }

    pub(super) fn read(&self) -> u32 {
        let speed = if self.is_usb_3 {
            SUPER_SPEED
        } else {
            HIGH_SPEED
        };
        let state = flag(
            self.is_connected && self.link != DISABLED,
            CONNECTED | speed << 10,
        ) | flag(self.is_enabled, ENABLED);
        state | u32::from(self.link) << 5 | POWERED | self.changes | self.wake_conditions
    }

    pub(super) fn write(&mut self, value: u32) {
        self.changes &= !value;
        self.wants_event &= self.changes != 0;
        self.wake_conditions = value & WAKE_CONDITIONS;
        let is_warm = self.is_usb_3 && value & WARM_RESET != 0;
        if self.is_connected && (is_warm || value & RESET != 0) {
            (self.is_enabled, self.link, self.device_needs_reset) = (true, ACTIVE, true);
            self.note(RESET_DONE | flag(is_warm, WARM_RESET_DONE));
        } else if self.is_enabled && value & ENABLED != 0 {
            self.disable();
        } else if value & SETS_LINK != 0 {
            match (self.link, bits(value, 5, 4)) {
                (ACTIVE | SUSPENDED, DISABLED) if self.is_usb_3 => self.disable(),
                (DISABLED, DETECTING) => self.connect(),
                (ACTIVE, SUSPENDED) => self.link = SUSPENDED,
                (SUSPENDED, ACTIVE) => {
                    self.link = ACTIVE;
                    self.note(LINK_CHANGED);
                }
                // Among the rest is the resume signal, which a driver follows with the above.
                _ => {}
            }
        }
    }
}
