//! The x86-64 machine's tables. Revisions and values are QEMU's, which Windows is known to accept.

mod dsdt;
mod fadt;
mod madt;

use acpi_tables::facs::FACS;
use zerocopy::IntoBytes;

use super::common;
use super::table::{Table, TablesFile};
use crate::{Description, x86_64};

/// Adds what only the FADT points to, and returns the tables that the XSDT is to list.
pub(super) fn tables(machine: &Description, file: &mut TablesFile<'_>) -> Vec<Table> {
    // The FACS comes first, so that it gets the file's alignment.
    let facs_offset = file.add_bytes(facs().as_bytes());
    let dsdt_offset = file.add(common::dsdt(&dsdt::definitions(machine)));

    let mut tables = vec![
        fadt::fadt(machine, facs_offset, dsdt_offset),
        madt::madt(machine),
        common::mcfg(&machine.layout),
        waet(),
    ];
    if machine.has_tpm {
        tables.push(common::tpm2(&x86_64::TPM));
    }
    tables
}

/// Makes the firmware ACPI control structure (ACPI 6.5, section 5.2.10), in its first version.
fn facs() -> FACS {
    let mut facs = FACS::new();
    facs.version = 0;
    facs
}

/// Makes Microsoft's table of emulated devices, which spares Windows reading the timer several
/// times to be sure of its value.
fn waet() -> Table {
    const ACPI_PM_TIMER_GOOD: u32 = 1 << 1;
    Table::with_body(b"WAET", 1, &ACPI_PM_TIMER_GOOD)
}
