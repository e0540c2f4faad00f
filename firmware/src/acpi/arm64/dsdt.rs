//! The ARM64 machine's devices, in AML. It offers no sleep state: Triton cannot resume from one.

use acpi_tables::aml::{
    AddressSpace, And, Field, FieldAccessType, FieldEntry, FieldLockRule, FieldUpdateRule,
    Interrupt, Local, Method, Notify, OpRegion, OpRegionSpace, Path, Return, Scope, Store, ZERO,
};

use crate::acpi::aml::{
    Code, code, device, level_high, memory_window, method, name, registers, resources, when_equal,
};
use crate::acpi::devices::{cpus, interrupt_links, pci_root, tpm};
use crate::{Description, Layout, arm64, dword, size};

pub(super) fn describe(machine: &Description) -> Code {
    let serial = resources(&[
        &registers(&arm64::SERIAL),
        &level_high(arm64::SERIAL_LINE, false),
    ]);
    let devices = code(&[
        &cpus(machine),
        &device("COM0", "ARMH0011", 0, &[&serial]),
        &interrupt_links(machine.architecture, arm64::FIRST_INTX_LINE),
        &pci(&machine.layout),
        &power_button(),
        &tpm(machine, &arm64::TPM),
    ]);
    code(&[&Scope::new("\\_SB_".into(), vec![&devices])])
}

fn pci(layout: &Layout) -> Code {
    let ports = &arm64::PCI_IO_WINDOW;
    pci_root(&[
        // Without this, a guest may map its DMA rings uncached.
        &name("_CCA", &1_u8),
        &method("_CBA", 0, &[&Return::new(&layout.pci_config.start)]),
        &resources(&[
            &AddressSpace::new_bus_number(0, u16::from(layout.last_pci_bus())),
            &memory_window(&layout.pci_low_window),
            &AddressSpace::new_io(0, dword(size(ports) - 1), Some(dword(ports.start))),
            &memory_window(&layout.pci_high_window),
        ]),
        &device(
            "RES0",
            "PNP0C02",
            0,
            &[&resources(&[&memory_window(&layout.pci_config)])],
        ),
    ])
}

fn power_button() -> Code {
    const PRESSED: u8 = 0x80;
    let (events, button) = (Local(0), arm64::POWER_BUTTON_EVENT);
    let handler = code(&[
        &Store::new(&events, &Path::new("ESEL")),
        &when_equal(
            &And::new(&ZERO, &events, &button),
            &button,
            &[&Notify::new(&Path::new("PWRB"), &PRESSED)],
        ),
    ]);
    let (access, lock, update) = (
        FieldAccessType::DWord,
        FieldLockRule::NoLock,
        FieldUpdateRule::WriteAsZeroes,
    );
    let event_device = device(
        "GED_",
        "ACPI0013",
        0,
        &[
            &resources(&[&Interrupt::new(
                true,
                true,
                false,
                false,
                arm64::EVENTS_LINE,
            )]),
            &OpRegion::new(
                "EREG".into(),
                OpRegionSpace::SystemMemory,
                &arm64::EVENTS.start,
                &size(&arm64::EVENTS),
            ),
            &Field::new(
                "EREG".into(),
                access,
                lock,
                update,
                vec![FieldEntry::Named(*b"ESEL", 32)],
            ),
            &Method::new("_EVT".into(), 1, true, vec![&handler]),
        ],
    );
    code(&[&device("PWRB", "PNP0C0C", 0, &[]), &event_device])
}
