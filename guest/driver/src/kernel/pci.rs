//! Finds a device on the PCI bus and gives its BARs addresses, as firmware would.

use alloc::rc::Rc;

use despina_wire::{gpu, virtio};

use crate::{Error, PciLayout, Platform, Result};

const SLOT_COUNT: u64 = 32;
/// The distance between two slots in the memory-mapped configuration space (ECAM).
const SLOT_STRIDE: u64 = 1 << 15;

// Registers of a type 0 configuration header (PCI Local Bus 3.0, section 6.1).
const IDENTITY: u64 = 0x00;
const COMMAND: u64 = 0x04;
const STATUS: u64 = 0x06;
const REVISION_AND_CLASS: u64 = 0x08;
const BAR0: u64 = 0x10;
const CAPABILITIES_POINTER: u64 = 0x34;

const COMMAND_MEMORY_SPACE: u32 = 1 << 1;
const COMMAND_BUS_MASTER: u32 = 1 << 2;
const STATUS_CAPABILITIES_LIST: u32 = 1 << 4;

const BAR_COUNT: u8 = 6;
const BAR_IS_64_BIT: u32 = 0b100;
const BAR_FLAGS: u64 = 0xf;
/// A BAR of at least this size goes in the high window.
const LARGE_BAR_SIZE: u64 = 16 << 20;

/// The offset in a capability of the pointer to the next one.
const CAPABILITY_NEXT: u64 = 1;
/// No more capabilities fit in the configuration space, so a longer list has a loop.
const MAX_CAPABILITIES: usize = 48;

/// A device's configuration space.
#[derive(Clone)]
pub struct Function {
    pub platform: Rc<dyn Platform>,
    config: u64,
}

impl Function {
    pub fn find_gpu(platform: Rc<dyn Platform>) -> Result<Self> {
        Self::find_virtio(platform, gpu::DEVICE_TYPE)
    }

    pub(crate) fn find_virtio(platform: Rc<dyn Platform>, device_type: u16) -> Result<Self> {
        let device = u32::from(virtio::PCI_DEVICE_BASE + device_type);
        let identity = device << 16 | u32::from(virtio::PCI_VENDOR);
        Self::find(platform, |function| function.read(IDENTITY, 4) == identity)
    }

    pub(crate) fn find_class(platform: Rc<dyn Platform>, class: u32) -> Result<Self> {
        Self::find(platform, |function| {
            function.read(REVISION_AND_CLASS, 4) >> 8 == class
        })
    }

    fn find(platform: Rc<dyn Platform>, is_wanted: impl Fn(&Self) -> bool) -> Result<Self> {
        let mut slots = (0..SLOT_COUNT).map(|slot| Self {
            config: platform.pci().config + slot * SLOT_STRIDE,
            platform: platform.clone(),
        });
        slots
            .find(is_wanted)
            .ok_or(Error::Device("is not on the PCI bus"))
    }

    pub fn read(&self, offset: u64, size: usize) -> u32 {
        self.platform.read(self.config + offset, size)
    }

    pub fn write(&self, offset: u64, size: usize, value: u32) {
        self.platform.write(self.config + offset, size, value);
    }

    fn is_64_bit(&self, bar: u8) -> bool {
        self.read(bar_register(bar), 4) & BAR_IS_64_BIT != 0
    }

    pub fn bar_address(&self, bar: u8) -> u64 {
        let register = bar_register(bar);
        let high = if self.is_64_bit(bar) {
            self.read(register + 4, 4)
        } else {
            0
        };
        (u64::from(high) << 32 | u64::from(self.read(register, 4))) & !BAR_FLAGS
    }

    /// Writes one half and then the other, so the BAR passes through an address that nobody meant.
    pub fn move_bar(&self, bar: u8, address: u64) {
        let register = bar_register(bar);
        let [low, high] = zerocopy::transmute!(address);
        self.write(register, 4, low);
        if self.is_64_bit(bar) {
            self.write(register + 4, 4, high);
        }
    }

    /// Sizes a BAR by writing all ones to it. The size is zero if there is no such BAR.
    pub fn bar_size(&self, bar: u8) -> u64 {
        let address = self.bar_address(bar);
        self.move_bar(bar, u64::MAX);
        let writable = self.bar_address(bar);
        self.move_bar(bar, address);
        // The lowest bit that can be written is the size.
        writable & writable.wrapping_neg()
    }

    /// Puts the large BARs in the high window and the rest in the low one, and turns the function
    /// on. `free` is left with the rest of the windows.
    pub fn assign_bars(&self, free: &mut PciLayout) -> Result<()> {
        let mut bar = 0;
        while bar < BAR_COUNT {
            let size = self.bar_size(bar);
            if size > 0 {
                let window = if size >= LARGE_BAR_SIZE {
                    &mut free.high_window
                } else {
                    &mut free.low_window
                };
                let address = window.allocate(size).ok_or(Error::NoRoom("a BAR"))?;
                self.move_bar(bar, address);
            }
            bar += if self.is_64_bit(bar) { 2 } else { 1 };
        }
        self.write(COMMAND, 2, COMMAND_MEMORY_SPACE | COMMAND_BUS_MASTER);
        Ok(())
    }

    /// Walks the capability list, and gives the id and the offset of each entry.
    pub fn capabilities(&self) -> impl Iterator<Item = (u32, u64)> {
        let mut first = None;
        if self.read(STATUS, 2) & STATUS_CAPABILITIES_LIST != 0 {
            first = Some(self.read(CAPABILITIES_POINTER, 1).into());
        }
        let next = |offset: &u64| Some(self.read(offset + CAPABILITY_NEXT, 1).into());
        core::iter::successors(first, next)
            .take_while(|&offset| offset != 0)
            .take(MAX_CAPABILITIES)
            .map(|offset| (self.read(offset, 1), offset))
    }
}

fn bar_register(bar: u8) -> u64 {
    BAR0 + 4 * u64::from(bar)
}
