//! Command descriptor blocks: the commands as the host sends them. An allocation length is the most
//! that the host wants back.

use zerocopy::FromBytes;
use zerocopy::big_endian::{U16, U32};

/// A command of any kind, padded to the longest. Its first byte is its opcode.
pub(super) type Cdb = [u8; 16];

/// Views a command in the layout that goes with its opcode.
pub(super) fn parse<T: FromBytes>(cdb: &Cdb) -> T {
    let (command, _padding) = T::read_from_prefix(cdb).expect("no layout is longer than a CDB");
    command
}

pub(super) mod opcode {
    pub(crate) const TEST_UNIT_READY: u8 = 0x00;
    pub(crate) const REQUEST_SENSE: u8 = 0x03;
    pub(crate) const INQUIRY: u8 = 0x12;
    pub(crate) const MODE_SENSE_6: u8 = 0x1a;
    pub(crate) const START_STOP_UNIT: u8 = 0x1b;
    pub(crate) const PREVENT_ALLOW_MEDIUM_REMOVAL: u8 = 0x1e;
    pub(crate) const READ_CAPACITY: u8 = 0x25;
    pub(crate) const READ_10: u8 = 0x28;
    pub(crate) const READ_TOC: u8 = 0x43;
    pub(crate) const GET_CONFIGURATION: u8 = 0x46;
    pub(crate) const GET_EVENT_STATUS_NOTIFICATION: u8 = 0x4a;
    pub(crate) const READ_DISC_INFORMATION: u8 = 0x51;
    pub(crate) const MODE_SENSE_10: u8 = 0x5a;
    pub(crate) const READ_12: u8 = 0xa8;
}

/// REQUEST SENSE (SPC-3, section 6.27).
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct RequestSense {
    _opcode: u8,
    _reserved: [u8; 3],
    pub(super) allocation_length: u8,
    _control: u8,
}

const _: () = assert!(size_of::<RequestSense>() == 6);

/// INQUIRY (SPC-3, section 6.4).
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct Inquiry {
    _opcode: u8,
    pub(super) flags: u8,
    pub(super) page_code: u8,
    pub(super) allocation_length: U16,
    _control: u8,
}

const _: () = assert!(size_of::<Inquiry>() == 6);

impl Inquiry {
    pub(super) fn wants_vital_product_data(&self) -> bool {
        self.flags & 1 != 0
    }
}

/// The byte of MODE SENSE that says which page is wanted, and which of its values.
#[derive(Clone, Copy, FromBytes)]
#[repr(transparent)]
pub(super) struct PageSelector(u8);

impl PageSelector {
    pub(super) const ALL_PAGES: u8 = 0x3f;
    pub(super) const CHANGEABLE_VALUES: u8 = 1;
    pub(super) const SAVED_VALUES: u8 = 3;

    pub(super) fn page_code(self) -> u8 {
        self.0 & 0x3f
    }

    pub(super) fn page_control(self) -> u8 {
        self.0 >> 6
    }
}

/// MODE SENSE(6) (SPC-3, section 6.9).
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct ModeSense6 {
    _opcode: u8,
    _flags: u8,
    pub(super) page: PageSelector,
    _subpage: u8,
    pub(super) allocation_length: u8,
    _control: u8,
}

const _: () = assert!(size_of::<ModeSense6>() == 6);

/// MODE SENSE(10) (SPC-3, section 6.10).
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct ModeSense10 {
    _opcode: u8,
    _flags: u8,
    pub(super) page: PageSelector,
    _subpage: u8,
    _reserved: [u8; 3],
    pub(super) allocation_length: U16,
    _control: u8,
}

const _: () = assert!(size_of::<ModeSense10>() == 10);

/// START STOP UNIT (MMC-5).
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct StartStopUnit {
    _opcode: u8,
    _reserved: [u8; 3],
    /// The power condition, and the bits for "load or eject" and "start".
    pub(super) action: u8,
    _control: u8,
}

const _: () = assert!(size_of::<StartStopUnit>() == 6);

impl StartStopUnit {
    pub(super) const EJECT: u8 = 0b10;
    pub(super) const LOAD: u8 = 0b11;
}

/// PREVENT ALLOW MEDIUM REMOVAL (MMC-5).
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct PreventAllowMediumRemoval {
    _opcode: u8,
    _reserved: [u8; 3],
    pub(super) flags: u8,
    _control: u8,
}

const _: () = assert!(size_of::<PreventAllowMediumRemoval>() == 6);

impl PreventAllowMediumRemoval {
    pub(super) fn prevents(&self) -> bool {
        self.flags & 1 != 0
    }

    pub(super) fn is_persistent(&self) -> bool {
        self.flags & 2 != 0
    }
}

/// READ(10) (MMC-5).
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct Read10 {
    _opcode: u8,
    _flags: u8,
    pub(super) first_block: U32,
    _reserved: u8,
    pub(super) block_count: U16,
    _control: u8,
}

const _: () = assert!(size_of::<Read10>() == 10);

/// READ(12) (MMC-5).
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct Read12 {
    _opcode: u8,
    _flags: u8,
    pub(super) first_block: U32,
    pub(super) block_count: U32,
    _streaming: u8,
    _control: u8,
}

const _: () = assert!(size_of::<Read12>() == 12);

/// READ TOC/PMA/ATIP (MMC-5).
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct ReadToc {
    _opcode: u8,
    pub(super) flags: u8,
    pub(super) format: u8,
    _reserved: [u8; 3],
    pub(super) first_track: u8,
    pub(super) allocation_length: U16,
    pub(super) control: u8,
}

const _: () = assert!(size_of::<ReadToc>() == 10);

impl ReadToc {
    pub(super) const FORMAT_TRACKS: u8 = 0;
    pub(super) const FORMAT_SESSIONS: u8 = 1;
    pub(super) const FORMAT_RAW: u8 = 2;

    /// Whether addresses are wanted as minutes, seconds and frames, rather than as blocks.
    pub(super) fn wants_msf(&self) -> bool {
        self.flags & 2 != 0
    }

    /// Older drivers put the format at the top of the control byte.
    pub(super) fn format(&self) -> u8 {
        self.format & 0xf | self.control >> 6
    }
}

/// GET CONFIGURATION (MMC-5).
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct GetConfiguration {
    _opcode: u8,
    pub(super) flags: u8,
    pub(super) first_feature: U16,
    _reserved: [u8; 3],
    pub(super) allocation_length: U16,
    _control: u8,
}

const _: () = assert!(size_of::<GetConfiguration>() == 10);

impl GetConfiguration {
    pub(super) const ALL_FEATURES: u8 = 0;
    pub(super) const CURRENT_FEATURES: u8 = 1;
    pub(super) const ONE_FEATURE: u8 = 2;

    pub(super) fn requested_type(&self) -> u8 {
        self.flags & 3
    }
}

/// GET EVENT STATUS NOTIFICATION (MMC-5).
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct GetEventStatus {
    _opcode: u8,
    pub(super) flags: u8,
    _reserved_2: [u8; 2],
    /// A bit for each class of event that is wanted.
    pub(super) classes: u8,
    _reserved_5: [u8; 2],
    pub(super) allocation_length: U16,
    _control: u8,
}

const _: () = assert!(size_of::<GetEventStatus>() == 10);

impl GetEventStatus {
    /// Otherwise the command would have to wait for an event.
    pub(super) fn is_polled(&self) -> bool {
        self.flags & 1 != 0
    }
}

/// READ DISC INFORMATION (MMC-5).
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct ReadDiscInformation {
    _opcode: u8,
    pub(super) flags: u8,
    _reserved: [u8; 5],
    pub(super) allocation_length: U16,
    _control: u8,
}

const _: () = assert!(size_of::<ReadDiscInformation>() == 10);

impl ReadDiscInformation {
    pub(super) fn wants_standard_information(&self) -> bool {
        self.flags & 7 == 0
    }
}
