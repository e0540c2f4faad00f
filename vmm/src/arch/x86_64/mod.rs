//! An x86-64 machine. With firmware, it is as much of QEMU's `q35` as OVMF and Windows need.
//! Without, it is for the test image, which cannot reach ports.

pub(super) mod chipset;
mod cmos;
#[cfg(target_arch = "x86_64")]
mod cpuid;
#[cfg(target_arch = "x86_64")]
mod hyperv;
#[cfg(target_arch = "x86_64")]
pub(crate) mod kvm;
mod power;
#[cfg(target_arch = "x86_64")]
mod program;

use std::io;
use std::sync::Arc;

use despina_firmware::Layout;
use despina_firmware::uefi::{BootDevice, Items};
use despina_firmware::x86_64::{self, LOW_RAM_SIZE, PCI_HIGH_WINDOW_SIZE};
use despina_gpu::HostmemMapper;

use self::chipset::ConfigPorts;
use self::cmos::Cmos;
use self::power::{PowerRegisters, Switch, Timer};
use super::{GIB, high_window};
use crate::pci::Routes;
use crate::platform::{CodeFlash, FwCfg, FwCfgPorts, VariableFlash};
use crate::serial::Ns16550;
use crate::tpm::Crb;
use crate::worker::Ticking;
use crate::{Board, Hardware, Hypervisor, Uefi};

pub(super) fn layout(hardware: &Hardware) -> Layout {
    let ram = 0..hardware.ram_size.min(LOW_RAM_SIZE);
    let high_ram =
        (hardware.ram_size > ram.end).then(|| 4 * GIB..4 * GIB + hardware.ram_size - ram.end);
    let ram_end = high_ram.as_ref().unwrap_or(&ram).end;
    if hardware.uefi.is_none() {
        return Layout {
            ram,
            high_ram,
            serial: 0xfeb0_0000..0xfeb0_0008,
            sleep_control: Some(0xfeb0_1000),
            pci_config: 0xb000_0000..0xb100_0000,
            pci_low_window: 0xc000_0000..0xfeb0_0000,
            pci_high_window: high_window(ram_end, hardware.window.size()),
        };
    }
    // Firmware has the last word on ECAM and on the high window.
    let high_start = ram_end.next_multiple_of(PCI_HIGH_WINDOW_SIZE);
    Layout {
        ram,
        high_ram,
        pci_config: chipset::FIRST_ECAM,
        pci_low_window: x86_64::PCI_LOW_WINDOW,
        pci_high_window: high_start..high_start + PCI_HIGH_WINDOW_SIZE,
        ..Layout::default()
    }
}

/// Takes over where firmware has put ECAM and the 64-bit BARs. It fills its window for those from
/// the start.
fn follow_firmware(layout: &mut Layout, routes: &Routes) {
    if !routes.ecam.is_empty() {
        layout.pci_config = routes.ecam.clone();
    }
    let high_bars = routes.bars().filter(|bar| bar.start >= 4 * GIB);
    if let Some((start, end)) = high_bars
        .clone()
        .map(|bar| bar.start)
        .min()
        .zip(high_bars.map(|bar| bar.end).max())
    {
        layout.pci_high_window = start..end.max(start.saturating_add(PCI_HIGH_WINDOW_SIZE));
    }
}

pub(super) fn add_platform_devices(
    board: &mut Board,
    hardware: &Hardware,
    boot_order: Vec<BootDevice>,
    hypervisor: Arc<dyn Hypervisor>,
) -> io::Result<()> {
    let serial = Ns16550::new(
        hardware.serial.clone(),
        hypervisor.clone(),
        x86_64::SERIAL_LINE,
    );
    let Some(uefi) = &hardware.uefi else {
        let layout = &board.description.layout;
        board.devices.add(layout.serial.clone(), serial);
        if let Some(address) = layout.sleep_control {
            board
                .devices
                .add(address..address + 1, Switch::sleep_control(hypervisor));
        }
        return Ok(());
    };
    // Firmware polls the timer in each delay, so the bus looks for that first.
    board
        .ports
        .add_shared(x86_64::TIMER_PORTS, Arc::new(Timer(board.uptime.clone())));
    board.ports.add(x86_64::SERIAL_PORTS, serial);
    board.ports.add(
        x86_64::PCI_CONFIG_PORTS,
        ConfigPorts::new(board.pci.clone(), hypervisor.clone()),
    );
    let cmos = Cmos::new(hardware.clock.clone(), hypervisor.clone());
    board.ports.add(
        x86_64::CLOCK_PORTS,
        Ticking::start("cmos", cmos, |cmos| cmos.lock().tick())?,
    );
    for (port, switch) in Switch::legacy_resets(&hypervisor) {
        board.ports.add(port..port + 1, switch);
    }

    let power = PowerRegisters::new(Timer(board.uptime.clone()), hypervisor.clone());
    let power = Ticking::start("acpi", power, |power| power.lock().tick())?;
    board.power_button = Some(power.device.clone());
    board.ports.add(
        x86_64::POWER_EVENT_PORTS.start..x86_64::POWER_CONTROL_PORTS.end,
        power,
    );
    if let Some(tpm) = &hardware.tpm {
        board.devices.add(
            x86_64::TPM,
            Crb::new(tpm.clone(), x86_64::TPM.start, board.room.clone()),
        );
    }
    add_flash(board, uefi, hypervisor);

    let (mut machine, pci, kernel) = (
        board.description.clone(),
        board.pci.clone(),
        uefi.kernel.clone(),
    );
    let items = Items::new(&machine, &boot_order, kernel.clone());
    let fw_cfg =
        FwCfg::new(items, board.memory.clone(), hardware.screen.clone()).revising(move || {
            follow_firmware(&mut machine.layout, &pci.routes.read());
            Items::new(&machine, &boot_order, kernel)
        });
    board.ports.add(x86_64::FW_CFG_PORTS, FwCfgPorts(fw_cfg));
    Ok(())
}

fn add_flash(
    board: &mut Board,
    Uefi {
        code, variables, ..
    }: &Uefi,
    hypervisor: Arc<dyn Hypervisor>,
) {
    let code_start = x86_64::FLASH.end - code.size();
    let start = code_start - variables.rom.size();
    board.devices.add(
        code_start..x86_64::FLASH.end,
        CodeFlash::new(code.clone(), code_start, &*hypervisor),
    );
    board.devices.add(
        start..code_start,
        VariableFlash::new(variables.clone(), start, hypervisor, board.room.clone()),
    );
}
