//! The parts of Intel's Q35 and ICH9 that OVMF needs: two bridges, and configuration space through
//! ports.

use std::ops::Range;
use std::sync::Arc;

use despina_firmware::x86_64::{FIRST_INTX_LINE, LPC_SLOT, PCI_CONFIG_PORTS, RESET_PORT};

use crate::pci::{Bridge, ConfigSpace, Identity, PciRoot, Slot};
use crate::registers::BusDevice;
use crate::{Hypervisor, PowerChange};

const INTEL: u16 = 0x8086;
const ECAM_SIZE: u64 = 256 << 20;
/// Where the host bridge has it before firmware moves it and switches it on.
pub(super) const FIRST_ECAM: Range<u64> = 0xb000_0000..0xb000_0000 + ECAM_SIZE;

pub(crate) fn bridges(hypervisor: Arc<dyn Hypervisor>) -> PciRoot {
    let mut pci = PciRoot::new(host_bridge(), hypervisor, FIRST_INTX_LINE);
    pci.add(Slot(LPC_SLOT), lpc_bridge());
    pci
}

fn host_bridge() -> Bridge {
    const PCIEXBAR: usize = 0x60;
    const ENABLE: u64 = 1;
    const BASE: u64 = 0xf_f000_0000;
    let mut config = ConfigSpace::new(Identity {
        vendor: INTEL,
        device: 0x29c0,
        revision: 0,
        class: [0x06, 0x00, 0x00],
    });
    config.define(
        PCIEXBAR,
        &FIRST_ECAM.start.to_le_bytes(),
        &(BASE | ENABLE).to_le_bytes(),
    );
    Bridge::host(config, |config| {
        match u64::from_le_bytes(config.get(PCIEXBAR)) {
            register if register & ENABLE == 0 => 0..0,
            register => register & BASE..(register & BASE) + ECAM_SIZE,
        }
    })
}

/// Its registers read back, and move nothing: ACPI's ports are always where OVMF asks for them.
fn lpc_bridge() -> Bridge {
    const COMMAND: usize = 0x04;
    const PMBASE: usize = 0x40;
    const ACPI_CNTL: usize = 0x44;
    const PIRQ_ROUTES: [usize; 2] = [0x60, 0x68];
    const RCBA: usize = 0xf0;
    let mut config = ConfigSpace::new(Identity {
        vendor: INTEL,
        device: 0x2918,
        revision: 2,
        class: [0x06, 0x01, 0x00],
    });
    // It always decodes ports and memory. Firmware would not look behind it for the serial port
    // otherwise.
    config.define(COMMAND, &[0b111, 0], &[0, 0]);
    config.define(PMBASE, &[1], &0xff80_u16.to_le_bytes());
    config.define(ACPI_CNTL, &[], &[0x87]);
    PIRQ_ROUTES
        .into_iter()
        .for_each(|offset| config.define(offset, &[0x80; 4], &[0x8f; 4]));
    config.define(RCBA, &[], &0xffff_c001_u32.to_le_bytes());
    Bridge::new(config)
}

/// PCI 3.0, section 3.2.2.3.2. The reset register lies within the address, and is told from it by
/// its width.
pub(super) struct ConfigPorts {
    address: u32,
    pci: Arc<PciRoot>,
    hypervisor: Arc<dyn Hypervisor>,
}

impl ConfigPorts {
    const ADDRESS: u64 = 0;
    const RESET: u64 = (RESET_PORT - PCI_CONFIG_PORTS.start) as u64;
    const DATA: u64 = 4;

    pub(super) fn new(pci: Arc<PciRoot>, hypervisor: Arc<dyn Hypervisor>) -> Self {
        Self {
            address: 0,
            pci,
            hypervisor,
        }
    }

    /// Where in ECAM an access to the data would be.
    fn target(&self, offset: u64) -> Option<u64> {
        const ENABLE: u32 = 1 << 31;
        let (function, register) = (self.address >> 8 & 0xffff, self.address & 0xfc);
        let byte = offset
            .checked_sub(Self::DATA)
            .filter(|_| self.address & ENABLE != 0)?;
        Some(u64::from(function << 12 | register) + byte)
    }
}

impl BusDevice for ConfigPorts {
    fn read(&mut self, offset: u64, data: &mut [u8]) {
        match (offset, data.len()) {
            (Self::ADDRESS, 4) => data.copy_from_slice(&self.address.to_le_bytes()),
            (Self::RESET, 1) => {}
            _ if self
                .target(offset)
                .is_some_and(|target| self.pci.read_config(target, data)) => {}
            _ => data.fill(0xff),
        }
    }

    fn write(&mut self, offset: u64, data: &[u8]) {
        const RESET_CPU: u8 = 1 << 2;
        match (offset, data) {
            (Self::ADDRESS, &[a, b, c, d]) => self.address = u32::from_le_bytes([a, b, c, d]),
            (Self::RESET, [value]) if value & RESET_CPU != 0 => {
                self.hypervisor.change_power(PowerChange::Reset)
            }
            _ => self
                .target(offset)
                .into_iter()
                .for_each(|target| self.pci.write_config(target, data)),
        }
    }
}
