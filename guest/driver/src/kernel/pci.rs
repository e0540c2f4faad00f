//! Finds the GPU on the PCI bus and gives its BARs addresses, as firmware would.

use alloc::rc::Rc;

use despina_wire::{gpu, virtio};

use crate::{Error, Platform, Result};

const SLOTS: u64 = 32;
const COMMAND: u64 = 0x04;
const STATUS: u64 = 0x06;
const FIRST_BAR: u64 = 0x10;
const CAPABILITIES: u64 = 0x34;
const MEMORY_AND_BUS_MASTER: u32 = 0b110;
const HAS_CAPABILITIES: u32 = 1 << 4;
const BAR_IS_64_BIT: u32 = 0b100;
const BAR_FLAGS: u64 = 0xf;

/// The GPU's configuration space.
#[derive(Clone)]
pub struct Function {
    pub platform: Rc<dyn Platform>,
    config: u64,
}

impl Function {
    pub fn find(platform: Rc<dyn Platform>) -> Result<Self> {
        let identity = u32::from(virtio::PCI_DEVICE_BASE + gpu::DEVICE_TYPE) << 16
            | u32::from(virtio::PCI_VENDOR);
        let config = (0..SLOTS)
            .map(|slot| platform.pci().config + (slot << 15))
            .find(|&at| platform.read(at, 4) == identity);
        Ok(Self {
            config: config.ok_or(Error::Device("is not on the PCI bus"))?,
            platform,
        })
    }

    pub fn read(&self, offset: u64, size: usize) -> u32 {
        self.platform.read(self.config + offset, size)
    }

    pub fn write(&self, offset: u64, size: usize, value: u32) {
        self.platform.write(self.config + offset, size, value);
    }

    fn is_wide(&self, bar: u8) -> bool {
        self.read(FIRST_BAR + 4 * u64::from(bar), 4) & BAR_IS_64_BIT != 0
    }

    pub fn bar_address(&self, bar: u8) -> u64 {
        let register = FIRST_BAR + 4 * u64::from(bar);
        let high = if self.is_wide(bar) {
            self.read(register + 4, 4)
        } else {
            0
        };
        (u64::from(high) << 32 | u64::from(self.read(register, 4))) & !BAR_FLAGS
    }

    /// Writes one half and then the other, so the BAR passes through an address that nobody meant.
    pub fn move_bar(&self, bar: u8, address: u64) {
        let (register, [low, high]) = (
            FIRST_BAR + 4 * u64::from(bar),
            zerocopy::transmute!(address),
        );
        self.write(register, 4, low);
        if self.is_wide(bar) {
            self.write(register + 4, 4, high);
        }
    }

    /// Zero if there is no such BAR.
    pub fn bar_size(&self, bar: u8) -> u64 {
        let address = self.bar_address(bar);
        self.move_bar(bar, u64::MAX);
        let writable = self.bar_address(bar);
        self.move_bar(bar, address);
        writable & writable.wrapping_neg()
    }

    /// Puts the large BARs in the high window and the rest in the low one, and turns the function
    /// on.
    pub fn assign_bars(&self) -> Result<()> {
        const LARGE: u64 = 16 << 20;
        let mut free = self.platform.pci();
        let mut bar = 0;
        while bar < 6 {
            let size = self.bar_size(bar);
            if size > 0 {
                let window = if size >= LARGE {
                    &mut free.high_window
                } else {
                    &mut free.low_window
                };
                self.move_bar(bar, take(window, size).ok_or(Error::NoRoom("a BAR"))?);
            }
            bar += if self.is_wide(bar) { 2 } else { 1 };
        }
        self.write(COMMAND, 2, MEMORY_AND_BUS_MASTER);
        Ok(())
    }

    /// The id and the offset of each capability.
    pub fn capabilities(&self) -> impl Iterator<Item = (u32, u64)> {
        let first = (self.read(STATUS, 2) & HAS_CAPABILITIES != 0)
            .then(|| self.read(CAPABILITIES, 1).into());
        let offsets = core::iter::successors(first, |offset| Some(self.read(offset + 1, 1).into()));
        offsets
            .take_while(|&offset| offset != 0)
            .take(48)
            .map(|offset| (self.read(offset, 1), offset))
    }
}

fn take([start, end]: &mut [u64; 2], size: u64) -> Option<u64> {
    let address = start.next_multiple_of(size);
    *start = address + size;
    (start <= end).then_some(address)
}
