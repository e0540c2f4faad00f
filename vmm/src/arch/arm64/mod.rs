//! An ARM64 machine, with its devices where QEMU's `virt` has them.

mod event_device;

use std::io;
use std::sync::Arc;

use despina_firmware::uefi::Items;
use despina_firmware::{Layout, arm64};
use parking_lot::Mutex;

use self::event_device::EventDevice;
use super::address_space::pci_high_window;
use super::parts::{BoardParts, PlatformDevices};
use crate::platform::{CodeFlash, FwCfg, GenerationId, VariableFlash};
use crate::serial::Pl011;
use crate::tpm::Crb;

pub(super) fn layout(ram_size: u64, hostmem_size: u64) -> Layout {
    let ram = arm64::RAM_START..arm64::RAM_START + ram_size;
    Layout {
        pci_high_window: pci_high_window(ram.end, hostmem_size),
        ram,
        high_ram: None,
        serial: arm64::SERIAL,
        sleep_control: None,
        pci_config: arm64::PCI_CONFIG,
        pci_low_window: arm64::PCI_LOW_WINDOW,
    }
}

pub(super) fn platform_devices(parts: &BoardParts<'_>) -> io::Result<PlatformDevices> {
    let hardware = parts.hardware;
    let hypervisor = parts.hypervisor;
    let mut devices = PlatformDevices::default();
    let bus = &mut devices.mmio;

    let serial = Pl011::new(
        hardware.serial.clone(),
        &hardware.serial_input,
        hypervisor.clone(),
        arm64::SERIAL_LINE,
    );
    bus.add_shared(arm64::SERIAL, serial);
    bus.add(arm64::CLOCK, hardware.clock.clone());
    if let Some(tpm) = &hardware.tpm {
        let crb = Crb::new(tpm.clone(), arm64::TPM.start, hardware.disk_space.clone());
        bus.add(arm64::TPM, crb);
    }

    // A guest only learns of the other devices through firmware and ACPI.
    let Some(uefi) = &hardware.uefi else {
        let lines = hypervisor.clone();
        let notify = move || lines.pulse_line(arm64::GENERATION_LINE);
        bus.add(arm64::GENERATION_ID, generation_id(parts, notify)?);
        return Ok(devices);
    };
    let code = CodeFlash::new(
        uefi.code.clone(),
        arm64::CODE_FLASH.start,
        hypervisor.clone(),
    );
    bus.add(arm64::CODE_FLASH, code);
    let variables = VariableFlash::new(
        uefi.variables.clone(),
        arm64::VARIABLE_FLASH.start,
        hypervisor.clone(),
        hardware.disk_space.clone(),
    );
    bus.add(arm64::VARIABLE_FLASH, variables);

    let items = Items::new(parts.description, parts.boot_order, uefi.kernel.clone());
    let fw_cfg = FwCfg::new(items, parts.memory.clone(), hardware.screen.clone());
    bus.add(arm64::FW_CFG, fw_cfg);

    let button = Arc::new(Mutex::new(EventDevice::new(hypervisor.clone())));
    bus.add_shared(arm64::EVENTS, button.clone());
    devices.power_button = Some(button.clone());
    let notify = move || button.lock().signal_new_generation();
    bus.add(arm64::GENERATION_ID, generation_id(parts, notify)?);
    Ok(devices)
}

fn generation_id(
    parts: &BoardParts<'_>,
    notify: impl Fn() + Send + 'static,
) -> io::Result<GenerationId> {
    GenerationId::new(
        parts.hardware.generation_id,
        parts.hardware.architecture,
        arm64::GENERATION_ID,
        parts.hypervisor.clone(),
        notify,
    )
}
