//! Completion queue entries (section 4.6), and the statuses that they carry.

use bitfield_struct::bitfield;
use zerocopy::{Immutable, IntoBytes};

pub(crate) const COMPLETION_SIZE: usize = size_of::<CompletionBody>() + size_of::<CompletionTag>();

const _: () = assert!(COMPLETION_SIZE == 16);

/// The first three dwords of a completion queue entry.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct CompletionBody {
    pub(crate) command_specific: u32,
    pub(crate) reserved: u32,
    pub(crate) submission_queue_head: u16,
    pub(crate) submission_queue_id: u16,
}

/// The last dword of a completion queue entry, whose phase hands the entry to the driver.
#[bitfield(u32)]
pub(crate) struct CompletionTag {
    pub(crate) command_id: u16,
    pub(crate) phase: bool,
    #[bits(11)]
    pub(crate) status: u16,
    #[bits(3)]
    __: u8,
    pub(crate) do_not_retry: bool,
}

/// The first dword in the completion of an Abort that had no effect (section 5.1).
pub(crate) const NOT_ABORTED: u32 = 1;

/// The first dword in the completion of an Asynchronous Event Request (section 5.2).
#[bitfield(u32)]
pub(crate) struct AsyncEventResult {
    pub(crate) event_type: u8,
    pub(crate) information: u8,
    pub(crate) log_page_id: u8,
    __: u8,
}

/// Why a command failed: the status code type in the high byte, and the status code in the low
/// one (section 4.6.1).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status(pub(crate) u16);

impl Status {
    pub(crate) const INVALID_OPCODE: Self = Self(0x01);
    pub(crate) const INVALID_FIELD: Self = Self(0x02);
    pub(crate) const DATA_TRANSFER_ERROR: Self = Self(0x04);
    pub(crate) const INVALID_NAMESPACE: Self = Self(0x0b);
    pub(crate) const PRP_OFFSET_INVALID: Self = Self(0x13);
    pub(crate) const WRITE_PROTECTED: Self = Self(0x20);
    pub(crate) const LBA_OUT_OF_RANGE: Self = Self(0x80);
    pub(crate) const COMPLETION_QUEUE_INVALID: Self = Self(0x100);
    pub(crate) const INVALID_QUEUE_ID: Self = Self(0x101);
    pub(crate) const INVALID_QUEUE_SIZE: Self = Self(0x102);
    pub(crate) const TOO_MANY_EVENT_REQUESTS: Self = Self(0x105);
    pub(crate) const INVALID_INTERRUPT_VECTOR: Self = Self(0x108);
    pub(crate) const INVALID_QUEUE_DELETION: Self = Self(0x10c);
    pub(crate) const FEATURE_NOT_SAVEABLE: Self = Self(0x10d);
    pub(crate) const WRITE_FAULT: Self = Self(0x280);
    pub(crate) const UNRECOVERED_READ_ERROR: Self = Self(0x281);

    /// The host's disk may recover. Every other failure would only happen again.
    pub(crate) fn is_worth_retrying(self) -> bool {
        matches!(self, Self::WRITE_FAULT | Self::UNRECOVERED_READ_ERROR)
    }
}

/// The first dword of a command's completion, or why the command failed.
pub(crate) type CommandResult = Result<u32, Status>;
