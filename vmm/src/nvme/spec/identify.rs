//! The data that Identify returns (section 5.15), under the specification's field names. A run of
//! fields that this controller leaves at zero is named `unused_` and its offset.

use std::mem::offset_of;

use zerocopy::{FromZeros, Immutable, IntoBytes};

/// The size of all Identify data.
pub(crate) const IDENTIFY_SIZE: usize = 4096;

/// The values of CNS, which says what to identify.
pub(crate) mod cns {
    pub(crate) const NAMESPACE: u8 = 0;
    pub(crate) const CONTROLLER: u8 = 1;
    pub(crate) const ACTIVE_NAMESPACES: u8 = 2;
    pub(crate) const NAMESPACE_DESCRIPTORS: u8 = 3;
    /// From NVM Express 2.0.
    pub(crate) const COMMAND_SET_CONTROLLER: u8 = 6;
}

pub(crate) const CNTRLTYPE_IO: u8 = 1;
pub(crate) const OACS_DOORBELL_BUFFER_CONFIG: u16 = 1 << 8;
pub(crate) const FRMW_FIRST_SLOT_READ_ONLY: u8 = 1;
pub(crate) const FRMW_ONE_SLOT: u8 = 1 << 1;
/// Get Log Page takes an offset and a long count.
pub(crate) const LPA_EXTENDED_DATA: u8 = 1 << 2;
pub(crate) const ONCS_DATASET_MANAGEMENT: u16 = 1 << 2;
pub(crate) const ONCS_WRITE_ZEROES: u16 = 1 << 3;
pub(crate) const ONCS_FEATURE_SAVE_AND_SELECT: u16 = 1 << 4;
pub(crate) const VWC_PRESENT: u8 = 1;
pub(crate) const VWC_FLUSH_ALL_NAMESPACES: u8 = 0b11 << 1;
pub(crate) const NSATTR_WRITE_PROTECTED: u8 = 1;

/// The Identify Controller data structure (section 5.15.2.2).
#[derive(FromZeros, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct IdentifyController {
    /// PCI vendor id.
    pub(crate) vid: u16,
    /// PCI subsystem vendor id.
    pub(crate) ssvid: u16,
    /// Serial number, padded with spaces.
    pub(crate) sn: [u8; 20],
    /// Model number, padded with spaces.
    pub(crate) mn: [u8; 40],
    /// Firmware revision.
    pub(crate) fr: [u8; 8],
    /// Recommended arbitration burst, as a power of two.
    pub(crate) rab: u8,
    pub(crate) unused_73: [u8; 4],
    /// Maximum data transfer size, as a power of two of pages.
    pub(crate) mdts: u8,
    pub(crate) unused_78: [u8; 2],
    /// Version.
    pub(crate) ver: u32,
    pub(crate) unused_84: [u8; 27],
    /// Controller type.
    pub(crate) cntrltype: u8,
    pub(crate) unused_112: [u8; 144],
    /// Optional admin command support.
    pub(crate) oacs: u16,
    /// Abort command limit, which counts from zero.
    pub(crate) acl: u8,
    /// Asynchronous event request limit, which counts from zero.
    pub(crate) aerl: u8,
    /// Firmware updates.
    pub(crate) frmw: u8,
    /// Log page attributes.
    pub(crate) lpa: u8,
    pub(crate) unused_262: [u8; 4],
    /// Warning temperature, in kelvins.
    pub(crate) wctemp: u16,
    /// Critical temperature, in kelvins.
    pub(crate) cctemp: u16,
    pub(crate) unused_270: [u8; 242],
    /// Submission queue entry size: the least and the greatest power of two, in a nibble each.
    pub(crate) sqes: u8,
    /// Completion queue entry size, likewise.
    pub(crate) cqes: u8,
    pub(crate) unused_514: [u8; 2],
    /// Number of namespaces.
    pub(crate) nn: u32,
    /// Optional NVM command support.
    pub(crate) oncs: u16,
    pub(crate) unused_522: [u8; 3],
    /// Volatile write cache.
    pub(crate) vwc: u8,
    pub(crate) unused_526: [u8; 242],
    /// The subsystem's NVMe qualified name, padded with zeros.
    pub(crate) subnqn: [u8; 256],
    pub(crate) unused_1024: [u8; 1024],
    /// The first power state.
    pub(crate) psd0: PowerStateDescriptor,
    pub(crate) unused_2080: [u8; 2016],
}

const _: () = assert!(size_of::<IdentifyController>() == IDENTIFY_SIZE);
const _: () = assert!(offset_of!(IdentifyController, mdts) == 77);
const _: () = assert!(offset_of!(IdentifyController, acl) == 258);
const _: () = assert!(offset_of!(IdentifyController, sqes) == 512);
const _: () = assert!(offset_of!(IdentifyController, subnqn) == 768);
const _: () = assert!(offset_of!(IdentifyController, psd0) == 2048);

#[derive(FromZeros, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct PowerStateDescriptor {
    /// Maximum power, in hundredths of a watt.
    pub(crate) mp: u16,
    pub(crate) unused_2: [u8; 30],
}

/// The Identify Namespace data structure (section 5.15.2.1).
#[derive(FromZeros, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct IdentifyNamespace {
    /// Size, in blocks.
    pub(crate) nsze: u64,
    /// Capacity, in blocks.
    pub(crate) ncap: u64,
    /// Utilization, in blocks.
    pub(crate) nuse: u64,
    pub(crate) unused_24: [u8; 75],
    /// Attributes.
    pub(crate) nsattr: u8,
    pub(crate) unused_100: [u8; 28],
    /// The first block format.
    pub(crate) lbaf0: LbaFormat,
    pub(crate) unused_132: [u8; 3964],
}

const _: () = assert!(size_of::<IdentifyNamespace>() == IDENTIFY_SIZE);
const _: () = assert!(offset_of!(IdentifyNamespace, nsattr) == 99);
const _: () = assert!(offset_of!(IdentifyNamespace, lbaf0) == 128);

#[derive(FromZeros, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct LbaFormat {
    /// Metadata size.
    pub(crate) ms: u16,
    /// Block size, as a power of two.
    pub(crate) lbads: u8,
    /// Relative performance.
    pub(crate) rp: u8,
}
