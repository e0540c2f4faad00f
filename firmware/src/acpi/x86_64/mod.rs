//! The x86-64 machine's fixed tables. Revisions and values are QEMU's, which Windows is known to
//! accept.

mod dsdt;

use std::ops::Range;

use super::tables::{self, mcfg, tpm2};
use super::{Builder, TABLES, Table};
use crate::x86_64::{
    self, POWER_CONTROL_PORTS, POWER_EVENT_PORTS, POWER_LINE, RESET_PORT, TIMER_PORTS,
};
use crate::{Description, dword};

/// Adds what only the FADT points to, and returns the tables to list.
pub(super) fn describe(machine: &Description, builder: &mut Builder) -> Vec<Table> {
    // ACPI 6.5, section 5.2.10. It has no checksum, and comes first to get the file's alignment.
    let facs = builder.add_bytes(&fields![*b"FACS", 64_u32, [0_u8; 56]]);
    let dsdt = builder.add(tables::dsdt(dsdt::describe(machine)));
    let mut tables = vec![
        fadt(machine, facs, dsdt),
        madt(machine),
        mcfg(&machine.layout),
        waet(),
    ];
    tables.extend(machine.has_tpm.then(|| tpm2(&x86_64::TPM)));
    tables
}

fn length(ports: &Range<u16>) -> u8 {
    ports.len().to_le_bytes()[0]
}

/// A generic address structure.
fn port_address(ports: Range<u16>) -> Vec<u8> {
    const SYSTEM_IO: u8 = 1;
    fields![
        [SYSTEM_IO, 8 * length(&ports), 0, 0],
        u64::from(ports.start)
    ]
}

/// ACPI 2.0, section 5.2.8. Windows ignores a power button of reduced hardware here, so this is the
/// full kind. With no command port, ACPI is always on.
fn fadt(machine: &Description, facs: u64, dsdt: u64) -> Table {
    // WBINVD and C1 work; there is no fixed sleep button; the clock could wake from S4; the reset
    // register works; and timekeeping should use the platform's timer.
    const FEATURES: u32 = 1 | 1 << 2 | 1 << 5 | 1 << 7 | 1 << 10 | 1 << 15;
    // A flat logical APIC destination has a bit for each of eight CPUs.
    const APIC_CLUSTERS: u32 = 1 << 18;
    const NO_C2_OR_C3: [u16; 2] = [0xfff; 2];
    const FULL_RESET: u8 = 0x0f;
    const X_FIRMWARE_CTRL: usize = 132;
    let flags = if machine.processors.ids.len() > 8 {
        FEATURES | APIC_CLUSTERS
    } else {
        FEATURES
    };
    let mut fields = vec![
        // Of the system control interrupt, whose field has 16 bits.
        (46, fields![POWER_LINE.to_le_bytes()[0]]),
        (96, fields![NO_C2_OR_C3]),
        (108, fields![x86_64::CENTURY_REGISTER]),
        (
            112,
            fields![
                flags,
                port_address(RESET_PORT..RESET_PORT + 1)[..],
                FULL_RESET
            ],
        ),
        (X_FIRMWARE_CTRL, fields![facs]),
    ];
    // Each block has a port, a length, and a generic address.
    let blocks = [
        (POWER_EVENT_PORTS, [56, 88, 148]),
        (POWER_CONTROL_PORTS, [64, 89, 172]),
        (TIMER_PORTS, [76, 91, 208]),
    ];
    for (ports, offsets) in blocks {
        fields.extend(offsets.into_iter().zip([
            fields![ports.start],
            vec![length(&ports)],
            port_address(ports),
        ]));
    }
    tables::fadt(3, 244, dsdt, &fields).pointing(X_FIRMWARE_CTRL, TABLES)
}

/// ACPI 6.5, section 5.2.12.
fn madt(machine: &Description) -> Table {
    const HAS_PICS: u32 = 1;
    const ENABLED: u32 = 1;
    const AS_ON_ISA: u16 = 0;
    const LEVEL_HIGH: u16 = 0x0d;
    let structure =
        |kind: u8, body: Vec<u8>| fields![kind, (2 + body.len()).to_le_bytes()[0], body[..]];
    let local_apic =
        |(uid, id): (u8, &u64)| structure(0, fields![uid, id.to_le_bytes()[0], ENABLED]);
    let isa_override =
        |source: u8, line: u32, mode: u16| structure(2, fields![0_u8, source, line, mode]);
    let (io_apic_id, first_line, every_cpu, lint_1) = (0_u16, 0_u32, 0xff_u8, 1_u8);
    let body = [
        fields![dword(x86_64::LOCAL_APIC), HAS_PICS],
        (0..)
            .zip(&machine.processors.ids)
            .flat_map(local_apic)
            .collect(),
        structure(1, fields![io_apic_id, dword(x86_64::IO_APIC), first_line]),
        isa_override(0, x86_64::TIMER_LINE, AS_ON_ISA),
        isa_override(POWER_LINE.to_le_bytes()[0], POWER_LINE, LEVEL_HIGH),
        // Where non-maskable interrupts arrive.
        structure(4, fields![every_cpu, AS_ON_ISA, lint_1]),
    ];
    Table::new(b"APIC", 3, body.concat())
}

/// Microsoft's table of emulated devices. It spares Windows reading the timer several times to be
/// sure of it.
fn waet() -> Table {
    const TIMER_IS_GOOD: u32 = 1 << 1;
    Table::new(b"WAET", 1, fields![TIMER_IS_GOOD])
}
