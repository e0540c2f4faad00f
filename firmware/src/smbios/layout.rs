//! The structures of SMBIOS 3.0 (DMTF DSP0134).
//!
//! Each structure is a [`Header`], one of the bodies below, and a list of strings. A field that
//! stands for a string holds its position in that list, counted from one. Zero stands for no
//! string.

use zerocopy::{Immutable, IntoBytes};

// The types of structures.
pub(super) const SYSTEM_INFORMATION: u8 = 1;
pub(super) const SYSTEM_ENCLOSURE: u8 = 3;
pub(super) const PROCESSOR_INFORMATION: u8 = 4;
pub(super) const PHYSICAL_MEMORY_ARRAY: u8 = 16;
pub(super) const MEMORY_DEVICE: u8 = 17;
pub(super) const MEMORY_ARRAY_MAPPED_ADDRESS: u8 = 19;
pub(super) const SYSTEM_BOOT_INFORMATION: u8 = 32;
pub(super) const END_OF_TABLE: u8 = 127;

/// The 64-bit entry point (section 5.2.2).
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
pub(super) struct EntryPoint {
    pub(super) anchor: [u8; 5],
    pub(super) checksum: u8,
    pub(super) length: u8,
    pub(super) major_version: u8,
    pub(super) minor_version: u8,
    pub(super) docrev: u8,
    pub(super) entry_point_revision: u8,
    pub(super) reserved: u8,
    pub(super) table_maximum_size: u32,
    pub(super) table_address: u64,
}
const _: () = assert!(size_of::<EntryPoint>() == 24);

/// The start of every structure (section 6.1.2).
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
pub(super) struct Header {
    pub(super) kind: u8,
    /// The length of the header and the body without the strings.
    pub(super) length: u8,
    pub(super) handle: u16,
}
const _: () = assert!(size_of::<Header>() == 4);

/// Section 7.2.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
pub(super) struct SystemInformation {
    pub(super) manufacturer: u8,
    pub(super) product_name: u8,
    pub(super) version: u8,
    pub(super) serial_number: u8,
    pub(super) uuid: [u8; 16],
    pub(super) wake_up_type: u8,
    pub(super) sku_number: u8,
    pub(super) family: u8,
}
const _: () = assert!(size_of::<Header>() + size_of::<SystemInformation>() == 27);

/// Section 7.4.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
pub(super) struct SystemEnclosure {
    pub(super) manufacturer: u8,
    pub(super) enclosure_type: u8,
    pub(super) version: u8,
    pub(super) serial_number: u8,
    pub(super) asset_tag: u8,
    pub(super) boot_up_state: u8,
    pub(super) power_supply_state: u8,
    pub(super) thermal_state: u8,
    pub(super) security_status: u8,
    pub(super) oem_defined: u32,
    pub(super) height: u8,
    pub(super) power_cord_count: u8,
    pub(super) contained_element_count: u8,
    pub(super) contained_element_length: u8,
    pub(super) sku_number: u8,
}
const _: () = assert!(size_of::<Header>() + size_of::<SystemEnclosure>() == 22);

/// Section 7.5.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
pub(super) struct ProcessorInformation {
    pub(super) socket_designation: u8,
    pub(super) processor_type: u8,
    pub(super) family: u8,
    pub(super) manufacturer: u8,
    pub(super) processor_id: u64,
    pub(super) version: u8,
    pub(super) voltage: u8,
    pub(super) external_clock: u16,
    pub(super) max_speed: u16,
    pub(super) current_speed: u16,
    pub(super) status: u8,
    pub(super) upgrade: u8,
    pub(super) cache_handles: [u16; 3],
    pub(super) serial_number: u8,
    pub(super) asset_tag: u8,
    pub(super) part_number: u8,
    pub(super) core_count: u8,
    pub(super) cores_enabled: u8,
    pub(super) thread_count: u8,
    pub(super) characteristics: u16,
    pub(super) family_2: u16,
    pub(super) core_count_2: u16,
    pub(super) cores_enabled_2: u16,
    pub(super) thread_count_2: u16,
}
const _: () = assert!(size_of::<Header>() + size_of::<ProcessorInformation>() == 48);

/// Section 7.17.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
pub(super) struct PhysicalMemoryArray {
    pub(super) location: u8,
    pub(super) usage: u8,
    pub(super) error_correction: u8,
    pub(super) maximum_capacity_kib: u32,
    pub(super) error_information_handle: u16,
    pub(super) device_count: u16,
    pub(super) extended_maximum_capacity: u64,
}
const _: () = assert!(size_of::<Header>() + size_of::<PhysicalMemoryArray>() == 23);

/// Section 7.18.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
pub(super) struct MemoryDevice {
    pub(super) array_handle: u16,
    pub(super) error_information_handle: u16,
    pub(super) total_width: u16,
    pub(super) data_width: u16,
    pub(super) size_mib: u16,
    pub(super) form_factor: u8,
    pub(super) device_set: u8,
    pub(super) device_locator: u8,
    pub(super) bank_locator: u8,
    pub(super) memory_type: u8,
    pub(super) type_detail: u16,
    pub(super) speed: u16,
    pub(super) manufacturer: u8,
    pub(super) serial_number: u8,
    pub(super) asset_tag: u8,
    pub(super) part_number: u8,
    pub(super) attributes: u8,
    pub(super) extended_size_mib: u32,
    pub(super) configured_speed: u16,
    pub(super) minimum_voltage: u16,
    pub(super) maximum_voltage: u16,
    pub(super) configured_voltage: u16,
}
const _: () = assert!(size_of::<Header>() + size_of::<MemoryDevice>() == 40);

/// Section 7.20. The ending address is the last one that belongs to the range.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
pub(super) struct MemoryArrayMappedAddress {
    pub(super) starting_address_kib: u32,
    pub(super) ending_address_kib: u32,
    pub(super) array_handle: u16,
    pub(super) partition_width: u8,
    pub(super) extended_starting_address: u64,
    pub(super) extended_ending_address: u64,
}
const _: () = assert!(size_of::<Header>() + size_of::<MemoryArrayMappedAddress>() == 31);

/// Section 7.33.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
pub(super) struct SystemBootInformation {
    pub(super) reserved: [u8; 6],
    /// Zero stands for a boot without errors.
    pub(super) boot_status: u8,
}
const _: () = assert!(size_of::<Header>() + size_of::<SystemBootInformation>() == 11);
