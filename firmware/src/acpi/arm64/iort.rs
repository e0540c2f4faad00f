//! Arm's IO remapping table (DEN 0049E.b). Ours says that PCI's DMA is coherent, and that a
//! function's requester id is also its device id at the ITS.

use zerocopy::{Immutable, IntoBytes};

use crate::Description;
use crate::acpi::table::{HEADER_SIZE, Table};
use crate::numbers::narrow;

// The types of nodes.
const ITS_GROUP: u8 = 0;
const ROOT_COMPLEX: u8 = 2;

const FIRST_NODE_OFFSET: usize = HEADER_SIZE + size_of::<IortHeader>();

/// The fields that come before the nodes.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct IortHeader {
    node_count: u32,
    node_offset: u32,
    reserved: u32,
}
const _: () = assert!(HEADER_SIZE + size_of::<IortHeader>() == 48);

/// The start of every node. A node's length includes the id mappings at its end.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct NodeHeader {
    kind: u8,
    length: u16,
    revision: u8,
    identifier: u32,
    mapping_count: u32,
    mapping_offset: u32,
}
const _: () = assert!(size_of::<NodeHeader>() == 16);

/// An ITS group node with one ITS.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct ItsGroup {
    header: NodeHeader,
    its_count: u32,
    its_id: u32,
}
const _: () = assert!(size_of::<ItsGroup>() == 24);

/// A PCI root complex node, without its id mappings.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct RootComplex {
    header: NodeHeader,
    cache_coherent: u32,
    allocation_hints: u8,
    reserved_1: u16,
    memory_access_flags: u8,
    ats_attribute: u32,
    pci_segment: u32,
    memory_address_size_limit: u8,
    reserved_2: [u8; 3],
}
const _: () = assert!(size_of::<RootComplex>() == 36);

/// A range of ids that one node passes on to another.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct IdMapping {
    input_base: u32,
    id_count_minus_one: u32,
    output_base: u32,
    /// The other node's offset in the table.
    output_reference: u32,
    flags: u32,
}
const _: () = assert!(size_of::<IdMapping>() == 20);

pub(super) fn iort(machine: &Description) -> Table {
    let its_node_count = u32::from(machine.has_its);
    let header = IortHeader {
        node_count: its_node_count + 1,
        node_offset: narrow(FIRST_NODE_OFFSET),
        reserved: 0,
    };
    let mut table = Table::with_body(b"IORT", 3, &header);

    let mut mappings = Vec::new();
    if machine.has_its {
        table.append(&its_group());
        mappings.push(IdMapping {
            id_count_minus_one: u16::MAX.into(),
            output_reference: narrow(FIRST_NODE_OFFSET),
            ..IdMapping::default()
        });
    }
    table.append(&root_complex(its_node_count, &mappings));
    table.append(mappings.as_slice());
    table
}

fn its_group() -> ItsGroup {
    ItsGroup {
        header: NodeHeader {
            kind: ITS_GROUP,
            length: narrow(size_of::<ItsGroup>()),
            revision: 1,
            ..NodeHeader::default()
        },
        its_count: 1,
        its_id: 0,
    }
}

fn root_complex(identifier: u32, mappings: &[IdMapping]) -> RootComplex {
    const COHERENT_PATH_TO_MEMORY: u8 = 1 << 0;
    const CACHEABLE_AND_INNER_SHAREABLE: u8 = 1 << 1;

    let mapping_offset = if mappings.is_empty() {
        0
    } else {
        size_of::<RootComplex>()
    };
    RootComplex {
        header: NodeHeader {
            kind: ROOT_COMPLEX,
            length: narrow(size_of::<RootComplex>() + size_of_val(mappings)),
            revision: 3,
            identifier,
            mapping_count: narrow(mappings.len()),
            mapping_offset: narrow(mapping_offset),
        },
        cache_coherent: 1,
        memory_access_flags: COHERENT_PATH_TO_MEMORY | CACHEABLE_AND_INNER_SHAREABLE,
        memory_address_size_limit: 64,
        ..RootComplex::default()
    }
}
