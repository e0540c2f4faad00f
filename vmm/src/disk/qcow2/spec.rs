//! The layouts and numbers of qcow2, with no behaviour. Every field is big-endian.

use std::mem::offset_of;

use zerocopy::big_endian::{U16, U32, U64};
use zerocopy::{FromBytes, IntoBytes};

pub(crate) const SIGNATURE: &[u8; 4] = b"QFI\xfb";

/// The start of an image.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(crate) struct HeaderFields {
    pub(super) signature: [u8; 4],
    pub(super) version: U32,
    /// Where in the file the backing file's name is, or zero if there is none.
    pub(super) backing_name: U64,
    pub(super) backing_name_length: U32,
    pub(crate) cluster_bits: U32,
    /// The size of the disk.
    pub(super) size: U64,
    pub(super) encryption: U32,
    pub(crate) l1_entries: U32,
    pub(crate) l1_table: U64,
    pub(crate) refcount_table: U64,
    pub(crate) refcount_table_clusters: U32,
    pub(super) snapshots: U32,
    pub(super) snapshot_table: U64,
    // Version 2 ends here.
    pub(super) incompatible_features: U64,
    _compatible_features: U64,
    pub(super) autoclear_features: U64,
    /// A refcount has this power of two of bits.
    pub(super) refcount_order: U32,
    pub(super) header_length: U32,
}

const _: () = assert!(size_of::<HeaderFields>() == 104);
const _: () = assert!(offset_of!(HeaderFields, incompatible_features) == VERSION_2_LENGTH as usize);

pub(super) const VERSION_2_LENGTH: u32 = 72;
pub(super) const VERSION_2_REFCOUNT_ORDER: u32 = 4;

// Incompatible features.
pub(super) const DIRTY: u64 = 1 << 0;
pub(super) const CORRUPT: u64 = 1 << 1;
pub(super) const EXTERNAL_DATA_FILE: u64 = 1 << 2;
pub(super) const COMPRESSION_TYPE: u64 = 1 << 3;
pub(super) const EXTENDED_L2: u64 = 1 << 4;

/// An autoclear feature, which a writer must either keep up or switch off.
pub(super) const BITMAPS: u64 = 1 << 0;

/// The start of a header extension. Its data follows, padded to eight bytes.
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct Extension {
    pub(super) kind: U32,
    pub(super) length: U32,
}

impl Extension {
    pub(super) const END: u32 = 0;
    pub(super) const BACKING_FORMAT: u32 = 0xe279_2aca;
    pub(super) const DATA_FILE_NAME: u32 = 0x4441_5441;
    pub(super) const BITMAPS: u32 = 0x2385_2875;
}

/// The data of the bitmaps extension.
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct BitmapsExtension {
    _count: [u8; 8],
    pub(super) directory_size: U64,
    pub(super) directory: U64,
}

/// The start of an entry in the snapshot table. Extra data, an id and a name follow it.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(super) struct Snapshot {
    pub(super) l1_table: U64,
    pub(super) l1_entries: U32,
    pub(super) id_length: U16,
    pub(super) name_length: U16,
    _times_and_state_size: [u8; 20],
    pub(super) extra_length: U32,
}

const _: () = assert!(size_of::<Snapshot>() == 40);

/// The size of an entry in the refcount table, an L1 table or a plain L2 table.
pub(super) const ENTRY_SIZE: u64 = 8;
/// The bits of such an entry that hold an offset in the file.
pub(crate) const OFFSET_MASK: u64 = 0x00ff_ffff_ffff_fe00;

// Flags of an L2 entry.
pub(super) const READS_AS_ZEROS: u64 = 1 << 0;
pub(super) const COMPRESSED: u64 = 1 << 62;
pub(super) const COPIED: u64 = 1 << 63;

/// An extended L2 entry divides its cluster into this many parts.
pub(super) const SUBCLUSTERS: u64 = 32;
