//! The tables that both kinds of machine have.

use std::mem::offset_of;
use std::ops::Range;

use acpi_tables::fadt::FADTBuilder;
use zerocopy::{Immutable, IntoBytes};

use super::aml::Code;
use super::table::{HEADER_SIZE, TABLES_FILE, Table};
use crate::Layout;
use crate::numbers::narrow;

/// The empty file in which firmware logs what it has measured into the TPM.
pub(super) const TPM_LOG_FILE: &str = "etc/tpm/log";
pub(super) const TPM_LOG_SIZE: usize = 0x1_0000;

/// Makes the differentiated system description table, which holds the machine's AML.
pub(super) fn dsdt(definitions: &Code) -> Table {
    Table::with_body(b"DSDT", 2, definitions.0.as_slice())
}

/// Makes the fixed ACPI description table (ACPI 6.5, section 5.2.9). Each revision adds fields at
/// the end, so an earlier one is the first `length` bytes of the latest.
pub(super) fn fadt(revision: u8, length: usize, fields: &FADTBuilder) -> Table {
    let body = &fields.as_bytes()[HEADER_SIZE..length];
    let mut table = Table::with_body(b"FACP", revision, body);
    table.mark_pointer(offset_of!(FADTBuilder, x_dsdt), TABLES_FILE);
    table
}

/// The fields that come before the MADT's structures (ACPI 6.5, section 5.2.12). Only a PC uses
/// them.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
pub(super) struct MadtHeader {
    pub(super) local_interrupt_controller_address: u32,
    pub(super) flags: u32,
}

/// The body of an MCFG with one segment group (PCI Firmware 3.0, section 4.1.2).
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct Mcfg {
    reserved_1: u64,
    base_address: u64,
    segment_group: u16,
    start_bus: u8,
    end_bus: u8,
    reserved_2: u32,
}
const _: () = assert!(HEADER_SIZE + size_of::<Mcfg>() == 60);

/// Makes the table that says where PCI's configuration space is.
pub(super) fn mcfg(layout: &Layout) -> Table {
    let body = Mcfg {
        base_address: layout.pci_config.start,
        end_bus: layout.last_pci_bus(),
        ..Mcfg::default()
    };
    Table::with_body(b"MCFG", 1, &body)
}

/// The body of the TPM2 table (TCG ACPI Specification 1.2, section 7.3).
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct Tpm2 {
    /// Zero stands for a client, as opposed to a server.
    platform_class: u16,
    reserved: u16,
    control_area_address: u64,
    start_method: u32,
    start_method_parameters: [u8; 12],
    log_area_minimum_length: u32,
    log_area_start_address: u64,
}
const _: () = assert!(HEADER_SIZE + size_of::<Tpm2>() == 76);

/// Makes the table that says how to reach the TPM, and where its log is.
pub(super) fn tpm2(registers: &Range<u64>) -> Table {
    const CONTROL_AREA_OFFSET: u64 = 0x40;
    const COMMAND_RESPONSE_BUFFER: u32 = 7;

    let body = Tpm2 {
        control_area_address: registers.start + CONTROL_AREA_OFFSET,
        start_method: COMMAND_RESPONSE_BUFFER,
        log_area_minimum_length: narrow(TPM_LOG_SIZE),
        ..Tpm2::default()
    };
    let mut table = Table::with_body(b"TPM2", 4, &body);
    let log_address = HEADER_SIZE + offset_of!(Tpm2, log_area_start_address);
    table.mark_pointer(log_address, TPM_LOG_FILE);
    table
}
