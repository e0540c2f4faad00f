//! The controller's registers (section 3.3), and the structures in guest memory to which they
//! point.

use zerocopy::{FromBytes, IntoBytes};

/// Where a register is.
#[derive(Clone, Copy)]
pub(crate) struct Register {
    pub(crate) offset: u64,
    /// In bytes.
    pub(crate) width: usize,
}

impl Register {
    const fn new(offset: u64, width: usize) -> Self {
        Self { offset, width }
    }

    /// Given a register of the first stream descriptor, returns the same one of another.
    pub(crate) fn of(self, stream: u64) -> Self {
        Self::new(self.offset + STREAM_DESCRIPTOR_SIZE * stream, self.width)
    }

    pub(crate) fn contains(self, offset: u64) -> bool {
        (self.offset..self.offset + self.width as u64).contains(&offset)
    }
}

const STREAM_DESCRIPTOR_SIZE: u64 = 0x20;

/// Where the wall clock and the streams' positions can be read again, for programs that map only
/// that page.
pub(crate) const ALIAS_PAGE: u64 = 0x2000;

/// Global Capabilities.
pub(crate) const GCAP: Register = Register::new(0x00, 2);
/// Major Version.
pub(crate) const VMAJ: Register = Register::new(0x03, 1);
/// Output Payload Capability, in words a frame.
pub(crate) const OUTPAY: Register = Register::new(0x04, 2);
/// Input Payload Capability.
pub(crate) const INPAY: Register = Register::new(0x06, 2);
/// Global Control.
pub(crate) const GCTL: Register = Register::new(0x08, 4);
/// Wake Enable.
pub(crate) const WAKEEN: Register = Register::new(0x0c, 2);
/// State Change Status, with a bit for each codec.
pub(crate) const STATESTS: Register = Register::new(0x0e, 2);
/// Interrupt Control.
pub(crate) const INTCTL: Register = Register::new(0x20, 4);
/// Interrupt Status.
pub(crate) const INTSTS: Register = Register::new(0x24, 4);
/// Wall Clock Counter.
pub(crate) const WALCLK: Register = Register::new(0x30, 4);
/// Stream Synchronization. A stream whose bit is set does not run.
pub(crate) const SSYNC: Register = Register::new(0x38, 4);

// The Command Outbound Ring Buffer: its base, write pointer, read pointer, control and size.
pub(crate) const CORBBASE: Register = Register::new(0x40, 8);
pub(crate) const CORBWP: Register = Register::new(0x48, 2);
pub(crate) const CORBRP: Register = Register::new(0x4a, 2);
pub(crate) const CORBCTL: Register = Register::new(0x4c, 1);
pub(crate) const CORBSIZE: Register = Register::new(0x4e, 1);

// The Response Inbound Ring Buffer, likewise.
pub(crate) const RIRBBASE: Register = Register::new(0x50, 8);
pub(crate) const RIRBWP: Register = Register::new(0x58, 2);
/// Response Interrupt Count.
pub(crate) const RINTCNT: Register = Register::new(0x5a, 2);
pub(crate) const RIRBCTL: Register = Register::new(0x5c, 1);
pub(crate) const RIRBSTS: Register = Register::new(0x5d, 1);
pub(crate) const RIRBSIZE: Register = Register::new(0x5e, 1);

/// DMA Position Base Address: where the streams' positions are written.
pub(crate) const DPBASE: Register = Register::new(0x70, 8);

// The first stream descriptor.
pub(crate) const SD_CTL: Register = Register::new(0x80, 3);
pub(crate) const SD_STS: Register = Register::new(0x83, 1);
/// Link Position in Buffer.
pub(crate) const SD_LPIB: Register = Register::new(0x84, 4);
/// Cyclic Buffer Length.
pub(crate) const SD_CBL: Register = Register::new(0x88, 4);
/// Last Valid Index of the buffer descriptor list.
pub(crate) const SD_LVI: Register = Register::new(0x8c, 2);
/// FIFO Size.
pub(crate) const SD_FIFOS: Register = Register::new(0x90, 2);
/// Format.
pub(crate) const SD_FMT: Register = Register::new(0x92, 2);
/// Buffer Descriptor List Pointer.
pub(crate) const SD_BDP: Register = Register::new(0x98, 8);

pub(crate) const GCAP_64_BIT_ADDRESSES: u64 = 1;
pub(crate) const GCAP_INPUT_STREAMS_SHIFT: u32 = 8;
pub(crate) const GCAP_OUTPUT_STREAMS_SHIFT: u32 = 12;

/// The controller is in reset while this bit is clear.
pub(crate) const GCTL_CRST: u64 = 1;
pub(crate) const GCTL_UNSOLICITED_RESPONSES: u64 = 1 << 8;

/// In STATESTS and WAKEEN.
pub(crate) const FIRST_CODEC: u64 = 1;
pub(crate) const ALL_CODECS: u64 = 0x7fff;

// In INTCTL and INTSTS, which also have a bit for each stream.
pub(crate) const INT_CONTROLLER: u64 = 1 << 30;
pub(crate) const INT_GLOBAL: u64 = 1 << 31;

pub(crate) const WALCLK_TICKS_PER_MICROSECOND: u128 = 24;

/// In CORBRP and RIRBWP.
pub(crate) const POINTER_RESET: u64 = 1 << 15;
/// In CORBCTL, RIRBCTL and SD_CTL.
pub(crate) const RUN: u64 = 1 << 1;
/// In CORBSIZE and RIRBSIZE: the ring can have 256 entries, and has.
pub(crate) const SIZE_256_ENTRIES: u64 = 0x42;
pub(crate) const CORBCTL_MEMORY_ERROR_INTERRUPT: u64 = 1;

// In RIRBSTS and, to enable their interrupts, in RIRBCTL.
pub(crate) const RIRB_RESPONSE: u64 = 1;
pub(crate) const RIRB_OVERRUN: u64 = 1 << 2;

pub(crate) const DPBASE_ENABLE: u64 = 1;

pub(crate) const SD_CTL_RESET: u64 = 1;
/// Stripe control and traffic priority.
pub(crate) const SD_CTL_LINK_OPTIONS: u64 = 0b111 << 16;
/// The stream's number on the link, by which a codec picks out its samples.
pub(crate) const SD_CTL_TAG_SHIFT: u32 = 20;

// In SD_STS and, to enable their interrupts, in SD_CTL.
pub(crate) const SD_BUFFER_COMPLETE: u64 = 1 << 2;
pub(crate) const SD_FIFO_ERROR: u64 = 1 << 3;
pub(crate) const SD_DESCRIPTOR_ERROR: u64 = 1 << 4;
pub(crate) const SD_STS_FIFO_READY: u64 = 1 << 5;

// The sizes of the entries in the two rings, and in the buffer of positions.
pub(crate) const CORB_ENTRY_SIZE: u64 = 4;
pub(crate) const RIRB_ENTRY_SIZE: u64 = 8;
pub(crate) const POSITION_ENTRY_SIZE: u64 = 8;

/// An entry in a stream's buffer descriptor list (section 3.6.3).
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(crate) struct BufferDescriptor {
    pub(crate) address: u64,
    pub(crate) length: u32,
    flags: u32,
}

const _: () = assert!(size_of::<BufferDescriptor>() == 16);

impl BufferDescriptor {
    pub(crate) fn interrupts_on_completion(&self) -> bool {
        self.flags & 1 != 0
    }
}
