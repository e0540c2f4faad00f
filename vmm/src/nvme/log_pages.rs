//! The contents of the log pages (section 5.14.1).

use zerocopy::{FromZeros, IntoBytes};

use super::features::Features;
use super::identify::FIRMWARE_REVISION;
use super::io::Statistics;
use super::limits::TEMPERATURE_KELVIN;
use super::spec::completion::Status;
use super::spec::log_page::{
    COMMAND_EFFECTS_SIZE, ERROR_ENTRY_SIZE, FirmwareSlotLog, HealthLog, TEMPERATURE_WARNING, log_id,
};

const BLOCKS_PER_DATA_UNIT: u64 = 1000;

pub(super) fn log_page(
    id: u8,
    statistics: &Statistics,
    features: &Features,
) -> Result<Vec<u8>, Status> {
    match id {
        // No errors are recorded, and no effects of commands are declared.
        log_id::ERROR_INFORMATION => Ok(vec![0; ERROR_ENTRY_SIZE]),
        log_id::COMMAND_EFFECTS => Ok(vec![0; COMMAND_EFFECTS_SIZE]),
        log_id::HEALTH_INFORMATION => Ok(health(statistics, features).as_bytes().to_vec()),
        log_id::FIRMWARE_SLOTS => Ok(firmware_slots().as_bytes().to_vec()),
        // Windows probes for vendors' pages, and expects this rather than "invalid log page".
        _ => Err(Status::INVALID_FIELD),
    }
}

fn health(statistics: &Statistics, features: &Features) -> HealthLog {
    let units_read = statistics.blocks_read.div_ceil(BLOCKS_PER_DATA_UNIT);
    let units_written = statistics.blocks_written.div_ceil(BLOCKS_PER_DATA_UNIT);

    let mut page = HealthLog {
        composite_temperature: TEMPERATURE_KELVIN.into(),
        available_spare: 100,
        available_spare_threshold: 10,
        data_units_read: u128::from(units_read).into(),
        data_units_written: u128::from(units_written).into(),
        host_read_commands: u128::from(statistics.reads).into(),
        host_write_commands: u128::from(statistics.writes).into(),
        ..FromZeros::new_zeroed()
    };
    if features.is_past_temperature_threshold() {
        page.critical_warning = TEMPERATURE_WARNING;
    }
    page
}

fn firmware_slots() -> FirmwareSlotLog {
    FirmwareSlotLog {
        active_slot: 1,
        slot_1_revision: FIRMWARE_REVISION,
        ..FromZeros::new_zeroed()
    }
}
