//! The lists that give a stage's registers their names and types.

use super::container::{Chunk, Container, Part, Tag};
use super::encode::{Words, length};
use super::error::{ErrorKind, Quantity, ShaderError};
use super::operand::Mask;
use super::reader::{Reader, to_words};
use super::system_value;

/// For inputs, outputs and patch constants alike.
pub(crate) const REGISTERS: u32 = 32;
pub(crate) const STREAMS: u32 = 4;
/// One for each component of each stream.
const MAX_ELEMENTS: u32 = STREAMS * REGISTERS * 4;
/// For depth, coverage and the like, which have registers of their own.
const NO_REGISTER: u32 = u32::MAX;
/// The component types are unknown, unsigned, signed and float.
pub(crate) const UNSIGNED: u32 = 1;
pub(crate) const FLOAT: u32 = 3;
pub(crate) const MAX_DISTANCES: u32 = 8;

/// Some components of each register.
pub(crate) type Masks = [Mask; REGISTERS as usize];

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Element<'a> {
    pub(crate) offset: usize,
    pub(crate) stream: u32,
    pub(crate) name: &'a [u8],
    pub(crate) index: u32,
    pub(crate) system_value: u32,
    pub(crate) component_type: u32,
    pub(crate) register: Option<u32>,
    pub(crate) mask: Mask,
    /// The components that an input reads, or that an output never writes.
    pub(crate) usage: Mask,
    pub(crate) precision: u32,
}

fn has_streams(tag: Tag) -> bool {
    matches!(tag, [.., b'1' | b'5'])
}

fn has_precisions(tag: Tag) -> bool {
    matches!(tag, [.., b'1'])
}

impl<'a> Element<'a> {
    fn read(reader: &mut Reader<'a>, chunk: Chunk<'a>) -> Result<Self, ErrorKind> {
        let offset = reader.offset;
        let stream = if has_streams(chunk.tag) {
            reader.word()?
        } else {
            0
        };
        let name = chunk.body.name_at(reader.word()?)?;
        let (index, system_value, component_type) =
            (reader.word()?, reader.word()?, reader.word()?);
        let (register, masks) = (
            Some(reader.word()?).filter(|&it| it != NO_REGISTER),
            reader.word()?,
        );
        let (mask, usage) = (Mask::new(masks), Mask::new(masks >> 8));
        let precision = if has_precisions(chunk.tag) {
            reader.word()?
        } else {
            0
        };
        let element = Self {
            offset,
            stream,
            name,
            index,
            system_value,
            component_type,
            register,
            mask,
            usage,
            precision,
        };
        Quantity::Stream.require(stream < STREAMS)?;
        Quantity::ComponentType.require(component_type <= FLOAT)?;
        Quantity::ElementRegister
            .require(register.map_or(!element.is_distance(), |register| register < REGISTERS))?;
        Ok(element)
    }

    pub(crate) fn is_distance(&self) -> bool {
        matches!(
            self.system_value,
            system_value::CLIP_DISTANCE | system_value::CULL_DISTANCE
        )
    }

    /// How many clip and cull distances it holds.
    pub(crate) fn distances(&self) -> u32 {
        if self.is_distance() {
            self.mask.count()
        } else {
            0
        }
    }
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Signature<'a> {
    tag: Tag,
    pub(crate) elements: Vec<Element<'a>>,
}

impl<'a> Signature<'a> {
    pub(crate) fn empty(tag: Tag) -> Self {
        Self {
            tag,
            elements: Vec::new(),
        }
    }

    pub(crate) fn read(chunk: Chunk<'a>) -> Result<Self, ShaderError> {
        let mut reader = chunk.body;
        let count = reader.item(|header| {
            // DXVK takes the elements to follow, wherever the header says they are.
            let (count, _first_element) = (header.word()?, header.word()?);
            Quantity::ElementCount
                .require(count <= MAX_ELEMENTS)
                .map(|()| count)
        })?;
        let mut distances = [0; STREAMS as usize];
        let mut read_element = |reader: &mut Reader<'a>| {
            let element = Element::read(reader, chunk)?;
            let distances = &mut distances[element.stream as usize];
            *distances += element.distances();
            Quantity::ClipAndCullDistances
                .require(*distances <= MAX_DISTANCES)
                .map(|()| element)
        };
        let elements = (0..count)
            .map(|_| reader.item(&mut read_element))
            .collect::<Result<_, _>>()?;
        Ok(Self {
            tag: chunk.tag,
            elements,
        })
    }

    pub(crate) fn to_chunk(&self) -> (Tag, Words) {
        let (has_streams, has_precisions) = (has_streams(self.tag), has_precisions(self.tag));
        let count = length(&self.elements);
        let first_name = 2 + count * (6 + u32::from(has_streams) + u32::from(has_precisions));
        let (mut words, mut names) = (vec![count, 8], Words::new());
        for element in &self.elements {
            words.extend(has_streams.then_some(element.stream));
            words.extend([
                4 * (first_name + length(&names)),
                element.index,
                element.system_value,
            ]);
            words.extend([
                element.component_type,
                element.register.unwrap_or(NO_REGISTER),
            ]);
            words.push(element.mask.0 | element.usage.0 << 8);
            words.extend(has_precisions.then_some(element.precision));
            names.extend(to_words(&[element.name, b"\0"].concat()));
        }
        (self.tag, [words, names].concat())
    }

    /// Those of any stream.
    pub(crate) fn in_register(&self, register: u32) -> impl Iterator<Item = &Element<'a>> {
        self.elements
            .iter()
            .filter(move |element| element.register == Some(register))
    }

    /// One more than the highest register.
    pub(crate) fn extent(&self) -> u32 {
        self.elements
            .iter()
            .filter_map(|element| element.register)
            .max()
            .map_or(0, |highest| highest + 1)
    }
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Signatures<'a> {
    pub(crate) inputs: Signature<'a>,
    pub(crate) outputs: Signature<'a>,
    pub(crate) patch_constants: Signature<'a>,
}

impl<'a> Signatures<'a> {
    /// One that the container lacks is empty.
    pub(crate) fn read(container: &Container<'a>) -> Result<Self, ShaderError> {
        let read = |part, tag: &Tag| {
            container
                .part(part)
                .map_or(Ok(Signature::empty(*tag)), Signature::read)
        };
        Ok(Self {
            inputs: read(Part::Inputs, b"ISGN")?,
            outputs: read(Part::Outputs, b"OSGN")?,
            patch_constants: read(Part::PatchConstants, b"PCSG")?,
        })
    }
}
