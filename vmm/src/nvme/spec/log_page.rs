//! The pages that Get Log Page returns (section 5.14.1). A run of fields that this controller
//! leaves at zero is named `unused_` and its offset.

use std::mem::offset_of;

use zerocopy::little_endian::{U16, U128};
use zerocopy::{FromZeros, Immutable, IntoBytes};

/// Log page identifiers.
pub(crate) mod log_id {
    pub(crate) const ERROR_INFORMATION: u8 = 1;
    pub(crate) const HEALTH_INFORMATION: u8 = 2;
    pub(crate) const FIRMWARE_SLOTS: u8 = 3;
    pub(crate) const COMMAND_EFFECTS: u8 = 5;
}

pub(crate) const ERROR_ENTRY_SIZE: usize = 64;
pub(crate) const COMMAND_EFFECTS_SIZE: usize = 4096;

/// In the health log's critical warning, and in the Asynchronous Event Configuration feature.
pub(crate) const TEMPERATURE_WARNING: u8 = 1 << 1;

/// The SMART / Health Information page (section 5.14.1.2).
#[derive(FromZeros, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct HealthLog {
    pub(crate) critical_warning: u8,
    /// In kelvins.
    pub(crate) composite_temperature: U16,
    /// A percentage.
    pub(crate) available_spare: u8,
    /// A percentage.
    pub(crate) available_spare_threshold: u8,
    pub(crate) unused_5: [u8; 27],
    /// A unit is a thousand blocks of 512 bytes.
    pub(crate) data_units_read: U128,
    pub(crate) data_units_written: U128,
    pub(crate) host_read_commands: U128,
    pub(crate) host_write_commands: U128,
    pub(crate) unused_96: [u8; 416],
}

const _: () = assert!(size_of::<HealthLog>() == 512);
const _: () = assert!(offset_of!(HealthLog, data_units_read) == 32);

/// The Firmware Slot Information page (section 5.14.1.3).
#[derive(FromZeros, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct FirmwareSlotLog {
    pub(crate) active_slot: u8,
    pub(crate) unused_1: [u8; 7],
    pub(crate) slot_1_revision: [u8; 8],
    pub(crate) unused_16: [u8; 496],
}

const _: () = assert!(size_of::<FirmwareSlotLog>() == 512);
