//! An ARM64 machine, with its devices where QEMU's `virt` has them.

#[cfg(any(test, target_arch = "aarch64"))]
mod access;
#[cfg(target_arch = "aarch64")]
mod cache;
#[cfg(target_arch = "aarch64")]
mod cpu;
mod event_device;
#[cfg(test)]
mod fuzz;
#[cfg(target_arch = "aarch64")]
pub(crate) mod kvm;
#[cfg(target_arch = "aarch64")]
mod pmu;
#[cfg(any(test, target_arch = "aarch64"))]
mod translation;

use std::sync::Arc;

use despina_firmware::uefi::{BootDevice, Items};
use despina_firmware::{Layout, arm64};
use parking_lot::Mutex;

use self::event_device::EventDevice;
use super::high_window;
use crate::platform::{CodeFlash, FwCfg, VariableFlash};
use crate::serial::Pl011;
use crate::tpm::Crb;
use crate::{Board, Hardware, Hypervisor};

pub(super) fn layout(ram_size: u64, hostmem_size: u64) -> Layout {
    let ram = arm64::RAM_START..arm64::RAM_START + ram_size;
    Layout {
        pci_high_window: high_window(ram.end, hostmem_size),
        ram,
        high_ram: None,
        serial: arm64::SERIAL,
        sleep_control: None,
        pci_config: arm64::PCI_CONFIG,
        pci_low_window: arm64::PCI_LOW_WINDOW,
    }
}

pub(super) fn add_platform_devices(
    board: &mut Board,
    hardware: &Hardware,
    boot_order: &[BootDevice],
    hypervisor: Arc<dyn Hypervisor>,
) {
    board.devices.add(
        arm64::SERIAL,
        Pl011::new(
            hardware.serial.clone(),
            hypervisor.clone(),
            arm64::SERIAL_LINE,
        ),
    );
    board.devices.add(arm64::CLOCK, hardware.clock.clone());
    // The guest learns of the rest through firmware and ACPI.
    let Some(uefi) = &hardware.uefi else { return };

    board.devices.add(
        arm64::CODE_FLASH,
        CodeFlash::new(uefi.code.clone(), arm64::CODE_FLASH.start, &*hypervisor),
    );
    let variables = VariableFlash::new(
        uefi.variables.clone(),
        arm64::VARIABLE_FLASH.start,
        hypervisor.clone(),
        board.room.clone(),
    );
    board.devices.add(arm64::VARIABLE_FLASH, variables);
    let items = Items::new(&board.description, boot_order, uefi.kernel.clone());
    board.devices.add(
        arm64::FW_CFG,
        FwCfg::new(items, board.memory.clone(), hardware.screen.clone()),
    );

    let button = Arc::new(Mutex::new(EventDevice::new(hypervisor)));
    board.devices.add_shared(arm64::EVENTS, button.clone());
    board.power_button = Some(button);
    if let Some(tpm) = &hardware.tpm {
        board.devices.add(
            arm64::TPM,
            Crb::new(tpm.clone(), arm64::TPM.start, board.room.clone()),
        );
    }
}
