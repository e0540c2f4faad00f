//! Short ways to write AML, the byte code in which the DSDT describes devices. Ours stays plain and
//! close to QEMU's, because Windows has an interpreter of its own that we cannot test against.

use std::ops::Range;

use acpi_tables::aml::{
    AddressSpace, AddressSpaceCacheable, Arg, BufferData, Device, Equal, If, Interrupt,
    Memory32Fixed, Method, Name, NotEqual, ResourceTemplate, Return, Uuid,
};
use acpi_tables::{Aml, AmlSink};

use crate::numbers::{range_size, saturating_u32};

const READ_WRITE: bool = true;

/// AML that has been encoded, and so borrows nothing.
#[derive(Default)]
pub(super) struct Code(pub(super) Vec<u8>);

impl Aml for Code {
    fn to_aml_bytes(&self, sink: &mut dyn AmlSink) {
        sink.vec(&self.0);
    }
}

impl FromIterator<Self> for Code {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        Self(parts.into_iter().flat_map(|part| part.0).collect())
    }
}

/// Encodes terms one after another.
pub(super) fn code(terms: &[&dyn Aml]) -> Code {
    let mut bytes = Vec::new();
    for term in terms {
        term.to_aml_bytes(&mut bytes);
    }
    Code(bytes)
}

pub(super) fn name(name: &str, value: &dyn Aml) -> Name {
    Name::new(name.into(), value)
}

/// Declares a device. Windows stops with bug check 0xA5 if two devices share both ids.
pub(super) fn device(
    path: &str,
    hardware_id: &'static str,
    unique_id: u32,
    contents: &[&dyn Aml],
) -> Code {
    let ids = code(&[&name("_HID", &hardware_id), &name("_UID", &unique_id)]);
    code(&[&Device::new(path.into(), vec![&ids, &code(contents)])])
}

pub(super) fn method(name: &str, argument_count: u8, body: &[&dyn Aml]) -> Code {
    code(&[&Method::new(
        name.into(),
        argument_count,
        false,
        body.to_vec(),
    )])
}

/// Declares a method whose calls never overlap.
pub(super) fn serialized_method(name: &str, argument_count: u8, body: &[&dyn Aml]) -> Code {
    code(&[&Method::new(
        name.into(),
        argument_count,
        true,
        body.to_vec(),
    )])
}

pub(super) fn if_equal(left: &dyn Aml, right: &dyn Aml, body: &[&dyn Aml]) -> Code {
    code(&[&If::new(&Equal::new(left, right), body.to_vec())])
}

pub(super) fn if_not_equal(left: &dyn Aml, right: &dyn Aml, body: &[&dyn Aml]) -> Code {
    code(&[&If::new(&NotEqual::new(left, right), body.to_vec())])
}

/// Declares a device's current resources.
pub(super) fn resources(list: &[&dyn Aml]) -> Name {
    name("_CRS", &ResourceTemplate::new(list.to_vec()))
}

/// Describes a device's memory-mapped registers, which must be below 4 GiB.
pub(super) fn registers(range: &Range<u64>) -> Memory32Fixed {
    let base = saturating_u32(range.start);
    let length = saturating_u32(range_size(range));
    Memory32Fixed::new(READ_WRITE, base, length)
}

/// How a device uses its interrupt line. All of our lines are active when they are high.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trigger {
    Edge,
    Level,
    SharedLevel,
}

pub(super) fn interrupt(line: u32, trigger: Trigger) -> Interrupt {
    let is_consumer = true;
    let is_edge_triggered = trigger == Trigger::Edge;
    let is_active_low = false;
    let is_shared = trigger == Trigger::SharedLevel;
    Interrupt::new(
        is_consumer,
        is_edge_triggered,
        is_active_low,
        is_shared,
        line,
    )
}

/// Describes a window of a PCI bus, with 32-bit fields if it ends below 4 GiB.
pub(super) fn memory_window(range: &Range<u64>) -> Code {
    let uncached = AddressSpaceCacheable::NotCacheable;
    let last = range.end - 1;
    if let Ok(last) = u32::try_from(last) {
        let first = saturating_u32(range.start);
        let window = AddressSpace::new_memory(uncached, READ_WRITE, first, last, None);
        code(&[&window])
    } else {
        let window = AddressSpace::new_memory(uncached, READ_WRITE, range.start, last, None);
        code(&[&window])
    }
}

/// Declares a `_DSM` whose functions, numbered from zero, each return a constant. Function 0
/// returns a bit for each function that exists.
pub(super) fn constant_dsm(uuid: &str, results: &[&dyn Aml]) -> Code {
    let requested_uuid = Arg(0);
    let requested_function = Arg(2);

    let cases: Code = (0_u8..)
        .zip(results)
        .map(|(index, &result)| if_equal(&requested_function, &index, &[&Return::new(result)]))
        .collect();
    let dispatch = if_equal(&requested_uuid, &Uuid::new(uuid), &[&cases]);
    let no_functions = BufferData::new(vec![0]);
    method("_DSM", 4, &[&dispatch, &Return::new(&no_functions)])
}
