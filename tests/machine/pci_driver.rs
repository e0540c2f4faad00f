//! What a guest's PCI bus driver does: configuration space, BARs, capabilities and MSI-X.

use crate::TestMachine;

/// Where the ARM64 board maps configuration space.
const ECAM: u64 = 0x3f00_0000;
/// The register of the GIC's ITS to which devices write their messages.
const ITS_TRANSLATER: u64 = 0x0809_0040;

/// Offsets in a type 0 configuration header (PCI Local Bus 3.0, section 6.1).
pub(crate) mod header {
    pub(crate) const IDS: u64 = 0x00;
    pub(crate) const COMMAND: u64 = 0x04;
    pub(crate) const STATUS: u64 = 0x06;
    pub(crate) const REVISION_AND_CLASS: u64 = 0x08;
    pub(crate) const BAR0: u64 = 0x10;
    pub(crate) const BAR1: u64 = 0x14;
    pub(crate) const SUBSYSTEM_IDS: u64 = 0x2c;
    pub(crate) const EXPANSION_ROM: u64 = 0x30;
    pub(crate) const CAPABILITIES: u64 = 0x34;
    pub(crate) const INTERRUPT_PIN: u64 = 0x3d;
}

// Bits of the command register.
const MEMORY_SPACE: u16 = 1 << 1;
const BUS_MASTER: u16 = 1 << 2;
pub(crate) const MEMORY_AND_DMA: u16 = MEMORY_SPACE | BUS_MASTER;
pub(crate) const INTERRUPT_DISABLE: u16 = 1 << 10;
/// A bit of the status register.
pub(crate) const INTERRUPT_STATUS: u16 = 1 << 3;

/// The ids of capabilities.
pub(crate) mod capability_id {
    pub(crate) const POWER_MANAGEMENT: u8 = 0x01;
    pub(crate) const VENDOR_SPECIFIC: u8 = 0x09;
    pub(crate) const EXPRESS: u8 = 0x10;
    pub(crate) const MSIX: u8 = 0x11;
}

/// The MSI-X capability and its table (PCI Local Bus 3.0, section 6.8.2).
pub(crate) mod msix {
    // Offsets in the capability.
    pub(crate) const CONTROL: u64 = 2;
    pub(crate) const TABLE_OFFSET: u64 = 4;
    pub(crate) const PENDING_OFFSET: u64 = 8;

    // Fields of the control register.
    pub(crate) const LAST_VECTOR: u16 = 0x7ff;
    pub(crate) const FUNCTION_MASK: u16 = 1 << 14;
    pub(crate) const ENABLE: u16 = 1 << 15;

    // An entry of the table starts with the message's address.
    pub(crate) const ENTRY_SIZE: u64 = 16;
    pub(crate) const ENTRY_DATA: u64 = 8;
    pub(crate) const ENTRY_CONTROL: u64 = 12;
}

/// The address of a register in the configuration space of a slot.
pub(crate) fn config(slot: u8, offset: u64) -> u64 {
    ECAM + (u64::from(slot) << 15) + offset
}

impl TestMachine {
    /// Gives the first BAR an address, which is returned, and turns the function on.
    pub(crate) fn enable(&self, slot: u8) -> u64 {
        let address = 0x1000_0000 + (u32::from(slot) << 20);
        self.put(config(slot, header::BAR0), &address);
        self.put(config(slot, header::COMMAND), &MEMORY_AND_DMA);
        address.into()
    }

    pub(crate) fn set_bus_master(&self, slot: u8, is_master: bool) {
        let bus_master = if is_master { BUS_MASTER } else { 0 };
        self.put(config(slot, header::COMMAND), &(MEMORY_SPACE | bus_master));
    }

    /// Each capability's id and address.
    pub(crate) fn capabilities(&self, slot: u8) -> Vec<(u8, u64)> {
        let mut capabilities = Vec::new();
        let mut offset: u8 = self.get(config(slot, header::CAPABILITIES));
        while offset != 0 {
            let address = config(slot, offset.into());
            offset = self.get(address + 1);
            capabilities.push((self.get(address), address));
        }
        capabilities
    }

    /// The address of the first capability with this id.
    pub(crate) fn capability(&self, slot: u8, id: u8) -> u64 {
        let mut capabilities = self.capabilities(slot).into_iter();
        let (_, address) = capabilities.find(|&(found, _)| found == id).unwrap();
        address
    }

    /// Unmasks every vector, with its own number as its data.
    pub(crate) fn enable_msix(&self, slot: u8, bar: u64) {
        let capability = self.capability(slot, capability_id::MSIX);
        let table = bar + u64::from(self.get::<u32>(capability + msix::TABLE_OFFSET));
        let last_vector = self.get::<u16>(capability + msix::CONTROL) & msix::LAST_VECTOR;
        for vector in 0..=u64::from(last_vector) {
            let entry = table + msix::ENTRY_SIZE * vector;
            self.put(entry, &ITS_TRANSLATER);
            // The high half of this write clears the vector's mask bit.
            self.put(entry + msix::ENTRY_DATA, &vector);
        }
        self.put(capability + msix::CONTROL, &msix::ENABLE);
    }
}
