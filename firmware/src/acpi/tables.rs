//! The tables that both kinds of machine have.

use std::ops::Range;

use super::aml::Code;
use super::{HEADER_SIZE, TABLES, TPM_LOG, TPM_LOG_SIZE, Table};
use crate::{Layout, dword};

pub(super) fn dsdt(definitions: Code) -> Table {
    Table::new(b"DSDT", 2, definitions.0)
}

/// The DSDT is at that offset in the file of tables. Each field has its offset in this table, and
/// the rest is zeros.
pub(super) fn fadt(revision: u8, size: usize, dsdt: u64, fields: &[(usize, Vec<u8>)]) -> Table {
    const X_DSDT: usize = 140;
    let mut table = vec![0; size];
    for (offset, value) in fields.iter().chain(&[(X_DSDT, fields![dsdt])]) {
        table[*offset..][..value.len()].copy_from_slice(value);
    }
    Table::new(b"FACP", revision, table.split_off(HEADER_SIZE)).pointing(X_DSDT, TABLES)
}

/// PCI Firmware 3.0, section 4.1.2.
pub(super) fn mcfg(layout: &Layout) -> Table {
    let (segment, buses) = (0_u16, [0, layout.last_pci_bus()]);
    Table::new(
        b"MCFG",
        1,
        fields![0_u64, layout.pci_config.start, segment, buses, 0_u32],
    )
}

/// TCG's ACPI specification 1.2, section 7.3.
pub(super) fn tpm2(registers: &Range<u64>) -> Table {
    const COMMAND_RESPONSE_BUFFER: u32 = 7;
    const LOG_ADDRESS: usize = 68;
    let (client_platform, control_area, no_parameters) =
        (0_u32, registers.start + 0x40, [0_u8; 12]);
    let body = fields![
        client_platform,
        control_area,
        COMMAND_RESPONSE_BUFFER,
        no_parameters,
        dword(TPM_LOG_SIZE),
        0_u64
    ];
    Table::new(b"TPM2", 4, body).pointing(LOG_ADDRESS, TPM_LOG)
}
