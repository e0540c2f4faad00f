//! The x86-64 machine's devices, in AML. Its only sleep state is off: Triton cannot resume from any
//! other.

use std::ops::Range;

use acpi_tables::aml::{AddressSpace, Device, IO, Name, Package, Scope, ZERO};

use super::length;
use crate::acpi::aml::{Code, code, device, memory_window, name, resources};
use crate::acpi::devices::{cpus, interrupt_links, pci_root, tpm};
use crate::x86_64::{self, PCI_CONFIG_PORTS, SOFT_OFF};
use crate::{Description, Layout};

pub(super) fn describe(machine: &Description) -> Code {
    let devices = code(&[
        &cpus(machine),
        &interrupt_links(machine.architecture, x86_64::FIRST_INTX_LINE),
        &pci(&machine.layout),
        // Guests only use ECAM if the motherboard claims it.
        &device(
            "RES0",
            "PNP0C01",
            0,
            &[&resources(&[&memory_window(&machine.layout.pci_config)])],
        ),
        &tpm(machine, &x86_64::TPM),
    ]);
    let power_off = name(
        "_S5_",
        &Package::new(vec![&SOFT_OFF, &SOFT_OFF, &ZERO, &ZERO]),
    );
    code(&[&Scope::new("\\_SB_".into(), vec![&devices]), &power_off])
}

fn fixed_ports(ports: &Range<u16>) -> IO {
    IO::new(ports.start, ports.start, 1, length(ports))
}

fn pci(layout: &Layout) -> Code {
    let (low, ecam) = (&layout.pci_low_window, &layout.pci_config);
    let windows = [
        low.start..ecam.start.min(low.end),
        ecam.end.max(low.start)..low.end,
        layout.pci_high_window.clone(),
    ];
    let windows: Code = windows
        .iter()
        .filter(|window| !window.is_empty())
        .map(memory_window)
        .collect();
    let windows = resources(&[
        &AddressSpace::new_bus_number(0, u16::from(layout.last_pci_bus())),
        &fixed_ports(&PCI_CONFIG_PORTS),
        &AddressSpace::new_io(0, PCI_CONFIG_PORTS.start - 1, None),
        &AddressSpace::new_io(PCI_CONFIG_PORTS.end, u16::MAX, None),
        &windows,
    ]);
    let address = name("_ADR", &(u32::from(x86_64::LPC_SLOT) << 16));
    let serial = device(
        "COM1",
        "PNP0501",
        1,
        &[&isa_resources(&x86_64::SERIAL_PORTS, x86_64::SERIAL_LINE)],
    );
    let clock = device(
        "RTC_",
        "PNP0B00",
        0,
        &[&isa_resources(&x86_64::CLOCK_PORTS, x86_64::CLOCK_LINE)],
    );
    pci_root(&[
        &windows,
        &Device::new("ISA_".into(), vec![&address, &serial, &clock]),
    ])
}

fn isa_resources(ports: &Range<u16>, line: u32) -> Name {
    // ACPI 6.5, section 6.4.2.1. With no flags, it is a rising edge.
    const IRQ: u8 = 0x22;
    resources(&[&fixed_ports(ports), &Code(fields![IRQ, 1_u16 << line])])
}
