//! The devices that both kinds of machine have, in AML.

use std::ops::Range;

use acpi_tables::Aml;
use acpi_tables::aml::{
    And, Arg, BufferData, CreateDWordField, Else, Local, Or, Package, PackageBuilder, Path,
    ResourceTemplate, Return, Store, Uuid, ZERO,
};

use super::aml::{
    Code, Trigger, code, constant_dsm, device, if_equal, if_not_equal, interrupt, method, name,
    registers, resources, serialized_method,
};
use crate::numbers::saturating_u32;
use crate::{Architecture, Description};

const PCI_SLOT_COUNT: u32 = 32;
const INTX_PIN_COUNT: u32 = 4;

// The UUIDs that say which interface a call of `_OSC` or `_DSM` belongs to.
const PCI_HOST_BRIDGE_OSC: &str = "33DB4D5B-1FF7-401C-9657-7441C03DD766";
const PCI_DSM: &str = "E5C937D0-3553-4D7A-9117-EA4D19C3434D";
const PHYSICAL_PRESENCE_DSM: &str = "3DDDFAA6-361B-4EB4-A424-8D10089D1653";

pub(super) fn cpus(machine: &Description) -> Code {
    (0..saturating_u32(machine.processors.ids.len()))
        .map(|uid| device(&format!("C{uid:03X}"), "ACPI0007", uid, &[]))
        .collect()
}

fn link_name(index: u32) -> String {
    format!("L{index:03}")
}

/// Declares a link device for each of INTx's four lines. The wiring is fixed, so the methods that
/// would change a link do nothing.
pub(super) fn interrupt_links(architecture: Architecture, first_line: u32) -> Code {
    // The architectures differ as they do on QEMU. Windows x64 disables links that it does not use.
    let (trigger, disable) = match architecture {
        Architecture::Arm64 => (Trigger::Level, Code::default()),
        Architecture::X86_64 => (Trigger::SharedLevel, method("_DIS", 0, &[])),
    };
    let link = |index| {
        let line = interrupt(first_line + index, trigger);
        let possible = name("_PRS", &ResourceTemplate::new(vec![&line]));
        let current = resources(&[&line]);
        let set = method("_SRS", 1, &[]);
        let contents = code(&[&possible, &current, &disable, &set]);
        device(&link_name(index), "PNP0C0F", index, &[&contents])
    };
    (0..INTX_PIN_COUNT).map(link).collect()
}

/// Declares the PCI host bridge. `contents` must include the resources that are its windows.
pub(super) fn pci_root(contents: &[&dyn Aml]) -> Code {
    let only_function_0 = BufferData::new(vec![1]);
    let common = code(&[
        &name("_CID", &"PNP0A03"),
        &name("_SEG", &ZERO),
        &name("_BBN", &ZERO),
        &name("_PRT", &pci_routing_table()),
        &pci_osc(),
        &constant_dsm(PCI_DSM, &[&only_function_0]),
    ]);
    device("PCI0", "PNP0A08", 0, &[&common, &code(contents)])
}

/// Says which link each pin of each slot is wired to (ACPI 6.5, section 6.2.13).
fn pci_routing_table() -> PackageBuilder {
    const ANY_FUNCTION: u32 = 0xffff;

    let mut routes = PackageBuilder::new();
    for slot in 0..PCI_SLOT_COUNT {
        let address = slot << 16 | ANY_FUNCTION;
        for pin in 0..INTX_PIN_COUNT {
            let link = Path::new(&link_name((slot + pin) % INTX_PIN_COUNT));
            routes.add_element(&Package::new(vec![&address, &pin, &link, &ZERO]));
        }
    }
    routes
}

/// Declares the method by which the guest asks for control of PCI Express's features (PCI Firmware
/// 3.0, section 4.5).
fn pci_osc() -> Code {
    // The guest may control hot-plug, power events, errors and the capability structure.
    const GRANTED: u8 = 0x1f;
    // The offsets of two fields of the capabilities buffer.
    const STATUS_OFFSET: u8 = 0;
    const CONTROL_OFFSET: u8 = 8;
    // The bits of the status field.
    const UNRECOGNIZED_UUID: u8 = 1 << 2;
    const UNRECOGNIZED_REVISION: u8 = 1 << 3;
    const CAPABILITIES_MASKED: u8 = 1 << 4;

    let uuid = Arg(0);
    let revision = Arg(1);
    let capabilities = Arg(3);
    let status = Path::new("CDW1");
    let control = Path::new("CDW3");
    let granted = Local(0);
    let report = |problem: u8| code(&[&Or::new(&status, &status, &problem)]);

    let negotiate = code(&[
        &CreateDWordField::new(&control, &capabilities, &CONTROL_OFFSET),
        &And::new(&granted, &control, &GRANTED),
        &if_not_equal(&revision, &1_u8, &[&report(UNRECOGNIZED_REVISION)]),
        &if_not_equal(&control, &granted, &[&report(CAPABILITIES_MASKED)]),
        &Store::new(&control, &granted),
    ]);
    let body = code(&[
        &CreateDWordField::new(&status, &capabilities, &STATUS_OFFSET),
        &if_equal(&uuid, &Uuid::new(PCI_HOST_BRIDGE_OSC), &[&negotiate]),
        &Else::new(vec![&report(UNRECOGNIZED_UUID)]),
        &Return::new(&capabilities),
    ]);
    // The method creates named fields, so two calls must not overlap.
    serialized_method("_OSC", 4, &[&body])
}

/// Declares the TPM, if the machine has one.
pub(super) fn tpm(machine: &Description, range: &Range<u64>) -> Code {
    const PRESENT_AND_WORKING: u8 = 0x0f;

    if !machine.has_tpm {
        return Code::default();
    }
    let contents = code(&[
        &name("_STA", &PRESENT_AND_WORKING),
        &resources(&[&registers(range)]),
        &physical_presence_interface(),
    ]);
    device("TPM0", "MSFT0101", 0, &[&contents])
}

/// Declares TCG's physical presence interface 1.3, section 8.1. Our firmware takes no such
/// requests, and each function says so.
fn physical_presence_interface() -> Code {
    let success = 0_u8;
    let not_implemented = 1_u8;
    constant_dsm(
        PHYSICAL_PRESENCE_DSM,
        &[
            // Which functions exist: 0 to 8.
            &BufferData::new(vec![0xff, 0x01]),
            // The version of the interface.
            &"1.3",
            // Submit a request.
            &not_implemented,
            // The pending request: none.
            &Package::new(vec![&success, &ZERO]),
            // What makes firmware act on one: a reboot.
            &2_u8,
            // The last request and its result: none.
            &Package::new(vec![&success, &ZERO, &ZERO]),
            // Set the language, for which this number means "not implemented".
            &3_u8,
            // Submit a request with a parameter.
            &not_implemented,
            // Whether an operation is allowed, for which zero means "not implemented".
            &ZERO,
        ],
    )
}
