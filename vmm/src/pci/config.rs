//! A function's configuration space (PCI 3.0, chapter 6): bytes, and which of their bits the guest
//! can change.

use std::ops::Range;

const SIZE: usize = 256;
const COMMAND: usize = 0x04;
const STATUS: usize = 0x06;
const REVISION: usize = 0x08;
const CACHE_LINE_SIZE: usize = 0x0c;
const FIRST_BAR: usize = 0x10;
const SUBSYSTEM: usize = 0x2c;
const CAPABILITY_POINTER: usize = 0x34;
const INTERRUPT_LINE: usize = 0x3c;
const FIRST_CAPABILITY: usize = 0x40;

const MEMORY_SPACE: u16 = 1 << 1;
const BUS_MASTER: u16 = 1 << 2;
const INTERRUPT_DISABLE: u16 = 1 << 10;
const INTERRUPT_STATUS: u8 = 1 << 3;
const CAPABILITY_LIST: u8 = 1 << 4;

const POWER_STATE: u8 = 0b11;
const D0: u8 = 0;
const D3_HOT: u8 = 3;

/// What QEMU's devices have, and Triton's INF file matches.
const SUBSYSTEM_IDS: [u8; 4] = [0xf4, 0x1a, 0x00, 0x11];

pub(crate) struct Identity {
    pub(crate) vendor: u16,
    pub(crate) device: u16,
    pub(crate) revision: u8,
    /// Class, subclass and programming interface.
    pub(crate) class: [u8; 3],
}

/// A BAR's number. A 64-bit one takes the next too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bar(pub(crate) u8);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BarKind {
    Memory32,
    Memory64,
    Prefetchable64,
}

pub(crate) struct ConfigSpace {
    bytes: [u8; SIZE],
    writable: [u8; SIZE],
    bars: Vec<(Bar, BarKind, u64)>,
    /// Where the pointer to the next capability goes, and where that capability does.
    capability_link: usize,
    capability_end: usize,
    /// The offset of the register with the power state, if there is one.
    power_control: Option<usize>,
}

impl ConfigSpace {
    pub(crate) fn new(
        Identity {
            vendor,
            device,
            revision,
            class: [class, subclass, interface],
        }: Identity,
    ) -> Self {
        let (capability_link, capability_end) = (CAPABILITY_POINTER, FIRST_CAPABILITY);
        let (bars, power_control) = Default::default();
        let mut space = Self {
            bytes: [0; _],
            writable: [0; _],
            bars,
            capability_link,
            capability_end,
            power_control,
        };
        space.define(
            0,
            [vendor, device].map(u16::to_le_bytes).as_flattened(),
            &[],
        );
        space.define(
            COMMAND,
            &[],
            &(MEMORY_SPACE | BUS_MASTER | INTERRUPT_DISABLE).to_le_bytes(),
        );
        space.define(REVISION, &[revision, interface, subclass, class], &[]);
        space.define(CACHE_LINE_SIZE, &[], &[0xff]);
        space.define(SUBSYSTEM, &SUBSYSTEM_IDS, &[]);
        space
    }

    pub(crate) fn define(&mut self, offset: usize, value: &[u8], writable: &[u8]) {
        self.bytes[offset..][..value.len()].copy_from_slice(value);
        self.writable[offset..][..writable.len()].copy_from_slice(writable);
    }

    pub(crate) fn add_interrupt_pin(&mut self) {
        const PIN_A: u8 = 1;
        self.define(INTERRUPT_LINE, &[0, PIN_A], &[0xff]);
    }

    /// The size is a power of two of at least 16.
    pub(crate) fn add_bar(&mut self, bar: Bar, kind: BarKind, size: u64) {
        let (flags, width) = match kind {
            BarKind::Memory32 => (0, 4),
            BarKind::Memory64 => (0b0100, 8),
            BarKind::Prefetchable64 => (0b1100, 8),
        };
        self.define(
            FIRST_BAR + 4 * usize::from(bar.0),
            &[flags],
            &size.wrapping_neg().to_le_bytes()[..width],
        );
        self.bars.push((bar, kind, size));
    }

    /// Takes a capability whose second byte is left for the link, and returns its offset.
    pub(crate) fn add_capability(&mut self, capability: &[u8], writable: &[u8]) -> usize {
        let offset = self.capability_end;
        self.define(offset, capability, writable);
        self.bytes[self.capability_link] = offset.to_le_bytes()[0];
        self.bytes[STATUS] |= CAPABILITY_LIST;
        (self.capability_link, self.capability_end) =
            (offset + 1, (offset + capability.len()).next_multiple_of(4));
        offset
    }

    pub(super) fn place_next_capability(&mut self, offset: usize) {
        self.capability_end = offset;
    }

    /// PCI Express 3.0, section 7.8: an endpoint in the root complex, which has no link.
    pub(super) fn add_express_capability(&mut self) {
        const ID: u8 = 0x10;
        const INTEGRATED_ENDPOINT_OF_VERSION_2: u8 = 0x92;
        const ROLE_BASED_ERROR_REPORTING: u8 = 0x80;
        let mut capability = [0; 0x3c];
        capability[..6].copy_from_slice(&[
            ID,
            0,
            INTEGRATED_ENDPOINT_OF_VERSION_2,
            0,
            0,
            ROLE_BASED_ERROR_REPORTING,
        ]);
        // The device control register reads back. It starts with requests of up to 512 bytes.
        capability[9] = 0x20;
        self.add_capability(&capability, &[0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0x78]);
    }

    /// PCI Power Management 1.2, section 3.2. A function loses nothing by leaving D0.
    pub(super) fn add_power_capability(&mut self) {
        const ID: u8 = 0x01;
        const VERSION: u8 = 3;
        const NO_SOFT_RESET: u8 = 1 << 3;
        let capability = self.add_capability(
            &[ID, 0, VERSION, 0, NO_SOFT_RESET, 0, 0, 0],
            &[0, 0, 0, 0, POWER_STATE],
        );
        self.power_control = Some(capability + 4);
    }

    fn power_state(&self) -> u8 {
        self.power_control
            .map_or(D0, |register| self.bytes[register] & POWER_STATE)
    }

    /// The extended space reads as zeros.
    pub(crate) fn read(&self, offset: usize, data: &mut [u8]) {
        crate::registers::read_registers(&self.bytes, offset as u64, data);
    }

    pub(crate) fn write(&mut self, offset: usize, data: &[u8]) {
        let power_state = self.power_state();
        for ((byte, writable), new) in self
            .bytes
            .iter_mut()
            .zip(self.writable)
            .skip(offset)
            .zip(data)
        {
            *byte = *byte & !writable | new & writable;
        }
        // A state that is not supported is discarded (PCI Power Management 1.2, section 3.2.4).
        if let Some(register) = self
            .power_control
            .filter(|_| ![D0, D3_HOT].contains(&self.power_state()))
        {
            self.bytes[register] = self.bytes[register] & !POWER_STATE | power_state;
        }
    }

    pub(crate) fn get<const N: usize>(&self, offset: usize) -> [u8; N] {
        let mut value = [0; N];
        self.read(offset, &mut value);
        value
    }

    /// Outside D0, only configuration space works, whatever the register says (PCI Power Management
    /// 1.2, section 5.4).
    fn command(&self) -> u16 {
        if self.power_state() == D0 {
            u16::from_le_bytes(self.get(COMMAND))
        } else {
            INTERRUPT_DISABLE
        }
    }

    /// Whether the function may reach memory, which includes sending an MSI-X message.
    pub(crate) fn is_bus_master(&self) -> bool {
        self.command() & BUS_MASTER != 0
    }

    pub(super) fn allows_intx(&self) -> bool {
        self.command() & INTERRUPT_DISABLE == 0
    }

    pub(crate) fn set_interrupt_status(&mut self, is_pending: bool) {
        self.bytes[STATUS] =
            self.bytes[STATUS] & !INTERRUPT_STATUS | if is_pending { INTERRUPT_STATUS } else { 0 };
    }

    /// The BARs that answer now. One at zero, or at the very top where sizing leaves it, does not.
    pub(crate) fn decoded_bars(&self) -> impl Iterator<Item = (Bar, Range<u64>)> {
        let is_decoding = self.command() & MEMORY_SPACE != 0;
        self.bars
            .iter()
            .filter(move |_| is_decoding)
            .filter_map(|&(bar, kind, size)| {
                let top = if kind == BarKind::Memory32 {
                    u32::MAX.into()
                } else {
                    u64::MAX
                };
                let start = u64::from_le_bytes(self.get(FIRST_BAR + 4 * usize::from(bar.0)))
                    & top
                    & size.wrapping_neg();
                (start != 0 && start + (size - 1) != top).then(|| (bar, start..start + size))
            })
    }
}
