//! An x86-64 machine. With firmware, it is as much of QEMU's `q35` as OVMF and Windows need.
//! Without, it is for the test image, which cannot reach ports.

mod chipset;
mod cmos;
mod hpet;
mod pm_timer;
mod power;
mod smm;

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use despina_firmware::Layout;
use despina_firmware::uefi::Items;
use despina_firmware::x86_64::{self, LOW_RAM_SIZE, PCI_HIGH_WINDOW_SIZE};
use despina_gpu::HostmemMapper;
use parking_lot::Mutex;

use self::chipset::ConfigPorts;
pub(super) use self::chipset::bridges;
use self::cmos::Cmos;
use self::hpet::Hpet;
use self::pm_timer::PmTimer;
use self::power::{Pm1Registers, PowerSwitch};
use self::smm::{ApmPorts, SmiEnable};
use super::address_space::{GIB, pci_high_window};
use super::parts::{BoardParts, PlatformDevices};
use crate::pci::Routes;
use crate::platform::{CodeFlash, FwCfg, FwCfgPorts, GenerationId, VariableFlash};
use crate::serial::Ns16550;
use crate::tpm::Crb;
use crate::worker::Ticking;
use crate::{Hardware, Uefi};

/// RAM that does not fit below the PCI hole goes on from here.
const HIGH_RAM_START: u64 = 4 * GIB;

// The machine without firmware.
const BARE_PCI_CONFIG: Range<u64> = 0xb000_0000..0xb100_0000;
const BARE_PCI_LOW_WINDOW: Range<u64> = 0xc000_0000..0xfeb0_0000;
const BARE_SERIAL: Range<u64> = 0xfeb0_0000..0xfeb0_0008;
const BARE_SLEEP_CONTROL: u64 = 0xfeb0_1000;

const KEYBOARD_COMMAND_PORT: Range<u16> = 0x64..0x65;
const SYSTEM_CONTROL_PORT: Range<u16> = 0x92..0x93;

pub(super) fn layout(hardware: &Hardware) -> Layout {
    let ram = 0..hardware.ram_size.min(LOW_RAM_SIZE);
    let high_ram = match hardware.ram_size - ram.end {
        0 => None,
        size => Some(HIGH_RAM_START..HIGH_RAM_START + size),
    };
    let ram_end = high_ram.as_ref().unwrap_or(&ram).end;

    if hardware.uefi.is_none() {
        return Layout {
            ram,
            high_ram,
            serial: BARE_SERIAL,
            sleep_control: Some(BARE_SLEEP_CONTROL),
            pci_config: BARE_PCI_CONFIG,
            pci_low_window: BARE_PCI_LOW_WINDOW,
            pci_high_window: pci_high_window(ram_end, hardware.window.size()),
        };
    }
    // Firmware has the last word on ECAM and on the high window.
    let high_start = ram_end.next_multiple_of(PCI_HIGH_WINDOW_SIZE);
    Layout {
        ram,
        high_ram,
        pci_config: chipset::ECAM_AT_RESET,
        pci_low_window: x86_64::PCI_LOW_WINDOW,
        pci_high_window: high_start..high_start + PCI_HIGH_WINDOW_SIZE,
        ..Layout::default()
    }
}

pub(super) fn platform_devices(parts: &BoardParts<'_>) -> io::Result<PlatformDevices> {
    let hardware = parts.hardware;
    let mut devices = match &hardware.uefi {
        Some(uefi) => q35_devices(parts, uefi)?,
        None => bare_devices(parts),
    };
    if let Some(tpm) = &hardware.tpm {
        let crb = Crb::new(tpm.clone(), x86_64::TPM.start, hardware.disk_space.clone());
        devices.mmio.add(x86_64::TPM, crb);
    }
    Ok(devices)
}

fn serial_port(parts: &BoardParts<'_>) -> Arc<Mutex<Ns16550>> {
    let output = parts.hardware.serial.clone();
    let input = &parts.hardware.serial_input;
    Ns16550::new(output, input, parts.hypervisor.clone(), x86_64::SERIAL_LINE)
}

fn bare_devices(parts: &BoardParts<'_>) -> PlatformDevices {
    let mut devices = PlatformDevices::default();
    devices.mmio.add_shared(BARE_SERIAL, serial_port(parts));
    devices.mmio.add(
        BARE_SLEEP_CONTROL..BARE_SLEEP_CONTROL + 1,
        PowerSwitch::sleep_control(parts.hypervisor.clone()),
    );
    devices
}

fn q35_devices(parts: &BoardParts<'_>, uefi: &Uefi) -> io::Result<PlatformDevices> {
    let hardware = parts.hardware;
    let hypervisor = parts.hypervisor;
    let mut devices = PlatformDevices::default();
    let ports = &mut devices.ports;

    // Firmware polls the timer in each delay, so the bus should find it first.
    let timer = PmTimer::new();
    ports.add_lock_free(x86_64::TIMER_PORTS, timer.clone());
    ports.add_shared(x86_64::SERIAL_PORTS, serial_port(parts));

    let config_ports = ConfigPorts::new(parts.pci.clone(), hypervisor.clone());
    ports.add(x86_64::PCI_CONFIG_PORTS, config_ports);

    let hpet_has_legacy_lines = Arc::new(AtomicBool::new(false));
    let hpet = Hpet::new(
        timer.clone(),
        hpet_has_legacy_lines.clone(),
        hypervisor.clone(),
    );
    let mut hpet = Ticking::new("hpet", hpet, |hpet| hpet.lock().tick())?;
    hpet.ticks_after_reads = false;
    devices.mmio.add(x86_64::HPET, hpet);

    let pm1 = Pm1Registers::new(timer, hypervisor.clone());
    let pm1 = Ticking::new("acpi", pm1, |pm1| pm1.lock().tick())?;
    let alarm_events = pm1.device.clone();
    let cmos = Cmos::new(
        hardware.clock.clone(),
        hpet_has_legacy_lines,
        move || alarm_events.lock().signal_alarm(),
        hypervisor.clone(),
    );
    let cmos = Ticking::new("cmos", cmos, |cmos| cmos.lock().tick())?;
    ports.add(x86_64::CLOCK_PORTS, cmos);

    let system_control = PowerSwitch::system_control(hypervisor.clone());
    ports.add(SYSTEM_CONTROL_PORT, system_control);
    let keyboard_command = PowerSwitch::keyboard_command(hypervisor.clone());
    ports.add(KEYBOARD_COMMAND_PORT, keyboard_command);

    devices.power_button = Some(pm1.device.clone());
    let pm1_ports = x86_64::POWER_EVENT_PORTS.start..x86_64::GENERAL_EVENT_PORTS.end;
    let events = pm1.device.clone();
    ports.add(pm1_ports, pm1);

    let notify = move || events.lock().signal_new_generation();
    let id = GenerationId::new(
        hardware.generation_id,
        hardware.architecture,
        x86_64::GENERATION_ID,
        hypervisor.clone(),
        notify,
    )?;
    devices.mmio.add(x86_64::GENERATION_ID, id);

    ports.add(x86_64::FW_CFG_PORTS, FwCfgPorts(fw_cfg(parts, uefi)));

    if uefi.uses_smm {
        let enable = SmiEnable::default();
        ports.add(x86_64::SMI_ENABLE_PORTS, enable.clone());
        ports.add(x86_64::APM_PORTS, ApmPorts::new(enable, hypervisor.clone()));
    }
    add_flash(&mut devices, parts, uefi);
    Ok(devices)
}

/// The code ends at 4 GiB, where a CPU starts, and the variables lie just below it.
fn add_flash(devices: &mut PlatformDevices, parts: &BoardParts<'_>, uefi: &Uefi) {
    let bus = &mut devices.mmio;
    let code_start = x86_64::FLASH.end - uefi.code.size();
    let code = CodeFlash::new(uefi.code.clone(), code_start, parts.hypervisor.clone());
    bus.add(code_start..x86_64::FLASH.end, code);

    let variables_start = code_start - uefi.variables.rom.size();
    let variables = VariableFlash::new(
        uefi.variables.clone(),
        variables_start,
        parts.hypervisor.clone(),
        parts.hardware.disk_space.clone(),
    );
    bus.add(variables_start..code_start, variables);
    if uefi.uses_smm {
        devices.only_for_smm = variables_start..code_start;
    }
}

/// OVMF places ECAM and the BARs before it reads the ACPI tables, which must then agree with it.
fn fw_cfg(parts: &BoardParts<'_>, uefi: &Uefi) -> FwCfg {
    let mut description = parts.description.clone();
    let boot_order = parts.boot_order.to_vec();
    let kernel = uefi.kernel.clone();
    let pci = parts.pci.clone();

    let items = Items::new(&description, &boot_order, kernel.clone());
    let mut fw_cfg = FwCfg::new(items, parts.memory.clone(), parts.hardware.screen.clone());
    fw_cfg.regenerate_on_table_load(move || {
        adopt_firmware_placement(&mut description.layout, &pci.routes.read());
        Items::new(&description, &boot_order, kernel)
    });
    fw_cfg
}

/// Updates a layout with where firmware has put ECAM and the 64-bit BARs. Firmware fills its window
/// for those from the start, so the lowest BAR shows where that window is.
fn adopt_firmware_placement(layout: &mut Layout, routes: &Routes) {
    if !routes.ecam.is_empty() {
        layout.pci_config = routes.ecam.clone();
    }

    let high_bars = routes.bars().filter(|bar| bar.start >= 4 * GIB);
    let lowest = high_bars.clone().map(|bar| bar.start).min();
    let highest = high_bars.map(|bar| bar.end).max();
    if let (Some(start), Some(end)) = (lowest, highest) {
        let least_end = start.saturating_add(PCI_HIGH_WINDOW_SIZE);
        layout.pci_high_window = start..end.max(least_end);
    }
}
