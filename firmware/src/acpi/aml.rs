//! Short ways to write AML. Ours stays plain and close to QEMU's, as Windows has an interpreter of
//! its own.

use std::ops::Range;

use acpi_tables::aml::{
    AddressSpace, AddressSpaceCacheable, Arg, BufferData, Device, Equal, If, Interrupt,
    Memory32Fixed, Method, Name, ResourceTemplate, Return, Uuid,
};
use acpi_tables::{Aml, AmlSink};

use crate::{dword, size};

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

pub(super) fn code(terms: &[&dyn Aml]) -> Code {
    let mut bytes = Vec::new();
    terms.iter().for_each(|term| term.to_aml_bytes(&mut bytes));
    Code(bytes)
}

pub(super) fn name(name: &str, value: &dyn Aml) -> Name {
    Name::new(name.into(), value)
}

/// Windows stops with bug check 0xA5 if two devices share both ids.
pub(super) fn device(
    path: &str,
    hardware_id: &'static str,
    unique_id: u32,
    contents: &[&dyn Aml],
) -> Code {
    code(&[&Device::new(
        path.into(),
        vec![
            &name("_HID", &hardware_id),
            &name("_UID", &unique_id),
            &code(contents),
        ],
    )])
}

pub(super) fn method(name: &str, arguments: u8, body: &[&dyn Aml]) -> Code {
    code(&[&Method::new(name.into(), arguments, false, body.to_vec())])
}

pub(super) fn when_equal(left: &dyn Aml, right: &dyn Aml, body: &[&dyn Aml]) -> Code {
    code(&[&If::new(&Equal::new(left, right), body.to_vec())])
}

pub(super) fn resources(list: &[&dyn Aml]) -> Name {
    name("_CRS", &ResourceTemplate::new(list.to_vec()))
}

pub(super) fn registers(range: &Range<u64>) -> Memory32Fixed {
    Memory32Fixed::new(true, dword(range.start), dword(size(range)))
}

pub(super) fn level_high(line: u32, is_shared: bool) -> Interrupt {
    Interrupt::new(true, false, false, is_shared, line)
}

/// A window of a PCI bus.
pub(super) fn memory_window(range: &Range<u64>) -> Code {
    let (uncached, last) = (AddressSpaceCacheable::NotCacheable, range.end - 1);
    match u32::try_from(last) {
        Ok(last) => code(&[&AddressSpace::new_memory(
            uncached,
            true,
            dword(range.start),
            last,
            None,
        )]),
        Err(_) => code(&[&AddressSpace::new_memory(
            uncached,
            true,
            range.start,
            last,
            None,
        )]),
    }
}

/// A `_DSM` whose functions, numbered from zero, each return a constant.
pub(super) fn constant_functions(uuid: &str, results: &[&dyn Aml]) -> Code {
    let cases: Code = (0_u8..)
        .zip(results)
        .map(|(index, &result)| when_equal(&Arg(2), &index, &[&Return::new(result)]))
        .collect();
    let no_functions = BufferData::new(vec![0]);
    method(
        "_DSM",
        4,
        &[
            &when_equal(&Arg(0), &Uuid::new(uuid), &[&cases]),
            &Return::new(&no_functions),
        ],
    )
}
