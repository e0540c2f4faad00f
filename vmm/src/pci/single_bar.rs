//! A function with one BAR, which its registers share with any MSI-X table, as in QEMU's NVMe and
//! xHCI.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Bar, BarKind, ConfigSpace, Identity, Interrupts, MsixLayout, PciFunction, Wiring};
use crate::registers::BusDevice;

/// Windows's NVMe driver wants its BAR aligned to this.
const BAR_SIZE: u64 = 0x4000;

/// A device that reaches memory by itself.
pub(crate) trait BusMaster: BusDevice {
    /// Without that right, which it does not have at first, it starts no work and forgets none.
    fn set_bus_master(&mut self, is_master: bool);
}

pub(crate) struct SingleBar<D> {
    pub(crate) config: ConfigSpace,
    interrupts: Arc<Mutex<Interrupts>>,
    /// The device's registers come before it.
    table: u64,
    device: D,
}

impl<D> SingleBar<D> {
    /// A conventional function, with only its pin.
    pub(crate) fn with_pin<E>(
        wiring: Wiring,
        identity: Identity,
        device: impl FnOnce(Arc<Mutex<Interrupts>>) -> Result<D, E>,
    ) -> Result<Self, E> {
        let mut config = ConfigSpace::new(identity);
        config.add_bar(Bar(0), BarKind::Memory32, BAR_SIZE);
        let interrupts = Arc::new(Mutex::new(Interrupts::pin_only(&mut config, wiring)));
        Ok(Self {
            config,
            device: device(interrupts.clone())?,
            interrupts,
            table: BAR_SIZE,
        })
    }

    /// A PCI Express function.
    pub(crate) fn new<E>(
        wiring: Wiring,
        identity: Identity,
        msix: MsixLayout,
        device: impl FnOnce(Arc<Mutex<Interrupts>>) -> Result<D, E>,
    ) -> Result<Self, E> {
        let mut config = ConfigSpace::new(identity);
        config.add_bar(msix.bar, BarKind::Memory64, BAR_SIZE);
        // Some classes of device have registers of their own before this.
        config.place_next_capability(0x70);
        let interrupts = Arc::new(Mutex::new(Interrupts::new(&mut config, wiring, msix)));
        config.add_express_capability();
        config.add_power_capability();
        Ok(Self {
            config,
            device: device(interrupts.clone())?,
            interrupts,
            table: msix.table.into(),
        })
    }
}

impl<D: BusMaster> PciFunction for SingleBar<D> {
    fn config(&self) -> &ConfigSpace {
        &self.config
    }

    fn read_config(&mut self, offset: usize, data: &mut [u8]) {
        self.config
            .set_interrupt_status(self.interrupts.lock().wants_intx());
        self.config.read(offset, data);
    }

    fn write_config(&mut self, offset: usize, data: &[u8]) {
        self.config.write(offset, data);
        self.interrupts.lock().follow(&self.config);
        self.device.set_bus_master(self.config.is_bus_master());
    }

    fn read_bar(&mut self, _: Bar, offset: u64, data: &mut [u8]) {
        if offset < self.table {
            self.device.read(offset, data)
        } else {
            self.interrupts.lock().read_table(offset, data)
        }
    }

    fn write_bar(&mut self, _: Bar, offset: u64, data: &[u8]) {
        if offset < self.table {
            self.device.write(offset, data)
        } else {
            self.interrupts.lock().write_table(offset, data)
        }
    }
}
