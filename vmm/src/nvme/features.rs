//! Get Features and Set Features (section 5.21). Only the write cache changes how commands run.

use std::collections::BTreeMap;

use super::identify::{TEMPERATURE_WARNING, WARNING_KELVIN};
use super::queues::IO_QUEUES;
use super::spec::{Command, Outcome, Status, require};
use crate::registers::{bits, byte, flag};

const ARBITRATION: u8 = 0x01;
const POWER_MANAGEMENT: u8 = 0x02;
const TEMPERATURE_THRESHOLD: u8 = 0x04;
const ERROR_RECOVERY: u8 = 0x05;
const WRITE_CACHE: u8 = 0x06;
const QUEUE_COUNT: u8 = 0x07;
const INTERRUPT_COALESCING: u8 = 0x08;
const INTERRUPT_VECTOR: u8 = 0x09;
const WRITE_ATOMICITY: u8 = 0x0a;
const EVENT_CONFIGURATION: u8 = 0x0b;

/// A feature, and which of its values if it has several.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key(u8, u16);

/// Returns the default too.
fn find(command: &Command) -> Result<(Key, u32), Status> {
    let (id, value) = (byte(command.arguments[0], 0), command.arguments[1]);
    let (which, default) = match id {
        ARBITRATION => (0, 7),
        POWER_MANAGEMENT | ERROR_RECOVERY | INTERRUPT_COALESCING | WRITE_ATOMICITY
        | EVENT_CONFIGURATION => (0, 0),
        // The upper or the lower threshold, of the one temperature or of all.
        TEMPERATURE_THRESHOLD
            if matches!(bits(value, 16, 4), 0 | 0xf) && bits(value, 21, 1) == 0 =>
        {
            (
                bits(value, 20, 1),
                flag(bits(value, 20, 1) == 0, WARNING_KELVIN).into(),
            )
        }
        WRITE_CACHE => (0, 1),
        // Of each kind, from zero.
        QUEUE_COUNT => (0, u32::from(IO_QUEUES - 1) * 0x1_0001),
        INTERRUPT_VECTOR if bits(value, 0, 16) <= IO_QUEUES => (bits(value, 0, 16), value & 0xffff),
        _ => return Err(Status::INVALID_FIELD),
    };
    Ok((Key(id, which), default))
}

/// The values that the driver has set.
#[derive(Default)]
pub(super) struct Features(BTreeMap<Key, u32>);

impl Features {
    pub(super) fn has_write_cache(&self) -> bool {
        self.0
            .get(&Key(WRITE_CACHE, 0))
            .is_none_or(|value| value & 1 == 1)
    }

    pub(super) fn is_past_a_threshold(&self, kelvin: u16) -> bool {
        let threshold = |which| self.0.get(&Key(TEMPERATURE_THRESHOLD, which)).copied();
        threshold(0).unwrap_or(WARNING_KELVIN.into()) <= kelvin.into()
            || threshold(1).unwrap_or(0) >= kelvin.into()
    }

    /// Whether the driver has asked for an event at that temperature.
    pub(super) fn warns_of(&self, kelvin: u16) -> bool {
        let wanted = self.0.get(&Key(EVENT_CONFIGURATION, 0));
        wanted.is_some_and(|events| byte(*events, 0) & TEMPERATURE_WARNING != 0)
            && self.is_past_a_threshold(kelvin)
    }

    pub(super) fn get(&self, command: &Command) -> Outcome {
        const CHANGEABLE: u32 = 1 << 2;
        let (key, default) = find(command)?;
        // The current value, the default, the saved one, or what can be done with it.
        match bits(command.arguments[0], 8, 3) {
            0 => Ok(self.0.get(&key).copied().unwrap_or(default)),
            1 | 2 => Ok(default),
            3 => Ok(CHANGEABLE),
            _ => Err(Status::INVALID_FIELD),
        }
    }

    pub(super) fn set(&mut self, command: &Command) -> Outcome {
        let ((key, default), value) = (find(command)?, command.arguments[1]);
        require(
            bits(command.arguments[0], 31, 1) == 0,
            Status::FEATURE_NOT_SAVEABLE,
        )?;
        match key.0 {
            // The driver gets all, however many it asks for.
            QUEUE_COUNT => require(
                bits(value, 0, 16).max(bits(value, 16, 16)) != u16::MAX,
                Status::INVALID_FIELD,
            )
            .map(|()| default),
            POWER_MANAGEMENT if bits(value, 0, 5) != 0 => Err(Status::INVALID_FIELD),
            // Reading a discarded block cannot be made an error.
            ERROR_RECOVERY if bits(value, 16, 1) != 0 => Err(Status::INVALID_FIELD),
            id => {
                self.0.insert(
                    key,
                    if id == TEMPERATURE_THRESHOLD {
                        value & 0xffff
                    } else {
                        value
                    },
                );
                Ok(0)
            }
        }
    }
}
