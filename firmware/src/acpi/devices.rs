//! The devices that both kinds of machine have, in AML.

use std::ops::Range;

use acpi_tables::Aml;
use acpi_tables::aml::{
    And, Arg, BufferData, CreateDWordField, Else, If, Local, Method, NotEqual, Or, Package,
    PackageBuilder, Path, ResourceTemplate, Return, Store, Uuid, ZERO,
};

use super::aml::{
    Code, code, constant_functions, device, level_high, method, name, registers, resources,
    when_equal,
};
use crate::{Architecture, Description, dword};

pub(super) fn cpus(machine: &Description) -> Code {
    (0..dword(machine.processors.ids.len()))
        .map(|uid| device(&format!("C{uid:03X}"), "ACPI0007", uid, &[]))
        .collect()
}

fn link_name(index: u32) -> String {
    format!("L{index:03}")
}

/// The four lines of INTx. They are wired for good, so the methods that would change a link do
/// nothing.
pub(super) fn interrupt_links(architecture: Architecture, first_line: u32) -> Code {
    // These differ as they do on QEMU. Windows x64 disables the links that it does not use.
    let (is_shared, disable) = match architecture {
        Architecture::Arm64 => (false, Code::default()),
        Architecture::X86_64 => (true, method("_DIS", 0, &[])),
    };
    let link = |index| {
        let line = level_high(first_line + index, is_shared);
        let possible = name("_PRS", &ResourceTemplate::new(vec![&line]));
        let set = method("_SRS", 1, &[]);
        device(
            &link_name(index),
            "PNP0C0F",
            index,
            &[&possible, &resources(&[&line]), &disable, &set],
        )
    };
    (0..4).map(link).collect()
}

/// The contents include its windows.
pub(super) fn pci_root(contents: &[&dyn Aml]) -> Code {
    let mut routes = PackageBuilder::new();
    for (slot, pin) in (0..32_u32).flat_map(|slot| (0..4_u32).map(move |pin| (slot, pin))) {
        let (any_function, link) = (slot << 16 | 0xffff, Path::new(&link_name((slot + pin) % 4)));
        routes.add_element(&Package::new(vec![&any_function, &pin, &link, &ZERO]));
    }
    let identity = code(&[
        &name("_CID", &"PNP0A03"),
        &name("_SEG", &ZERO),
        &name("_BBN", &ZERO),
    ]);
    let no_functions = constant_functions(
        "E5C937D0-3553-4D7A-9117-EA4D19C3434D",
        &[&BufferData::new(vec![1])],
    );
    device(
        "PCI0",
        "PNP0A08",
        0,
        &[
            &identity,
            &name("_PRT", &routes),
            &pci_control(),
            &no_functions,
            &code(contents),
        ],
    )
}

/// `_OSC` (PCI Firmware 3.0, section 4.5): the guest may control hot-plug, power events, errors and
/// the capability.
fn pci_control() -> Code {
    const GRANTED: u8 = 0x1f;
    const UNKNOWN_UUID: u8 = 1 << 2;
    const UNKNOWN_REVISION: u8 = 1 << 3;
    const SOME_REFUSED: u8 = 1 << 4;
    let (status, control, granted) = (Path::new("CDW1"), Path::new("CDW3"), Local(0));
    let report = |problem: u8| code(&[&Or::new(&status, &status, &problem)]);
    let negotiate = code(&[
        &CreateDWordField::new(&control, &Arg(3), &8_u8),
        &And::new(&granted, &control, &GRANTED),
        &If::new(
            &NotEqual::new(&Arg(1), &1_u8),
            vec![&report(UNKNOWN_REVISION)],
        ),
        &If::new(
            &NotEqual::new(&control, &granted),
            vec![&report(SOME_REFUSED)],
        ),
        &Store::new(&control, &granted),
    ]);
    let body = code(&[
        &CreateDWordField::new(&status, &Arg(3), &ZERO),
        &when_equal(
            &Arg(0),
            &Uuid::new("33DB4D5B-1FF7-401C-9657-7441C03DD766"),
            &[&negotiate],
        ),
        &Else::new(vec![&report(UNKNOWN_UUID)]),
        &Return::new(&Arg(3)),
    ]);
    // It names fields, so two calls must not overlap.
    code(&[&Method::new("_OSC".into(), 4, true, vec![&body])])
}

/// With TCG's physical presence interface 1.3, section 8.1. The firmware takes no requests, and
/// this says so.
pub(super) fn tpm(machine: &Description, range: &Range<u64>) -> Code {
    if !machine.has_tpm {
        return Code::default();
    }
    let (success, not_implemented) = (0_u8, 1_u8);
    let physical_presence = constant_functions(
        "3DDDFAA6-361B-4EB4-A424-8D10089D1653",
        &[
            &BufferData::new(vec![0xff, 0x01]),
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
    );
    let present = name("_STA", &0x0f_u8);
    device(
        "TPM0",
        "MSFT0101",
        0,
        &[
            &present,
            &resources(&[&registers(range)]),
            &physical_presence,
        ],
    )
}
