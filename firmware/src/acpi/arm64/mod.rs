//! The ARM64 machine's fixed tables. Revisions and values are QEMU's, which Windows is known to
//! accept.

mod dsdt;

use super::tables::{self, mcfg, tpm2};
use super::{Builder, HEADER_SIZE, Table};
use crate::{Description, arm64, dword, size};

/// Adds what only the FADT points to, and returns the tables to list.
pub(super) fn describe(machine: &Description, builder: &mut Builder) -> Vec<Table> {
    let (dsdt, layout) = (
        builder.add(tables::dsdt(dsdt::describe(machine))),
        &machine.layout,
    );
    let mut tables = vec![
        fadt(dsdt),
        madt(machine),
        pptt(machine),
        gtdt(),
        mcfg(layout),
        spcr(),
        dbg2(),
        iort(machine.has_its),
    ];
    tables.extend(machine.has_tpm.then(|| tpm2(&arm64::TPM)));
    tables
}

/// ACPI 6.3, section 5.2.9. With reduced hardware, nearly all of it is zero.
fn fadt(dsdt: u64) -> Table {
    const HARDWARE_REDUCED: u32 = 1 << 20;
    const PSCI_BY_HVC: u16 = 0b11;
    let fields = [
        (112, fields![HARDWARE_REDUCED]),
        (129, fields![PSCI_BY_HVC]),
        // The minor revision.
        (131, fields![3_u8]),
        // The hypervisor's vendor.
        (268, fields![*b"DESPINA\0"]),
    ];
    tables::fadt(6, 276, dsdt, &fields)
}

/// A structure that starts with its type, its length and two reserved bytes.
fn structure(kind: u8, body: Vec<u8>) -> Vec<u8> {
    fields![kind, (4 + body.len()).to_le_bytes()[0], 0_u16, body[..]]
}

/// ACPI 6.3, section 5.2.12.
fn madt(
    Description {
        processors,
        has_its,
        ..
    }: &Description,
) -> Table {
    const CPU_INTERFACE: u8 = 0x0b;
    const DISTRIBUTOR: u8 = 0x0c;
    const REDISTRIBUTORS: u8 = 0x0e;
    const ITS: u8 = 0x0f;
    let (id, first_line, gic_version) = (0_u32, 0_u32, 3_u32);
    // A PC's interrupt controller and flags come first.
    let mut body = vec![0; 8];
    body.extend(structure(
        DISTRIBUTOR,
        fields![id, arm64::GIC_DISTRIBUTOR.start, first_line, gic_version],
    ));
    for (uid, mpidr) in (0_u32..).zip(&processors.ids) {
        let (enabled, no_parking, no_addresses) = (1_u32, 0_u32, [0_u8; 44]);
        let pmu_line = if processors.has_pmu {
            arm64::PMU_LINE
        } else {
            0
        };
        body.extend(structure(
            CPU_INTERFACE,
            fields![
                uid,
                uid,
                enabled,
                no_parking,
                pmu_line,
                no_addresses,
                *mpidr,
                0_u32
            ],
        ));
    }
    let redistributors = &arm64::GIC_REDISTRIBUTORS;
    body.extend(structure(
        REDISTRIBUTORS,
        fields![redistributors.start, dword(size(redistributors))],
    ));
    if *has_its {
        body.extend(structure(ITS, fields![id, arm64::GIC_ITS.start, 0_u32]));
    }
    Table::new(b"APIC", 4, body)
}

/// ACPI 6.3, section 5.2.29. There is one socket, as Windows's client editions use at most two.
fn pptt(machine: &Description) -> Table {
    const PACKAGE: u32 = 1;
    const LEAF_WITH_ID: u32 = 0b1010;
    let node = |flags: u32, parent: usize, id: usize| {
        structure(0, fields![flags, dword(parent), dword(id), 0_u32])
    };
    let cores =
        (0..machine.processors.ids.len()).flat_map(|uid| node(LEAF_WITH_ID, HEADER_SIZE, uid));
    Table::new(
        b"PPTT",
        2,
        node(PACKAGE, 0, 0).into_iter().chain(cores).collect(),
    )
}

/// ACPI 6.3, section 5.2.24.
fn gtdt() -> Table {
    const NO_BLOCK: u64 = u64::MAX;
    const LEVEL_HIGH: u32 = 0;
    const ALWAYS_ON: u32 = 1 << 2;
    let [secure, physical, virtual_, hypervisor] = arm64::TIMER_LINES;
    let timers = [
        [secure, LEVEL_HIGH],
        [physical, ALWAYS_ON],
        [virtual_, LEVEL_HIGH],
        [hypervisor, LEVEL_HIGH],
    ];
    let no_other_timers = [0_u32; 4];
    Table::new(
        b"GTDT",
        3,
        fields![NO_BLOCK, 0_u32, timers, NO_BLOCK, no_other_timers],
    )
}

/// Microsoft's number for this kind of serial port.
const PL011: u8 = 3;

/// A generic address structure: in memory, 32 bits wide, and accessed so.
fn serial_address() -> Vec<u8> {
    fields![[0_u8, 32, 0, 3], arm64::SERIAL.start]
}

/// Microsoft's serial port console redirection table.
fn spcr() -> Table {
    const GIC: u8 = 1 << 3;
    // 9600 baud, no parity, one stop bit, RTS and CTS, VT100, and English.
    const SETTINGS: [u8; 6] = [3, 0, 1, 2, 0, 0];
    let (no_pc_line, not_on_pci) = (0_u8, fields![u32::MAX, [0_u8; 12]]);
    let port = fields![
        [PL011, 0, 0, 0],
        serial_address()[..],
        GIC,
        no_pc_line,
        arm64::SERIAL_LINE
    ];
    Table::new(b"SPCR", 2, fields![port[..], SETTINGS, not_on_pci[..]])
}

/// Microsoft's debug port table.
fn dbg2() -> Table {
    const SERIAL: u16 = 0x8000;
    let (name, no_oem_data) = (*b"COM0\0", [0_u16; 2]);
    let [
        address_offset,
        size_offset,
        name_offset,
        name_length,
        length,
    ]: [u16; 5] = [22, 34, 38, 5, 43];
    let (device_offset, device_count, revision, register_count) = (44_u32, 1_u32, 0_u8, 1_u8);
    let body = [
        fields![device_offset, device_count],
        fields![
            revision,
            length,
            register_count,
            name_length,
            name_offset,
            no_oem_data
        ],
        fields![SERIAL, u16::from(PL011), 0_u16, address_offset, size_offset],
        fields![serial_address()[..], dword(size(&arm64::SERIAL)), name],
    ];
    Table::new(b"DBG2", 0, body.concat())
}

/// Arm's IO remapping table (DEN 0049E.b): a PCI function's requester id is its id at the ITS.
fn iort(has_its: bool) -> Table {
    const FIRST_NODE: u32 = 48;
    const ITS_GROUP: u8 = 0;
    const ROOT_COMPLEX: u8 = 2;
    const NODE_HEADER_SIZE: usize = 16;
    let node = |kind: u8, revision: u8, id: u32, body: Vec<u8>, mappings: &[[u32; 5]]| {
        let body_end = NODE_HEADER_SIZE + body.len();
        let length = u16::try_from(body_end + size_of_val(mappings)).unwrap_or(0);
        let mappings_offset = if mappings.is_empty() {
            0
        } else {
            dword(body_end)
        };
        fields![
            kind,
            length,
            revision,
            id,
            dword(mappings.len()),
            mappings_offset,
            body[..],
            *mappings
        ]
    };
    let (its_count, its_id) = (1_u32, 0_u32);
    let its = has_its.then(|| node(ITS_GROUP, 1, 0, fields![its_count, its_id], &[]));
    let all_ids_to_the_its = has_its.then_some([0, 0xffff, 0, FIRST_NODE, 0]);
    let (coherent, cached_and_shared, no_ats, segment, address_bits) =
        (1_u32, [0_u8, 0, 0, 3], 0_u32, 0_u32, 64_u32);
    let properties = fields![coherent, cached_and_shared, no_ats, segment, address_bits];
    let root = node(
        ROOT_COMPLEX,
        3,
        has_its.into(),
        properties,
        all_ids_to_the_its.as_slice(),
    );
    let node_count = 1 + u32::from(has_its);
    Table::new(
        b"IORT",
        3,
        fields![
            node_count,
            FIRST_NODE,
            0_u32,
            its.unwrap_or_default()[..],
            root[..]
        ],
    )
}
