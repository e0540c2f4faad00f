//! Where the first vCPU starts. The test image starts at EL1 with its MMU on, and with every
//! address mapped to itself. The names are those of the Arm ARM.

use despina_firmware::Entry;
use kvm_ioctls::VcpuFd;

use super::register::Register;
use crate::arch::GIB;
use crate::kvm::setup::write_page_table;
use crate::{Board, Error};

// In a block descriptor.
const BLOCK: u64 = 1;
const SECOND_ATTRIBUTE: u64 = 1 << 2;
const INNER_SHAREABLE: u64 = 0b11 << 8;
const ACCESSED: u64 = 1 << 10;
const NEVER_EXECUTE: u64 = 0b11 << 53;
const DEVICE_BLOCK: u64 = BLOCK | ACCESSED | NEVER_EXECUTE;
const MEMORY_BLOCK: u64 = BLOCK | ACCESSED | INNER_SHAREABLE | SECOND_ATTRIBUTE;

/// The first attribute is device memory, and the second is memory with write-back caching.
const MAIR: u64 = 0xff_00;

// The lower range has the granule of 4 KiB, whose code is zero.
const TCR_39_BIT_ADDRESSES: u64 = 64 - 39;
const TCR_INNER_WRITE_BACK_TABLES: u64 = 1 << 8;
const TCR_OUTER_WRITE_BACK_TABLES: u64 = 1 << 10;
const TCR_INNER_SHAREABLE_TABLES: u64 = 0b11 << 12;
const TCR_NO_UPPER_RANGE: u64 = 1 << 23;
const TCR_UPPER_GRANULE_4_KIB: u64 = 0b10 << 30;
const TCR_40_BIT_PHYSICAL_ADDRESSES: u64 = 0b010 << 32;
const TCR: u64 = TCR_39_BIT_ADDRESSES
    | TCR_INNER_WRITE_BACK_TABLES
    | TCR_OUTER_WRITE_BACK_TABLES
    | TCR_INNER_SHAREABLE_TABLES
    | TCR_NO_UPPER_RANGE
    | TCR_UPPER_GRANULE_4_KIB
    | TCR_40_BIT_PHYSICAL_ADDRESSES;

const SCTLR_MMU: u64 = 1;
const SCTLR_DATA_CACHE: u64 = 1 << 2;
const SCTLR_INSTRUCTION_CACHE: u64 = 1 << 12;
const SCTLR_RESERVED_ONES: u64 = 0x30d0_0800;
const SCTLR: u64 = SCTLR_MMU | SCTLR_DATA_CACHE | SCTLR_INSTRUCTION_CACHE | SCTLR_RESERVED_ONES;

const CPACR_ALLOW_FLOATING_POINT: u64 = 0b11 << 20;

/// Prepares a vCPU to start at the entry.
pub(crate) fn set_entry(vcpu: &VcpuFd, board: &Board, entry: &Entry) -> Result<(), Error> {
    let values = match entry {
        // KVM's reset state is what firmware expects: address zero at EL1, with interrupts masked.
        Entry::Reset => Vec::new(),
        Entry::Linux { start, device_tree } => {
            vec![(Register::PC, *start), (Register::X0, *device_tree)]
        }
        Entry::Program {
            start,
            argument,
            stack_top,
            page_tables,
            ..
        } => {
            write_identity_map(board, page_tables.start)?;
            vec![
                (Register::MAIR_EL1, MAIR),
                (Register::TCR_EL1, TCR),
                (Register::TTBR0_EL1, page_tables.start),
                (Register::SCTLR_EL1, SCTLR),
                (Register::CPACR_EL1, CPACR_ALLOW_FLOATING_POINT),
                (Register::PC, *start),
                (Register::X0, *argument),
                (Register::SP_EL1, *stack_top),
            ]
        }
    };
    for (register, value) in values {
        register
            .set(vcpu, value)
            .map_err(Error::kvm("set the CPU's registers"))?;
    }
    Ok(())
}

/// Writes one table of blocks of a gigabyte. All that lies below RAM is device memory.
fn write_identity_map(board: &Board, table: u64) -> Result<(), Error> {
    let layout = &board.description.layout;
    let blocks = (0..layout.pci_high_window.end / GIB).map(|index| {
        let address = index * GIB;
        if address < layout.ram.start {
            address | DEVICE_BLOCK
        } else {
            address | MEMORY_BLOCK
        }
    });
    write_page_table(&board.memory, table, blocks)
}
