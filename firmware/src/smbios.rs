//! SMBIOS 3.0 (DMTF DSP0134, chapter 7). Firmware adds the structure that describes itself.

use std::ops::Range;

use crate::{Description, dword, size};

const VENDOR: &str = "Despina";
const NO_STRING: u8 = 0;
const OTHER: u8 = 1;
const NO_HANDLE: u16 = 0xffff;
const NO_ERROR_INFORMATION: u16 = 0xfffe;
const MEMORY_ARRAY: u8 = 16;

/// Of the first structure of a type.
fn handle(kind: u8) -> u16 {
    u16::from(kind) << 8
}

fn structure(kind: u8, body: &[Vec<u8>], strings: &[&str]) -> Vec<u8> {
    nth_structure(0, kind, body, strings)
}

/// The body refers to the strings by their position, from one.
fn nth_structure(index: u16, kind: u8, body: &[Vec<u8>], strings: &[&str]) -> Vec<u8> {
    let body = body.concat();
    fields![
        kind,
        (4 + body.len()).to_le_bytes()[0],
        handle(kind) + index,
        body[..],
        *strings.join("\0"),
        [0_u8; 2]
    ]
}

pub(crate) fn files(machine: &Description) -> [(&'static str, Vec<u8>); 2] {
    let no_errors = structure(32, &[vec![0; 7]], &[]);
    let end = structure(127, &[], &[]);
    let tables = [
        system(machine),
        enclosure(),
        processor(machine),
        memory(machine),
        no_errors,
        end,
    ]
    .concat();
    // Firmware sets the checksum and the address.
    let (checksum, length, version, entry_revision, address) =
        (0_u8, 24_u8, [3_u8, 0, 0], 1_u16, 0_u64);
    let anchor = fields![
        *b"_SM3_",
        checksum,
        length,
        version,
        entry_revision,
        dword(tables.len()),
        address
    ];
    [
        ("etc/smbios/smbios-anchor", anchor),
        ("etc/smbios/smbios-tables", tables),
    ]
}

fn system(machine: &Description) -> Vec<u8> {
    const WOKEN_BY_POWER_SWITCH: u8 = 6;
    let body = fields![
        [1, 2, 3, NO_STRING],
        machine.uuid.to_bytes_le(),
        WOKEN_BY_POWER_SWITCH,
        [NO_STRING; 2]
    ];
    structure(1, &[body], &[VENDOR, "Virtual Machine", "1"])
}

fn enclosure() -> Vec<u8> {
    const SAFE: u8 = 3;
    const UNKNOWN_SECURITY: u8 = 2;
    structure(
        3,
        &[fields![
            1_u8,
            OTHER,
            [NO_STRING; 3],
            [SAFE; 3],
            UNKNOWN_SECURITY,
            [0_u8; 9]
        ]],
        &[VENDOR],
    )
}

fn processor(machine: &Description) -> Vec<u8> {
    const CENTRAL_PROCESSOR: u8 = 3;
    const POPULATED_AND_ENABLED: u8 = 0x41;
    const CAN_RUN_64_BITS: u16 = 1 << 2;
    // Windows Setup wants 1000 MHz. The host's speed would change from run to run.
    const MEGAHERTZ: u16 = 2000;
    let cores = u8::try_from(machine.processors.ids.len()).unwrap_or(u8::MAX);
    let (model, no_voltage, no_bus_clock) = (machine.processors.model, 0_u8, 0_u16);
    let body = [
        fields![
            1_u8,
            CENTRAL_PROCESSOR,
            OTHER,
            2_u8,
            model,
            3_u8,
            no_voltage,
            no_bus_clock,
            [MEGAHERTZ; 2]
        ],
        fields![POPULATED_AND_ENABLED, OTHER, [NO_HANDLE; 3], [NO_STRING; 3]],
        // Cores, enabled cores and threads, as bytes and again as words.
        fields![
            [cores; 3],
            CAN_RUN_64_BITS,
            u16::from(OTHER),
            [u16::from(cores); 3]
        ],
    ];
    structure(4, &body, &["CPU 0", VENDOR, "Virtual CPU"])
}

/// An array of one module, and where it is mapped. Each size has a wide field for when it outgrows
/// the first.
fn memory(machine: &Description) -> Vec<u8> {
    const SYSTEM_MEMORY: u8 = 3;
    const MULTI_BIT_ECC: u8 = 6;
    const DIMM: u8 = 9;
    const RAM: u8 = 7;
    const OTHER_DETAIL: u16 = 1 << 1;
    let bytes: u64 = machine.layout.ram_ranges().map(size).sum();

    let (kib, wide_bytes) = if bytes < 1 << 41 {
        (dword(bytes >> 10), 0)
    } else {
        (1 << 31, bytes)
    };
    let array = fields![
        OTHER,
        SYSTEM_MEMORY,
        MULTI_BIT_ECC,
        kib,
        NO_ERROR_INFORMATION,
        1_u16,
        wide_bytes
    ];

    let narrow = u16::try_from(bytes >> 20).ok().filter(|&mib| mib < 0x7fff);
    let (mib, wide_mib) = narrow.map_or((0x7fff, dword(bytes >> 20)), |mib| (mib, 0));
    let (unknown_widths, no_set, unknown_speed, no_rank) = ([u16::MAX; 2], 0_u8, 0_u16, 0_u8);
    let module = [
        fields![
            handle(MEMORY_ARRAY),
            NO_ERROR_INFORMATION,
            unknown_widths,
            mib,
            DIMM,
            no_set,
            1_u8,
            NO_STRING
        ],
        fields![
            RAM,
            OTHER_DETAIL,
            unknown_speed,
            2_u8,
            [NO_STRING; 3],
            no_rank,
            wide_mib,
            unknown_speed,
            [0_u16; 3]
        ],
    ];

    let module = structure(17, &module, &["DIMM 0", VENDOR]);
    let mappings = (0..)
        .zip(machine.layout.ram_ranges())
        .flat_map(|(index, ram)| mapping(index, ram));
    [
        structure(MEMORY_ARRAY, &[array], &[]),
        module,
        mappings.collect(),
    ]
    .concat()
}

fn mapping(index: u16, ram: &Range<u64>) -> Vec<u8> {
    let ends = [ram.start, ram.end - 1];
    let (kib, wide) = if ram.end < 1 << 42 {
        (ends.map(|end| dword(end >> 10)), [0; 2])
    } else {
        ([u32::MAX; 2], ends)
    };
    nth_structure(
        index,
        19,
        &[fields![kib, handle(MEMORY_ARRAY), 1_u8, wide]],
        &[],
    )
}
