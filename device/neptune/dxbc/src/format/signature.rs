//! Signatures: the lists that give a stage's input and output registers their names and types.
//!
//! A signature's chunk has a count, the offset of the first element, the elements, and their names.

use super::container::{Chunk, Container, NewChunk};
use super::encode::{Words, length};
use super::reader::{Reader, to_words};
use crate::error::{ErrorKind, Quantity, ShaderError, ensure_in_range};
use crate::spec::limits::{COMPONENTS, MAX_DISTANCES, REGISTERS, STREAMS};
use crate::spec::token::Field;
use crate::spec::{Mask, Part, Tag, system_value};

/// There can be an element for each component of each stream.
const MAX_ELEMENTS: u32 = STREAMS * REGISTERS * COMPONENTS;
/// The register of depth, coverage and the like, which have special registers.
const NO_REGISTER: u32 = u32::MAX;

/// The size in bytes of the count and the offset.
const HEADER_SIZE: u32 = 8;
/// The size in bytes of an element in the oldest layout.
const BASIC_ELEMENT_SIZE: u32 = 24;
/// The size in bytes of each field that a later layout adds.
const FIELD_SIZE: u32 = 4;
// An element's two masks share a word.
const MASK: Field = Field::new(0..4);
const USAGE: Field = Field::new(8..12);

// `D3D_REGISTER_COMPONENT_TYPE`, which runs from "unknown", through these and "signed".
pub(crate) const UNSIGNED: u32 = 1;
pub(crate) const FLOAT: u32 = 3;

/// Which optional fields a signature's elements have. The last letter of its tag tells.
#[derive(Clone, Copy)]
struct Layout {
    has_stream: bool,
    has_precision: bool,
}

impl Layout {
    fn of([.., last]: Tag) -> Self {
        Self {
            has_stream: matches!(last, b'1' | b'5'),
            has_precision: last == b'1',
        }
    }

    fn element_size(self) -> u32 {
        let added_fields = u32::from(self.has_stream) + u32::from(self.has_precision);
        BASIC_ELEMENT_SIZE + added_fields * FIELD_SIZE
    }
}

/// A named value in some components of one register, such as `TEXCOORD1` in `v2.xy`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Element<'a> {
    /// Where the element is in the container.
    pub(crate) offset: usize,
    pub(crate) stream: u32,
    /// The semantic's name.
    pub(crate) name: &'a [u8],
    /// The semantic's index.
    pub(crate) index: u32,
    pub(crate) system_value: u32,
    pub(crate) component_type: u32,
    /// `None` for a value in a special register.
    pub(crate) register: Option<u32>,
    pub(crate) mask: Mask,
    /// The components that an input reads, or that an output never writes.
    pub(crate) usage: Mask,
    pub(crate) precision: u32,
}

impl<'a> Element<'a> {
    fn read(reader: &mut Reader<'a>, chunk: Chunk<'a>) -> Result<Self, ErrorKind> {
        let layout = Layout::of(chunk.tag);
        let mut element = Self {
            offset: reader.offset,
            ..Self::default()
        };
        if layout.has_stream {
            element.stream = reader.word()?;
        }
        element.name = chunk.body.name_at(reader.word()?)?;
        element.index = reader.word()?;
        element.system_value = reader.word()?;
        element.component_type = reader.word()?;
        element.register = match reader.word()? {
            NO_REGISTER => None,
            register => Some(register),
        };
        let masks = reader.word()?;
        element.mask = Mask(MASK.get(masks));
        element.usage = Mask(USAGE.get(masks));
        if layout.has_precision {
            element.precision = reader.word()?;
        }

        ensure_in_range(element.stream < STREAMS, Quantity::Stream)?;
        ensure_in_range(element.component_type <= FLOAT, Quantity::ComponentType)?;
        let register_is_valid = match element.register {
            Some(register) => register < REGISTERS,
            None => !element.is_distance(),
        };
        ensure_in_range(register_is_valid, Quantity::ElementRegister)?;
        Ok(element)
    }

    fn write(&self, layout: Layout, name_offset: u32, words: &mut Words) {
        if layout.has_stream {
            words.push(self.stream);
        }
        words.extend([
            name_offset,
            self.index,
            self.system_value,
            self.component_type,
            self.register.unwrap_or(NO_REGISTER),
            MASK.encode(self.mask.0) | USAGE.encode(self.usage.0),
        ]);
        if layout.has_precision {
            words.push(self.precision);
        }
    }

    /// Whether the element holds clip or cull distances.
    pub(crate) fn is_distance(&self) -> bool {
        matches!(
            self.system_value,
            system_value::CLIP_DISTANCE | system_value::CULL_DISTANCE
        )
    }

    /// How many clip and cull distances the element holds.
    pub(crate) fn distance_count(&self) -> u32 {
        if self.is_distance() {
            self.mask.count()
        } else {
            0
        }
    }
}

/// A stage's inputs, its outputs, or its patch constants.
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
            let count = header.word()?;
            // DXVK takes the elements to follow, wherever the header says they are.
            let _first_element = header.word()?;
            ensure_in_range(count <= MAX_ELEMENTS, Quantity::ElementCount)?;
            Ok(count)
        })?;

        let mut signature = Self::empty(chunk.tag);
        let mut distances_by_stream = [0; STREAMS as usize];
        for _ in 0..count {
            let element = reader.item(|reader| {
                let element = Element::read(reader, chunk)?;
                let distances = &mut distances_by_stream[element.stream as usize];
                *distances += element.distance_count();
                ensure_in_range(*distances <= MAX_DISTANCES, Quantity::ClipAndCullDistances)?;
                Ok(element)
            })?;
            signature.elements.push(element);
        }
        Ok(signature)
    }

    pub(crate) fn to_chunk(&self) -> NewChunk {
        let layout = Layout::of(self.tag);
        let count = length(&self.elements);
        let first_name = HEADER_SIZE + count * layout.element_size();

        let mut body = vec![count, HEADER_SIZE];
        let mut names = Vec::new();
        for element in &self.elements {
            element.write(layout, first_name + length(&names), &mut body);
            // A name ends with a zero, and the next starts at a whole word.
            names.extend(element.name);
            names.resize((names.len() + 1).next_multiple_of(size_of::<u32>()), 0);
        }
        body.extend(to_words(&names));
        NewChunk {
            tag: self.tag,
            body,
        }
    }

    /// The elements in a register, of any stream.
    pub(crate) fn in_register(&self, register: u32) -> impl Iterator<Item = &Element<'a>> {
        self.elements
            .iter()
            .filter(move |element| element.register == Some(register))
    }

    pub(crate) fn has_register(&self, register: u32) -> bool {
        self.in_register(register).next().is_some()
    }

    /// One more than the highest register, or zero if there is none.
    pub(crate) fn extent(&self) -> u32 {
        let registers = self.elements.iter().filter_map(|element| element.register);
        registers.max().map_or(0, |highest| highest + 1)
    }

    /// Removes the elements that are in special registers.
    pub(crate) fn keep_registers_only(&mut self) {
        self.elements.retain(|element| element.register.is_some());
    }

    /// Adds an element that only takes up room. It comes last, so that no name changes its meaning.
    pub(crate) fn add_filler(&mut self, register: u32, mask: Mask) {
        let mut filler = Element {
            name: b"FILLER",
            index: COMPONENTS * register + mask.first(),
            component_type: FLOAT,
            register: Some(register),
            mask,
            ..Element::default()
        };
        if let Some(neighbour) = self.in_register(register).next() {
            filler.stream = neighbour.stream;
            filler.component_type = neighbour.component_type;
        }
        self.elements.push(filler);
    }

    /// Makes the signature span at least `extent` registers.
    pub(crate) fn extend_to(&mut self, extent: u32) {
        if self.extent() < extent {
            self.add_filler(extent - 1, Mask::ALL);
        }
    }

    /// Makes a register as wide as `needed`. DXVK gives all four components to a register that the
    /// signature lacks, so such a one is left out.
    pub(crate) fn widen(&mut self, register: u32, needed: Mask) {
        let present: Mask = self.in_register(register).map(|it| it.mask).collect();
        if self.has_register(register) && present.width() < needed.width() {
            self.add_filler(register, needed.without(present.filled()));
        }
    }
}

/// All of a shader's signatures.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Signatures<'a> {
    pub(crate) inputs: Signature<'a>,
    pub(crate) outputs: Signature<'a>,
    pub(crate) patch_constants: Signature<'a>,
}

impl<'a> Signatures<'a> {
    /// Reads the signatures. One that the container lacks is empty.
    pub(crate) fn read(container: &Container<'a>) -> Result<Self, ShaderError> {
        let read = |part, default_tag: &Tag| match container.get(part) {
            Some(chunk) => Signature::read(chunk),
            None => Ok(Signature::empty(*default_tag)),
        };
        Ok(Self {
            inputs: read(Part::Inputs, b"ISGN")?,
            outputs: read(Part::Outputs, b"OSGN")?,
            patch_constants: read(Part::PatchConstants, b"PCSG")?,
        })
    }
}
