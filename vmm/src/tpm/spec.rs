//! The wire formats of the command response buffer interface (TCG's PC Client Platform TPM Profile,
//! section 6.5.3), and the header of commands and responses (the TPM 2.0 library, part 1).

use bitfield_struct::bitfield;
use zerocopy::big_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes};

// Registers, by their offsets in a locality's page.
pub(super) const LOC_STATE: u64 = 0x00;
pub(super) const LOC_CTRL: u64 = 0x08;
pub(super) const LOC_STS: u64 = 0x0c;
pub(super) const INTF_ID: u64 = 0x30;
/// The vendor's id, and the device's.
pub(super) const INTF_ID_HIGH: u64 = 0x34;
pub(super) const CTRL_REQ: u64 = 0x40;
pub(super) const CTRL_STS: u64 = 0x44;
pub(super) const CTRL_START: u64 = 0x4c;
pub(super) const CTRL_CMD_SIZE: u64 = 0x58;
pub(super) const CTRL_CMD_LADDR: u64 = 0x5c;
pub(super) const CTRL_CMD_HADDR: u64 = 0x60;
pub(super) const CTRL_RSP_SIZE: u64 = 0x64;
pub(super) const CTRL_RSP_ADDR: u64 = 0x68;
pub(super) const CTRL_RSP_ADDR_HIGH: u64 = 0x6c;
/// Holds a command, and then its response.
pub(super) const DATA_BUFFER: u64 = 0x80;

/// The buffer takes the rest of the page.
pub(super) const BUFFER_SIZE: u16 = 0xf80;

const _: () = assert!(DATA_BUFFER + BUFFER_SIZE as u64 == 0x1000);

/// This bit is set as long as no dynamic root of trust has been established.
pub(super) const LOC_STATE_ESTABLISHMENT: u32 = 1;
pub(super) const LOC_STATE_ASSIGNED: u32 = 1 << 1;
pub(super) const LOC_STATE_VALID: u32 = 1 << 7;
pub(super) const LOC_CTRL_REQUEST_ACCESS: u8 = 1;
pub(super) const LOC_CTRL_RELINQUISH: u8 = 1 << 1;
pub(super) const LOC_STS_GRANTED: u32 = 1;
pub(super) const CTRL_REQ_COMMAND_READY: u8 = 1;
pub(super) const CTRL_REQ_GO_IDLE: u8 = 1 << 1;
pub(super) const CTRL_STS_IDLE: u32 = 1 << 1;
/// The driver sets this bit, and the TPM clears it when the response is in the buffer.
pub(super) const CTRL_START_INVOKE: u8 = 1;

/// The value of [`INTF_ID`].
#[bitfield(u32)]
pub(super) struct InterfaceId {
    #[bits(4)]
    pub(super) interface_type: u8,
    #[bits(4)]
    pub(super) interface_version: u8,
    #[bits(3)]
    __: u8,
    #[bits(2)]
    pub(super) transfer_size: u8,
    __: bool,
    pub(super) supports_crb: bool,
    #[bits(2)]
    __: u8,
    #[bits(2)]
    pub(super) selected_interface: u8,
    #[bits(13)]
    __: u16,
}

impl InterfaceId {
    pub(super) const CRB: u8 = 1;
    pub(super) const TRANSFERS_OF_64_BYTES: u8 = 3;
}

/// The start of every command and of every response.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Header {
    tag: U16,
    /// Of the whole message.
    size: U32,
    code: U32,
}

pub(super) const HEADER_SIZE: usize = size_of::<Header>();

const _: () = assert!(HEADER_SIZE == 10);

// Response codes (the TPM 2.0 library, part 2).
pub(super) const TPM_RC_FAILURE: u32 = 0x101;
pub(super) const TPM_RC_COMMAND_SIZE: u32 = 0x142;

/// A response of our own, which is only a header.
pub(super) fn error_response(code: u32) -> Vec<u8> {
    const TPM_ST_NO_SESSIONS: u16 = 0x8001;
    let header = Header {
        tag: TPM_ST_NO_SESSIONS.into(),
        size: 10.into(),
        code: code.into(),
    };
    header.as_bytes().to_vec()
}

/// The size that a command or a response claims, if a message can have that size.
pub(super) fn claimed_size(message: &[u8]) -> Option<usize> {
    let (header, _body) = Header::read_from_prefix(message).ok()?;
    let size = header.size.get() as usize;
    (HEADER_SIZE..=BUFFER_SIZE.into())
        .contains(&size)
        .then_some(size)
}
