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
    /// The base of the memory-mapped configuration space (ECAM).
    pub(crate) config: u64,
    pub(crate) low_window: BarWindow,
    pub(crate) high_window: BarWindow,
}

/// Addresses that are free for BARs. Unlike a `Range`, this has a fixed layout, so the host can
/// copy it into a guest.
#[derive(Clone, Copy, Debug, zerocopy::IntoBytes, zerocopy::Immutable)]
#[repr(C)]
pub(crate) struct BarWindow {
    start: u64,
    end: u64,
}

impl BarWindow {
    fn new(range: &Range<u64>) -> Self {
        Self {
            start: range.start,
            end: range.end,
        }
    }

    /// Takes the next `size` bytes that are aligned to their size, as a BAR must be.
    pub(crate) fn allocate(&mut self, size: u64) -> Option<u64> {
        let address = self.start.next_multiple_of(size);
        self.start = address + size;
        (self.start <= self.end).then_some(address)
    }
}

impl PciLayout {
    pub fn new(config: u64, low_window: &Range<u64>, high_window: &Range<u64>) -> Self {
        Self {
            config,
            low_window: BarWindow::new(low_window),
            high_window: BarWindow::new(high_window),
        }
    }
}

/// An interrupt from the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interrupt {
    /// The INTx line is high.
    Line,
    /// An MSI-X message came with this data.
    Message(u32),
}

/// Access to registers, memory, interrupts and time.
pub trait Platform {
    fn pci(&self) -> PciLayout;

    /// Where the GPU's registers are, if it is on virtio-mmio rather than PCI.
    fn mmio_gpu(&self) -> Option<u64> {
        None
    }

    /// Reads a register of 1, 2 or 4 bytes.
    fn read(&self, address: u64, size: usize) -> u32;

    /// Writes a register of 1, 2 or 4 bytes.
    fn write(&self, address: u64, size: usize, value: u32);

    /// Finds zeroed pages that the device can reach, and returns their address. They are never
    /// freed.
    fn allocate(&self, size: usize) -> Option<u64>;

    /// Gives access to allocated pages, or to a part of the hostmem window.
    fn memory(&self, address: u64, size: usize) -> Option<Memory>;

    /// Returns the next pending interrupt, without waiting.
    fn take_interrupt(&self) -> Option<Interrupt>;

    /// Lets time pass during a wait that has had this many rounds. Returns `false` when it is time
    /// to give up.
    fn idle(&self, round: u32) -> bool;
}

impl dyn Platform {
    /// Allocates pages, and returns their address and their bytes. `what` names them in the error.
    pub(crate) fn allocate_memory(&self, size: usize, what: &'static str) -> Result<(u64, Memory)> {
        let address = self.allocate(size).ok_or(Error::NoRoom(what))?;
        let memory = self.memory(address, size).ok_or(Error::NoRoom(what))?;
        Ok((address, memory))
    }

    /// Waits until `poll` has something.
    pub fn wait<T>(&self, mut poll: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        let mut round = 0;
        loop {
            if let Some(value) = poll()? {
                return Ok(value);
            }
            if !self.idle(round) {
                return Err(Error::Timeout);
            }
            round = round.saturating_add(1);
        }
    }

    /// Waits until `condition` holds.
    pub(crate) fn wait_until(&self, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
        self.wait(|| Ok(condition()?.then_some(())))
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
            // SAFETY: the integer is aligned, and `part` has checked that it lies within the
            // memory.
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
        let start = unsafe { self.start.add(offset) };
        Self { start, size }
    }

    pub fn read(&self, offset: usize, into: &mut [u8]) {
        let source = self.part(offset, into.len()).start;
        // SAFETY: `part` has checked the range, and no reference overlaps the memory.
        unsafe { ptr::copy_nonoverlapping(source.as_ptr(), into.as_mut_ptr(), into.len()) };
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) {
        let destination = self.part(offset, bytes.len()).start;
        // SAFETY: `part` has checked the range, and no reference overlaps the memory.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), destination.as_ptr(), bytes.len()) };
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = alloc::vec![0; self.size];
        self.read(0, &mut bytes);
        bytes
    }

    atomics!(u16_at: AtomicU16, u32_at: AtomicU32, u64_at: AtomicU64);
}
