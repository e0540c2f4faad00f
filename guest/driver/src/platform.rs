//! What the drivers need from the machine that they run on.

#![expect(unsafe_code, reason = "touches memory that the device shares")]

use alloc::vec::Vec;
use core::ops::Range;
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};

use crate::{Error, Result};

/// Where the PCI bus is, and the addresses that BARs may be given.
#[derive(Clone, Copy, Debug, zerocopy::IntoBytes, zerocopy::Immutable)]
#[repr(C)]
pub struct PciLayout {
    pub(crate) config: u64,
    /// The start and the end.
    pub(crate) low_window: [u64; 2],
    pub(crate) high_window: [u64; 2],
}

impl PciLayout {
    pub fn new(config: u64, low_window: &Range<u64>, high_window: &Range<u64>) -> Self {
        Self {
            config,
            low_window: [low_window.start, low_window.end],
            high_window: [high_window.start, high_window.end],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interrupt {
    /// The INTx line is high.
    Line,
    /// An MSI-X message came with this data.
    Message(u32),
}

pub trait Platform {
    fn pci(&self) -> PciLayout;

    /// Where the GPU's registers are, if it is on virtio-mmio rather than PCI.
    fn mmio_gpu(&self) -> Option<u64> {
        None
    }

    /// Reads a register of 1, 2 or 4 bytes.
    fn read(&self, address: u64, size: usize) -> u32;

    fn write(&self, address: u64, size: usize, value: u32);

    /// Finds zeroed pages that the device can reach, and returns their address. They are never
    /// freed.
    fn allocate(&self, size: usize) -> Option<u64>;

    /// Gives access to allocated pages, or to a part of the hostmem window.
    fn memory(&self, address: u64, size: usize) -> Option<Memory>;

    fn take_interrupt(&self) -> Option<Interrupt>;

    /// Lets time pass during a wait that has had this many rounds. Returns `false` when it is time
    /// to give up.
    fn idle(&self, round: u32) -> bool;
}

impl dyn Platform {
    /// Waits until `poll` has something.
    pub fn wait<T>(&self, mut poll: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        let mut round = 0;
        loop {
            if let Some(value) = poll()? {
                return Ok(value);
            } else if !self.idle(round) {
                return Err(Error::Timeout);
            }
            round = round.saturating_add(1);
        }
    }
}

/// Bytes that the device can also read and write. An access outside them panics.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    start: NonNull<u8>,
    size: usize,
}

macro_rules! atomics {
    ($($name:ident: $atomic:ty),*) => {$(
        pub fn $name(&self, offset: usize) -> &$atomic {
            let integer = self.part(offset, size_of::<$atomic>()).start.cast::<$atomic>();
            assert!(integer.is_aligned());
            // SAFETY: it is aligned and within the memory.
            unsafe { integer.as_ref() }
        }
    )*};
}

impl Memory {
    /// # Safety
    /// The bytes stay mapped for as long as the result or a copy of it is used, and no Rust
    /// reference points to them.
    pub unsafe fn new(start: NonNull<u8>, size: usize) -> Self {
        Self { start, size }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn part(&self, offset: usize, size: usize) -> Self {
        assert!(offset <= self.size && size <= self.size - offset);
        // SAFETY: the offset is within the memory.
        Self {
            start: unsafe { self.start.add(offset) },
            size,
        }
    }

    pub fn read(&self, offset: usize, into: &mut [u8]) {
        // SAFETY: `part` checks the range, and no reference overlaps the memory.
        unsafe {
            ptr::copy_nonoverlapping(
                self.part(offset, into.len()).start.as_ptr(),
                into.as_mut_ptr(),
                into.len(),
            )
        };
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: as in `read`.
        unsafe {
            ptr::copy_nonoverlapping(
                bytes.as_ptr(),
                self.part(offset, bytes.len()).start.as_ptr(),
                bytes.len(),
            )
        };
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = alloc::vec![0; self.size];
        self.read(0, &mut bytes);
        bytes
    }

    atomics!(u16_at: AtomicU16, u32_at: AtomicU32, u64_at: AtomicU64);
}
