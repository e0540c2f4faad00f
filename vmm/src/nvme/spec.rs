//! Numbers and layouts from NVM Express 1.4.

use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(super) const VERSION: u32 = 0x0001_0400;
pub(super) const PAGE_SIZE: u64 = 4096;
pub(super) const ALL_NAMESPACES: u32 = u32::MAX;

/// Section 4.2.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Command {
    pub(super) opcode: u8,
    /// Fused operations and SGLs, of which we offer neither.
    pub(super) flags: u8,
    pub(super) id: u16,
    pub(super) namespace: u32,
    _reserved_and_metadata: [u64; 2],
    pub(super) prp: [u64; 2],
    /// Dwords 10 to 15.
    pub(super) arguments: [u32; 6],
}

/// The type and the code of a failure (section 4.6.1).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Status(u16);

impl Status {
    pub(super) const INVALID_OPCODE: Self = Self(0x01);
    pub(super) const INVALID_FIELD: Self = Self(0x02);
    pub(super) const DATA_TRANSFER_ERROR: Self = Self(0x04);
    pub(super) const INVALID_NAMESPACE: Self = Self(0x0b);
    pub(super) const PRP_OFFSET_INVALID: Self = Self(0x13);
    pub(super) const WRITE_PROTECTED: Self = Self(0x20);
    pub(super) const LBA_OUT_OF_RANGE: Self = Self(0x80);
    pub(super) const COMPLETION_QUEUE_INVALID: Self = Self(0x100);
    pub(super) const INVALID_QUEUE_ID: Self = Self(0x101);
    pub(super) const INVALID_QUEUE_SIZE: Self = Self(0x102);
    pub(super) const TOO_MANY_EVENT_REQUESTS: Self = Self(0x105);
    pub(super) const INVALID_INTERRUPT_VECTOR: Self = Self(0x108);
    pub(super) const INVALID_QUEUE_DELETION: Self = Self(0x10c);
    pub(super) const FEATURE_NOT_SAVEABLE: Self = Self(0x10d);
    pub(super) const WRITE_FAULT: Self = Self(0x280);
    pub(super) const UNRECOVERED_READ_ERROR: Self = Self(0x281);

    /// As a completion has it, above the phase bit. The host's disk may recover; nothing else is
    /// worth another try.
    pub(super) fn field(self) -> u16 {
        const DO_NOT_RETRY: u16 = 1 << 14;
        if matches!(self, Self::WRITE_FAULT | Self::UNRECOVERED_READ_ERROR) {
            self.0
        } else {
            self.0 | DO_NOT_RETRY
        }
    }
}

/// A completion's first dword, or why the command failed.
pub(super) type Outcome = Result<u32, Status>;

pub(super) fn require(condition: bool, otherwise: Status) -> Result<(), Status> {
    if condition { Ok(()) } else { Err(otherwise) }
}
