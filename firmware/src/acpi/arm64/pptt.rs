//! The processor properties topology table (ACPI 6.3, section 5.2.29), which says how the CPUs are
//! grouped.

use zerocopy::{Immutable, IntoBytes};

use crate::Description;
use crate::acpi::table::Table;
use crate::numbers::{narrow, saturating_u32};

// The flags of a node.
const PHYSICAL_PACKAGE: u32 = 1 << 0;
const PROCESSOR_ID_VALID: u32 = 1 << 1;
const NODE_IS_A_LEAF: u32 = 1 << 3;

/// The processor hierarchy node structure (section 5.2.29.1), whose type is zero.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct ProcessorNode {
    kind: u8,
    length: u8,
    reserved: u16,
    flags: u32,
    /// The parent's offset in the table.
    parent: u32,
    acpi_processor_id: u32,
    private_resource_count: u32,
}
const _: () = assert!(size_of::<ProcessorNode>() == 20);

/// Puts all CPUs into one socket, as Windows's client editions use at most two sockets.
pub(super) fn pptt(machine: &Description) -> Table {
    let mut table = Table::new(b"PPTT", 2);
    let socket_offset = narrow(table.length());
    table.append(&ProcessorNode {
        length: narrow(size_of::<ProcessorNode>()),
        flags: PHYSICAL_PACKAGE,
        ..ProcessorNode::default()
    });

    for uid in 0..saturating_u32(machine.processors.ids.len()) {
        table.append(&ProcessorNode {
            length: narrow(size_of::<ProcessorNode>()),
            flags: PROCESSOR_ID_VALID | NODE_IS_A_LEAF,
            parent: socket_offset,
            acpi_processor_id: uid,
            ..ProcessorNode::default()
        });
    }
    table
}
