//! The SMBIOS tables, from which a guest learns its machine's maker, UUID, CPUs and memory.
//! Firmware adds the structure that describes the firmware itself.

mod layout;

use std::ops::Range;

use zerocopy::{Immutable, IntoBytes};

use self::layout::{
    END_OF_TABLE, EntryPoint, Header, MEMORY_ARRAY_MAPPED_ADDRESS, MEMORY_DEVICE,
    MemoryArrayMappedAddress, MemoryDevice, PHYSICAL_MEMORY_ARRAY, PROCESSOR_INFORMATION,
    PhysicalMemoryArray, ProcessorInformation, SYSTEM_BOOT_INFORMATION, SYSTEM_ENCLOSURE,
    SYSTEM_INFORMATION, SystemBootInformation, SystemEnclosure, SystemInformation,
};
use crate::Description;
use crate::fw_cfg::File;
use crate::numbers::{narrow, range_size, saturating_u32};

const VENDOR: &str = "Despina";

/// The value that stands for "other" in most of the enumerations.
const OTHER: u8 = 1;
const NO_HANDLE: u16 = 0xffff;
const NO_ERROR_INFORMATION: u16 = 0xfffe;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const TIB: u64 = 1 << 40;

/// Returns the files that fw_cfg serves for SMBIOS.
pub(crate) fn files(machine: &Description) -> [File; 2] {
    let memory_size = machine.layout.ram_ranges().map(range_size).sum();

    let mut tables = [
        system(machine),
        enclosure(),
        processor(machine),
        memory_array(memory_size),
        memory_device(memory_size),
    ]
    .concat();
    for (index, ram) in (0..).zip(machine.layout.ram_ranges()) {
        tables.extend(mapped_address(index, ram));
    }
    let no_errors = SystemBootInformation::default();
    tables.extend(structure(SYSTEM_BOOT_INFORMATION, 0, &no_errors, &[]));
    tables.extend(structure(END_OF_TABLE, 0, &(), &[]));

    // Firmware sets the checksum and the address.
    let entry_point = EntryPoint {
        anchor: *b"_SM3_",
        length: narrow(size_of::<EntryPoint>()),
        major_version: 3,
        entry_point_revision: 1,
        table_maximum_size: saturating_u32(tables.len()),
        ..EntryPoint::default()
    };
    [
        ("etc/smbios/smbios-anchor", entry_point.as_bytes().to_vec()),
        ("etc/smbios/smbios-tables", tables),
    ]
}

/// Returns the number by which other structures refer to one. `index` counts those of one type.
fn handle(kind: u8, index: u16) -> u16 {
    (u16::from(kind) << 8) + index
}

fn structure<T: IntoBytes + Immutable>(
    kind: u8,
    index: u16,
    body: &T,
    strings: &[&str],
) -> Vec<u8> {
    let header = Header {
        kind,
        length: narrow(size_of::<Header>() + size_of::<T>()),
        handle: handle(kind, index),
    };
    let strings = strings.join("\0") + "\0\0";
    [header.as_bytes(), body.as_bytes(), strings.as_bytes()].concat()
}

fn system(machine: &Description) -> Vec<u8> {
    const POWER_SWITCH: u8 = 6;

    let strings = [VENDOR, "Virtual Machine", "1"];
    let body = SystemInformation {
        manufacturer: 1,
        product_name: 2,
        version: 3,
        uuid: machine.uuid.to_bytes_le(),
        wake_up_type: POWER_SWITCH,
        ..SystemInformation::default()
    };
    structure(SYSTEM_INFORMATION, 0, &body, &strings)
}

fn enclosure() -> Vec<u8> {
    const UNKNOWN: u8 = 2;
    const SAFE: u8 = 3;

    let body = SystemEnclosure {
        manufacturer: 1,
        enclosure_type: OTHER,
        boot_up_state: SAFE,
        power_supply_state: SAFE,
        thermal_state: SAFE,
        security_status: UNKNOWN,
        ..SystemEnclosure::default()
    };
    structure(SYSTEM_ENCLOSURE, 0, &body, &[VENDOR])
}

fn processor(machine: &Description) -> Vec<u8> {
    const CENTRAL_PROCESSOR: u8 = 3;
    const POPULATED_AND_ENABLED: u8 = 0x41;
    const CAN_RUN_64_BITS: u16 = 1 << 2;
    // Windows Setup wants 1000 MHz. The host's speed would change from run to run.
    const MEGAHERTZ: u16 = 2000;

    let cores = u8::try_from(machine.processors.ids.len()).unwrap_or(u8::MAX);
    let strings = ["CPU 0", VENDOR, "Virtual CPU"];
    let body = ProcessorInformation {
        socket_designation: 1,
        processor_type: CENTRAL_PROCESSOR,
        family: OTHER,
        manufacturer: 2,
        processor_id: machine.processors.model,
        version: 3,
        max_speed: MEGAHERTZ,
        current_speed: MEGAHERTZ,
        status: POPULATED_AND_ENABLED,
        upgrade: OTHER,
        cache_handles: [NO_HANDLE; 3],
        core_count: cores,
        cores_enabled: cores,
        thread_count: cores,
        characteristics: CAN_RUN_64_BITS,
        family_2: OTHER.into(),
        core_count_2: cores.into(),
        cores_enabled_2: cores.into(),
        thread_count_2: cores.into(),
        ..ProcessorInformation::default()
    };
    structure(PROCESSOR_INFORMATION, 0, &body, &strings)
}

/// Describes a board with one memory slot.
fn memory_array(size: u64) -> Vec<u8> {
    const SYSTEM_MEMORY: u8 = 3;
    const MULTI_BIT_ECC: u8 = 6;
    const SEE_EXTENDED_CAPACITY: u32 = 1 << 31;

    let mut body = PhysicalMemoryArray {
        location: OTHER,
        usage: SYSTEM_MEMORY,
        error_correction: MULTI_BIT_ECC,
        error_information_handle: NO_ERROR_INFORMATION,
        device_count: 1,
        ..PhysicalMemoryArray::default()
    };
    if size < 2 * TIB {
        body.maximum_capacity_kib = saturating_u32(size / KIB);
    } else {
        body.maximum_capacity_kib = SEE_EXTENDED_CAPACITY;
        body.extended_maximum_capacity = size;
    }
    structure(PHYSICAL_MEMORY_ARRAY, 0, &body, &[])
}

/// Describes the module in that slot, which holds all of the guest's memory.
fn memory_device(size: u64) -> Vec<u8> {
    const UNKNOWN_WIDTH: u16 = 0xffff;
    const DIMM: u8 = 9;
    const RAM: u8 = 7;
    const OTHER_DETAIL: u16 = 1 << 1;
    const SEE_EXTENDED_SIZE: u16 = 0x7fff;

    let strings = ["DIMM 0", VENDOR];
    let mut body = MemoryDevice {
        array_handle: handle(PHYSICAL_MEMORY_ARRAY, 0),
        error_information_handle: NO_ERROR_INFORMATION,
        total_width: UNKNOWN_WIDTH,
        data_width: UNKNOWN_WIDTH,
        form_factor: DIMM,
        device_locator: 1,
        memory_type: RAM,
        type_detail: OTHER_DETAIL,
        manufacturer: 2,
        ..MemoryDevice::default()
    };
    match u16::try_from(size / MIB) {
        Ok(mib) if mib < SEE_EXTENDED_SIZE => body.size_mib = mib,
        _ => {
            body.size_mib = SEE_EXTENDED_SIZE;
            body.extended_size_mib = saturating_u32(size / MIB);
        }
    }
    structure(MEMORY_DEVICE, 0, &body, &strings)
}

/// Describes one range of addresses at which that memory appears.
fn mapped_address(index: u16, ram: &Range<u64>) -> Vec<u8> {
    const SEE_EXTENDED_ADDRESS: u32 = u32::MAX;

    let last = ram.end - 1;
    let mut body = MemoryArrayMappedAddress {
        array_handle: handle(PHYSICAL_MEMORY_ARRAY, 0),
        partition_width: 1,
        ..MemoryArrayMappedAddress::default()
    };
    if ram.end < 4 * TIB {
        body.starting_address_kib = saturating_u32(ram.start / KIB);
        body.ending_address_kib = saturating_u32(last / KIB);
    } else {
        body.starting_address_kib = SEE_EXTENDED_ADDRESS;
        body.ending_address_kib = SEE_EXTENDED_ADDRESS;
        body.extended_starting_address = ram.start;
        body.extended_ending_address = last;
    }
    structure(MEMORY_ARRAY_MAPPED_ADDRESS, index, &body, &[])
}
