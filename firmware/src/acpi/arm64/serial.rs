//! Microsoft's two tables that name the serial port: the SPCR as a console, and DBG2 as the port
//! for a kernel debugger.

use std::mem::offset_of;

use acpi_tables::gas::{AccessSize, AddressSpace, GAS};
use zerocopy::{Immutable, IntoBytes};

use crate::acpi::table::{HEADER_SIZE, Table};
use crate::arm64;
use crate::numbers::{narrow, range_size};

/// The number of this kind of serial port, in both tables.
const ARM_PL011: u8 = 3;

/// The port's name in the DSDT.
const DEVICE_NAME: [u8; 5] = *b"COM0\0";

fn serial_address() -> GAS {
    GAS {
        address_space_id: AddressSpace::SystemMemory,
        register_bit_width: 32,
        register_bit_offset: 0,
        access_size: AccessSize::DwordAccess,
        address: arm64::SERIAL.start.into(),
    }
}

/// The body of the serial port console redirection table, revision 2.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct Spcr {
    interface_type: u8,
    reserved_1: [u8; 3],
    base_address: GAS,
    interrupt_type: u8,
    irq: u8,
    global_system_interrupt: u32,
    baud_rate: u8,
    parity: u8,
    stop_bits: u8,
    flow_control: u8,
    /// Zero stands for a VT100.
    terminal_type: u8,
    language: u8,
    pci_device_id: u16,
    pci_vendor_id: u16,
    pci_bus: u8,
    pci_device: u8,
    pci_function: u8,
    pci_flags: u32,
    pci_segment: u8,
    reserved_2: u32,
}
const _: () = assert!(HEADER_SIZE + size_of::<Spcr>() == 80);

pub(super) fn spcr() -> Table {
    const GIC_INTERRUPT: u8 = 1 << 3;
    const BAUD_9600: u8 = 3;
    const RTS_CTS: u8 = 1 << 1;
    const NOT_A_PCI_DEVICE: u16 = 0xffff;

    let body = Spcr {
        interface_type: ARM_PL011,
        base_address: serial_address(),
        interrupt_type: GIC_INTERRUPT,
        global_system_interrupt: arm64::SERIAL_LINE,
        baud_rate: BAUD_9600,
        stop_bits: 1,
        flow_control: RTS_CTS,
        pci_device_id: NOT_A_PCI_DEVICE,
        pci_vendor_id: NOT_A_PCI_DEVICE,
        ..Spcr::default()
    };
    Table::with_body(b"SPCR", 2, &body)
}

/// The fields that come before the debug port table's devices.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct Dbg2Header {
    device_offset: u32,
    device_count: u32,
}
const _: () = assert!(HEADER_SIZE + size_of::<Dbg2Header>() == 44);

/// The debug device information structure, followed by the three things that its offsets point to.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct DebugDevice {
    revision: u8,
    length: u16,
    register_count: u8,
    namespace_string_length: u16,
    namespace_string_offset: u16,
    oem_data_length: u16,
    oem_data_offset: u16,
    port_type: u16,
    port_subtype: u16,
    reserved: u16,
    base_address_offset: u16,
    address_size_offset: u16,
    base_address: GAS,
    address_size: u32,
    namespace_string: [u8; DEVICE_NAME.len()],
}
const _: () = assert!(size_of::<DebugDevice>() == 43);

pub(super) fn dbg2() -> Table {
    const SERIAL_PORT: u16 = 0x8000;

    let header = Dbg2Header {
        device_offset: narrow(HEADER_SIZE + size_of::<Dbg2Header>()),
        device_count: 1,
    };
    let mut table = Table::with_body(b"DBG2", 0, &header);
    table.append(&DebugDevice {
        length: narrow(size_of::<DebugDevice>()),
        register_count: 1,
        namespace_string_length: narrow(DEVICE_NAME.len()),
        namespace_string_offset: narrow(offset_of!(DebugDevice, namespace_string)),
        port_type: SERIAL_PORT,
        port_subtype: ARM_PL011.into(),
        base_address_offset: narrow(offset_of!(DebugDevice, base_address)),
        address_size_offset: narrow(offset_of!(DebugDevice, address_size)),
        base_address: serial_address(),
        address_size: narrow(range_size(&arm64::SERIAL)),
        namespace_string: DEVICE_NAME,
        ..DebugDevice::default()
    });
    table
}
