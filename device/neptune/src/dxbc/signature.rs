//! The lists that give a stage's registers their names and types.

use super::Stage;
use super::container::{Chunk, Container, Part};
use super::flaw::{Flaw, Malformed, Quantity};
use super::operand::Mask;
use super::reader::Reader;

/// For inputs, outputs and patch constants alike.
pub(super) const REGISTERS: u32 = 32;
pub(super) const STREAMS: u32 = 4;
/// One for each component of each stream.
const MAX_ELEMENTS: u32 = STREAMS * REGISTERS * 4;
/// For depth, coverage and the like, which have registers of their own.
const NO_REGISTER: u32 = u32::MAX;
/// Unsigned, signed and float.
const COMPONENT_TYPES: [u32; 3] = [1, 2, 3];
const CLIP_AND_CULL: [u32; 2] = [2, 3];
const MAX_DISTANCES: u32 = 8;

pub(super) struct Element<'a> {
    pub(super) offset: usize,
    pub(super) stream: u32,
    pub(super) name: &'a [u8],
    pub(super) index: u32,
    pub(super) register: Option<u32>,
    pub(super) mask: Mask,
    /// A clip or cull distance.
    pub(super) is_distance: bool,
}

impl<'a> Element<'a> {
    fn read(reader: &mut Reader<'a>, chunk: Chunk<'a>) -> Result<Self, Flaw> {
        let (has_stream, has_precision) = (matches!(chunk.tag, [.., b'1' | b'5']), matches!(chunk.tag, [.., b'1']));
        let offset = reader.offset;
        let stream = if has_stream { reader.word()? } else { 0 };
        let name = chunk.body.name_at(reader.word()?)?;
        let (index, system_value, component_type) = (reader.word()?, reader.word()?, reader.word()?);
        let (register, mask) = (Some(reader.word()?).filter(|&it| it != NO_REGISTER), Mask::new(reader.word()?));
        if has_precision {
            reader.word()?;
        }
        let is_distance = CLIP_AND_CULL.contains(&system_value);
        Quantity::Stream.require(stream < STREAMS)?;
        Quantity::ComponentType.require(COMPONENT_TYPES.contains(&component_type))?;
        Quantity::ElementRegister.require(register.map_or(!is_distance, |register| register < REGISTERS))?;
        Ok(Self { offset, stream, name, index, register, mask, is_distance })
    }
}

#[derive(Default)]
pub(super) struct Signature<'a>(pub(super) Vec<Element<'a>>);

impl<'a> Signature<'a> {
    pub(super) fn read(chunk: Chunk<'a>) -> Result<Self, Malformed> {
        let mut reader = chunk.body;
        let count = reader.item(|header| {
            // DXVK takes the elements to follow, wherever the header says they are.
            let (count, _first_element) = (header.word()?, header.word()?);
            Quantity::ElementCount.require(count <= MAX_ELEMENTS).map(|()| count)
        })?;
        let mut distances = [0; STREAMS as usize];
        let mut read_element = |reader: &mut Reader<'a>| {
            let element = Element::read(reader, chunk)?;
            let distances = &mut distances[element.stream as usize];
            *distances += if element.is_distance { element.mask.count() } else { 0 };
            Quantity::ClipAndCullDistances.require(*distances <= MAX_DISTANCES).map(|()| element)
        };
        (0..count).map(|_| reader.item(&mut read_element)).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn require_registers(&self) -> Result<(), Malformed> {
        match self.0.iter().find(|element| element.register.is_none()) {
            Some(element) => Err(Flaw::OutOfRange(Quantity::ElementRegister).at(element.offset)),
            None => Ok(()),
        }
    }

    /// The components of each register, in any stream.
    pub(super) fn masks(&self) -> [Option<Mask>; REGISTERS as usize] {
        let mut masks = [None::<Mask>; REGISTERS as usize];
        for (register, mask) in self.0.iter().filter_map(|element| Some((element.register?, element.mask))) {
            masks[register as usize].get_or_insert_default().0 |= mask.0;
        }
        masks
    }

    /// One more than the highest register.
    pub(super) fn extent(&self) -> u32 {
        self.0.iter().filter_map(|element| element.register).max().map_or(0, |highest| highest + 1)
    }
}

pub(super) struct Signatures<'a> {
    pub(super) inputs: Signature<'a>,
    pub(super) outputs: Signature<'a>,
    pub(super) patch_constants: Signature<'a>,
}

impl<'a> Signatures<'a> {
    /// DXVK parses each that is there, needed or not.
    pub(super) fn read(container: &Container<'a>, stage: Stage) -> Result<Self, Malformed> {
        let read = |part, is_needed: bool| match container.part(part) {
            Err(_) if !is_needed => Ok(Signature::default()),
            chunk => Signature::read(chunk?),
        };
        let (inputs, outputs) =
            (read(Part::Inputs, stage != Stage::Compute)?, read(Part::Outputs, stage != Stage::Compute)?);
        if stage != Stage::Pixel {
            outputs.require_registers()?;
        }
        Ok(Self { inputs, outputs, patch_constants: read(Part::PatchConstants, stage == Stage::Hull)? })
    }
}
