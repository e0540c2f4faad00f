//! The multiple APIC description table (ACPI 6.5, section 5.2.12), which lists the CPUs and says
//! how interrupts reach them.

use zerocopy::{Immutable, IntoBytes};

use crate::acpi::common::MadtHeader;
use crate::acpi::table::Table;
use crate::numbers::narrow;
use crate::{Description, x86_64};

// The types of the structures that follow the header.
const LOCAL_APIC: u8 = 0;
const IO_APIC: u8 = 1;
const INTERRUPT_SOURCE_OVERRIDE: u8 = 2;
const LOCAL_APIC_NMI: u8 = 4;

/// The header's flag for a machine that also has a PC's two 8259 interrupt controllers.
const PCAT_COMPAT: u32 = 1;
const CPU_ENABLED: u32 = 1;
const ALL_PROCESSORS: u8 = 0xff;
const PIT_IRQ: u8 = 0;

// An interrupt's polarity and trigger mode.
const CONFORMS_TO_BUS: u16 = 0;
const ACTIVE_HIGH: u16 = 0b01;
const LEVEL_TRIGGERED: u16 = 0b11 << 2;

/// The processor local APIC structure (section 5.2.12.2).
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct LocalApic {
    kind: u8,
    length: u8,
    acpi_processor_uid: u8,
    apic_id: u8,
    flags: u32,
}
const _: () = assert!(size_of::<LocalApic>() == 8);

/// The I/O APIC structure (section 5.2.12.3).
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct IoApic {
    kind: u8,
    length: u8,
    io_apic_id: u8,
    reserved: u8,
    address: u32,
    global_system_interrupt_base: u32,
}
const _: () = assert!(size_of::<IoApic>() == 12);

/// The interrupt source override structure (section 5.2.12.5).
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct InterruptSourceOverride {
    kind: u8,
    length: u8,
    /// Zero stands for ISA.
    bus: u8,
    source: u8,
    global_system_interrupt: u32,
    flags: u16,
}
const _: () = assert!(size_of::<InterruptSourceOverride>() == 10);

/// The local APIC NMI structure (section 5.2.12.7).
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct LocalApicNmi {
    kind: u8,
    length: u8,
    acpi_processor_uid: u8,
    flags: u16,
    local_apic_lint: u8,
}
const _: () = assert!(size_of::<LocalApicNmi>() == 6);

pub(super) fn madt(machine: &Description) -> Table {
    let header = MadtHeader {
        local_interrupt_controller_address: narrow(x86_64::LOCAL_APIC),
        flags: PCAT_COMPAT,
    };
    let mut table = Table::with_body(b"APIC", 3, &header);

    for (uid, id) in (0..).zip(&machine.processors.ids) {
        let [apic_id, ..] = id.to_le_bytes();
        table.append(&LocalApic {
            kind: LOCAL_APIC,
            length: narrow(size_of::<LocalApic>()),
            acpi_processor_uid: uid,
            apic_id,
            flags: CPU_ENABLED,
        });
    }
    table.append(&IoApic {
        kind: IO_APIC,
        length: narrow(size_of::<IoApic>()),
        address: narrow(x86_64::IO_APIC),
        ..IoApic::default()
    });

    table.append(&isa_override(PIT_IRQ, x86_64::TIMER_LINE, CONFORMS_TO_BUS));
    let sci = x86_64::POWER_LINE;
    table.append(&isa_override(
        narrow(sci),
        sci,
        ACTIVE_HIGH | LEVEL_TRIGGERED,
    ));

    table.append(&LocalApicNmi {
        kind: LOCAL_APIC_NMI,
        length: narrow(size_of::<LocalApicNmi>()),
        acpi_processor_uid: ALL_PROCESSORS,
        flags: CONFORMS_TO_BUS,
        local_apic_lint: 1,
    });
    table
}

/// Describes an ISA interrupt whose line or mode is not the one that its number implies.
fn isa_override(irq: u8, line: u32, flags: u16) -> InterruptSourceOverride {
    InterruptSourceOverride {
        kind: INTERRUPT_SOURCE_OVERRIDE,
        length: narrow(size_of::<InterruptSourceOverride>()),
        bus: 0,
        source: irq,
        global_system_interrupt: line,
        flags,
    }
}
