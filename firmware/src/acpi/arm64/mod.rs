//! The ARM64 machine's tables. Revisions and values are QEMU's, which Windows is known to accept.

mod dsdt;
mod gtdt;
mod iort;
mod madt;
mod pptt;
mod serial;

use acpi_tables::fadt::{FADTBuilder, Flags};

use super::common;
use super::table::{Table, TablesFile};
use crate::{Description, arm64};

/// Adds what only the FADT points to, and returns the tables that the XSDT is to list.
pub(super) fn tables(machine: &Description, file: &mut TablesFile<'_>) -> Vec<Table> {
    let dsdt_offset = file.add(common::dsdt(&dsdt::definitions(machine)));

    let mut tables = vec![
        fadt(dsdt_offset),
        madt::madt(machine),
        pptt::pptt(machine),
        gtdt::gtdt(),
        common::mcfg(&machine.layout),
        serial::spcr(),
        serial::dbg2(),
        iort::iort(machine),
    ];
    if machine.has_tpm {
        tables.push(common::tpm2(&arm64::TPM));
    }
    tables
}

/// Makes the FADT of ACPI 6.3. With reduced hardware, nearly all of it is zero.
fn fadt(dsdt_offset: u64) -> Table {
    const PSCI_COMPLIANT: u16 = 1 << 0;
    const PSCI_USE_HVC: u16 = 1 << 1;

    let mut fadt = FADTBuilder::default()
        .flag(Flags::HwReducedAcpi)
        .dsdt_64(dsdt_offset);
    fadt.arm_boot_arch = (PSCI_COMPLIANT | PSCI_USE_HVC).into();
    fadt.fadt_minor_version = 3;
    fadt.hypervisor_vendor_identity = (*b"DESPINA\0").into();
    common::fadt(6, size_of::<FADTBuilder>(), &fadt)
}
