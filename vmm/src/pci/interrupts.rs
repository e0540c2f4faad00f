//! A function's two ways to interrupt: its INTx line, and MSI-X (PCI 3.0, section 6.8.2).

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Bar, ConfigSpace, Wiring};
use crate::registers::{flag, read_registers, write_registers};

const CAPABILITY_ID: u8 = 0x11;
/// In the capability's fourth byte.
const ENABLE: u8 = 0x80;
const FUNCTION_MASK: u8 = 0x40;
const MASKED: u32 = 1;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Vector {
    address: u64,
    data: u32,
    control: u32,
}

/// Where a function's vectors are, as offsets in one of its BARs. The pending bits come after the
/// table.
#[derive(Clone, Copy)]
pub(crate) struct MsixLayout {
    pub(crate) bar: Bar,
    pub(crate) table: u32,
    pub(crate) pending_bits: u32,
    /// At most 128.
    pub(crate) vectors: u8,
}

pub(crate) struct Interrupts {
    wiring: Wiring,
    /// With its capability's offset.
    msix: Option<(MsixLayout, usize)>,
    table: Vec<Vector>,
    pending: u128,
    msix_control: u8,
    allows_intx: bool,
    wants_intx: bool,
    line_is_high: bool,
}

impl Interrupts {
    /// Adds the pin and the capability.
    pub(crate) fn new(config: &mut ConfigSpace, wiring: Wiring, layout: MsixLayout) -> Self {
        let MsixLayout {
            bar,
            table,
            pending_bits,
            vectors,
        } = layout;
        let places = [table, pending_bits].map(|offset| offset | u32::from(bar.0));
        let capability = [&[CAPABILITY_ID, 0, vectors - 1, 0], places.as_bytes()].concat();
        Self {
            msix: Some((
                layout,
                config.add_capability(&capability, &[0, 0, 0, ENABLE | FUNCTION_MASK]),
            )),
            table: vec![
                Vector {
                    address: 0,
                    data: 0,
                    control: MASKED
                };
                vectors.into()
            ],
            ..Self::pin_only(config, wiring)
        }
    }

    pub(crate) fn pin_only(config: &mut ConfigSpace, wiring: Wiring) -> Self {
        config.add_interrupt_pin();
        let (msix, table, pending, msix_control) = (None, Vec::new(), 0, 0);
        Self {
            wiring,
            msix,
            table,
            pending,
            msix_control,
            allows_intx: true,
            wants_intx: false,
            line_is_high: false,
        }
    }

    pub(crate) fn has_vector(&self, vector: u16) -> bool {
        usize::from(vector) < self.table.len()
    }

    pub(crate) fn uses_msix(&self) -> bool {
        self.msix_control & ENABLE != 0
    }

    pub(crate) fn wants_intx(&self) -> bool {
        self.wants_intx && !self.uses_msix()
    }

    /// Call this after each write to the configuration space.
    pub(crate) fn follow(&mut self, config: &ConfigSpace) {
        [self.msix_control] = self
            .msix
            .map_or([0], |(_, capability)| config.get(capability + 3));
        // A message is a write to memory, so without that right it waits as a masked one does.
        self.msix_control |= flag(!config.is_bus_master(), FUNCTION_MASK);
        self.allows_intx = config.allows_intx();
        self.deliver();
    }

    pub(crate) fn set_intx(&mut self, is_wanted: bool) {
        self.wants_intx = is_wanted;
        self.deliver();
    }

    /// A masked vector is sent when it is unmasked. One that does not exist is not sent.
    pub(crate) fn send(&mut self, vector: u16) {
        if self.has_vector(vector) {
            self.pending |= 1 << vector;
            self.deliver();
        }
    }

    /// Withdraws whatever has not been delivered.
    pub(crate) fn cancel(&mut self) {
        self.pending = 0;
        self.set_intx(false);
    }

    pub(crate) fn read_table(&self, offset: u64, data: &mut [u8]) {
        let Some((layout, _)) = self.msix else { return };
        if let Some(offset) = offset.checked_sub(layout.pending_bits.into()) {
            read_registers(self.pending.as_bytes(), offset, data);
        } else if let Some(offset) = offset.checked_sub(layout.table.into()) {
            read_registers(self.table.as_bytes(), offset, data);
        }
    }

    pub(crate) fn write_table(&mut self, offset: u64, data: &[u8]) {
        let Some((layout, _)) = self.msix else { return };
        if let Some(offset) = offset.checked_sub(layout.table.into()) {
            write_registers(self.table.as_mut_bytes(), offset, data);
            self.deliver();
        }
    }

    fn deliver(&mut self) {
        let is_high = self.wants_intx() && self.allows_intx;
        if std::mem::replace(&mut self.line_is_high, is_high) != is_high {
            self.wiring.set_pin(is_high);
        }
        let mut due = if self.msix_control & (ENABLE | FUNCTION_MASK) == ENABLE {
            self.pending
        } else {
            0
        };
        while due != 0 {
            let index = due.trailing_zeros() as usize;
            due &= due - 1;
            let Vector {
                address,
                data,
                control,
            } = self.table[index];
            if control & MASKED == 0 {
                self.pending &= !(1 << index);
                self.wiring.send(address, data);
            }
        }
    }
}
