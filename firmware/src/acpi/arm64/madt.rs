//! The multiple APIC description table (ACPI 6.3, section 5.2.12), which on ARM64 describes the
//! parts of the GIC and lists the CPUs.

use zerocopy::{Immutable, IntoBytes};

use crate::acpi::common::MadtHeader;
use crate::acpi::table::Table;
use crate::numbers::{narrow, range_size};
use crate::{Description, arm64};

// The types of the structures that follow the header.
const GICC: u8 = 0x0b;
const GICD: u8 = 0x0c;
const GICR: u8 = 0x0e;
const GIC_ITS: u8 = 0x0f;

const CPU_ENABLED: u32 = 1;

/// The GIC CPU interface structure (section 5.2.12.14).
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct Gicc {
    kind: u8,
    length: u8,
    reserved_1: u16,
    cpu_interface_number: u32,
    acpi_processor_uid: u32,
    flags: u32,
    parking_protocol_version: u32,
    performance_interrupt_gsiv: u32,
    parked_address: u64,
    physical_base_address: u64,
    gicv: u64,
    gich: u64,
    vgic_maintenance_interrupt: u32,
    gicr_base_address: u64,
    mpidr: u64,
    power_efficiency_class: u8,
    reserved_2: u8,
    spe_overflow_interrupt: u16,
}
const _: () = assert!(size_of::<Gicc>() == 80);

/// The GIC distributor structure (section 5.2.12.15).
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct Gicd {
    kind: u8,
    length: u8,
    reserved_1: u16,
    gic_id: u32,
    physical_base_address: u64,
    system_vector_base: u32,
    gic_version: u8,
    reserved_2: [u8; 3],
}
const _: () = assert!(size_of::<Gicd>() == 24);

/// The GIC redistributor structure (section 5.2.12.17).
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct Gicr {
    kind: u8,
    length: u8,
    reserved: u16,
    discovery_range_base_address: u64,
    discovery_range_length: u32,
}
const _: () = assert!(size_of::<Gicr>() == 16);

/// The GIC interrupt translation service structure (section 5.2.12.18).
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct GicIts {
    kind: u8,
    length: u8,
    reserved_1: u16,
    its_id: u32,
    physical_base_address: u64,
    reserved_2: u32,
}
const _: () = assert!(size_of::<GicIts>() == 20);

pub(super) fn madt(machine: &Description) -> Table {
    let mut table = Table::with_body(b"APIC", 4, &MadtHeader::default());
    table.append(&Gicd {
        kind: GICD,
        length: narrow(size_of::<Gicd>()),
        physical_base_address: arm64::GIC_DISTRIBUTOR.start,
        gic_version: 3,
        ..Gicd::default()
    });

    let pmu_line = if machine.processors.has_pmu {
        arm64::PMU_LINE
    } else {
        0
    };
    for (uid, &mpidr) in (0..).zip(&machine.processors.ids) {
        table.append(&Gicc {
            kind: GICC,
            length: narrow(size_of::<Gicc>()),
            cpu_interface_number: uid,
            acpi_processor_uid: uid,
            flags: CPU_ENABLED,
            performance_interrupt_gsiv: pmu_line,
            mpidr,
            ..Gicc::default()
        });
    }

    table.append(&Gicr {
        kind: GICR,
        length: narrow(size_of::<Gicr>()),
        reserved: 0,
        discovery_range_base_address: arm64::GIC_REDISTRIBUTORS.start,
        discovery_range_length: narrow(range_size(&arm64::GIC_REDISTRIBUTORS)),
    });
    if machine.has_its {
        table.append(&GicIts {
            kind: GIC_ITS,
            length: narrow(size_of::<GicIts>()),
            physical_base_address: arm64::GIC_ITS.start,
            ..GicIts::default()
        });
    }
    table
}
