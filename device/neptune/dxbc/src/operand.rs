//! Decodes an operand: a register, its indices and its components.

use std::ops::{BitAnd, BitOr, BitOrAssign};

use super::error::{ErrorKind, Quantity};
use super::reader::{Reader, WORD, bits};

/// For an instruction, however they nest. It is the size of DXVK's table, and Microsoft's compiler
/// needs fewer.
const MAX_RELATIVE_INDICES: usize = 12;

macro_rules! files {
    ($($name:ident = $number:literal,)*) => {
        /// A kind of register.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) enum File {
            $($name = $number,)*
        }

        impl File {
            fn new(number: u32) -> Option<Self> {
                match number {
                    $($number => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
}

files! {
    Temp = 0, Input = 1, Output = 2, IndexableTemp = 3, Immediate32 = 4, Immediate64 = 5, Sampler = 6, Resource = 7,
    ConstantBuffer = 8, ImmediateConstants = 9, Label = 10, PrimitiveId = 11, Depth = 12, Null = 13, Rasterizer = 14,
    OutputCoverage = 15, Stream = 16, FunctionBody = 17, FunctionTable = 18, Interface = 19, ControlPointId = 22,
    ForkInstanceId = 23, JoinInstanceId = 24, InputControlPoint = 25, OutputControlPoint = 26, PatchConstant = 27,
    DomainPoint = 28, This = 29, Uav = 30, SharedMemory = 31, ThreadId = 32, GroupId = 33, ThreadIdInGroup = 34,
    InputCoverage = 35, ThreadIndexInGroup = 36, GsInstanceId = 37, DepthGreaterEqual = 38, DepthLessEqual = 39,
    StencilRef = 41, InnerCoverage = 42,
}

/// Some of a register's four components, with x in the lowest bit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mask(pub(super) u32);

impl Mask {
    pub(crate) const X: Self = Self(1);
    pub(crate) const ALL: Self = Self(0xf);

    pub(crate) fn new(word: u32) -> Self {
        Self(bits(word, 0..4))
    }

    pub(crate) fn count(self) -> u32 {
        self.0.count_ones()
    }

    /// Up to its last component.
    pub(crate) fn width(self) -> u32 {
        u32::BITS - self.0.leading_zeros()
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// With all the components before its last.
    pub(crate) fn filled(self) -> Self {
        Self((1 << self.width()) - 1)
    }

    pub(crate) fn components(self) -> impl Iterator<Item = u32> {
        (0..4).filter(move |component| self.0 >> component & 1 != 0)
    }
}

impl BitOr for Mask {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Mask {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for Mask {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl FromIterator<Self> for Mask {
    fn from_iter<T: IntoIterator<Item = Self>>(masks: T) -> Self {
        masks.into_iter().fold(Self::default(), Self::bitor)
    }
}

/// Two bits for each component, which all name that same component.
const XYZW: u32 = 0b11_10_01_00;

#[derive(Clone, Copy, Default)]
pub(crate) struct Index {
    pub(crate) offset: u32,
    /// Whether a register's value is added to the offset.
    pub(crate) is_relative: bool,
}

impl Index {
    pub(crate) fn fixed(self) -> Option<u32> {
        (!self.is_relative).then_some(self.offset)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Operand {
    pub(crate) file: File,
    /// What it would write. It is empty for a swizzle.
    pub(crate) mask: Mask,
    /// An immediate's first word.
    pub(crate) value: u32,
    /// Where it starts and ends, from the container's start.
    pub(crate) span: (usize, usize),
    swizzle: u32,
    indices: [Index; 3],
    dimensions: usize,
}

impl Operand {
    /// Adds the operands of its relative indices to `addresses`.
    pub(crate) fn read(
        reader: &mut Reader<'_>,
        addresses: &mut Vec<Self>,
    ) -> Result<Self, ErrorKind> {
        let (start, token) = (reader.offset, reader.token()?);
        let file = File::new(bits(token, 12..20)).ok_or(ErrorKind::UnknownOperand)?;
        let (components, mask, swizzle) = match (bits(token, 0..2), bits(token, 2..4)) {
            (0, _) => (0, Mask::default(), 0),
            (1, _) => (1, Mask::X, 0),
            (2, 0) => (4, Mask::new(token >> 4), XYZW),
            (2, 1) => (4, Mask::default(), bits(token, 4..12)),
            (2, 2) => (
                4,
                Mask(1 << bits(token, 4..6)),
                bits(token, 4..6) * 0b01_01_01_01,
            ),
            _ => return Err(ErrorKind::UnknownOperand),
        };
        let value = match file {
            File::Immediate32 => reader.take(components * WORD)?.word()?,
            File::Immediate64 if components == 4 => reader.take(components * WORD)?.word()?,
            // DXVK 2 reads half of a lone double, and would take the other half for the next
            // operand.
            File::Immediate64 if components == 1 && reader.rest.len() == 2 * WORD => {
                reader.take(2 * WORD)?.word()?
            }
            File::Immediate64 => return Err(ErrorKind::WrongComponents(file)),
            _ => 0,
        };
        let mut operand = Self {
            file,
            mask,
            value,
            span: (start, start),
            swizzle,
            indices: Default::default(),
            dimensions: 0,
        };
        for dimension in 0..bits(token, 20..22) {
            let index = match bits(token >> (3 * dimension), 22..25) {
                0 => Index {
                    offset: reader.word()?,
                    is_relative: false,
                },
                2 => Index {
                    offset: 0,
                    is_relative: true,
                },
                3 => Index {
                    offset: reader.word()?,
                    is_relative: true,
                },
                _ => return Err(ErrorKind::WrongIndices(file)),
            };
            if index.is_relative {
                // Its place is taken before it is read, so that the count also limits how deep this
                // goes.
                let place = addresses.len();
                Quantity::RelativeIndexCount.require(place < MAX_RELATIVE_INDICES)?;
                addresses.push(operand);
                addresses[place] = Self::read(reader, addresses)?;
            }
            operand.indices[operand.dimensions] = index;
            operand.dimensions += 1;
        }
        operand.span.1 = reader.offset;
        Ok(operand)
    }

    /// The components that it reads to give those of `result`.
    pub(crate) fn sources(&self, result: Mask) -> Mask {
        result
            .components()
            .map(|component| Mask(1 << bits(self.swizzle >> (2 * component), 0..2)))
            .collect()
    }

    /// For a register of a vertex, that is the register's number.
    pub(crate) fn last_index(&self) -> Option<Index> {
        self.indices[..self.dimensions].last().copied()
    }

    pub(crate) fn indices<const N: usize>(&self) -> Result<[Index; N], ErrorKind> {
        self.indices[..self.dimensions]
            .try_into()
            .map_err(|_| ErrorKind::WrongIndices(self.file))
    }

    pub(crate) fn fixed(&self, index: Index) -> Result<u32, ErrorKind> {
        index.fixed().ok_or(ErrorKind::WrongIndices(self.file))
    }

    /// Its only index, which must be fixed and below `count`.
    pub(crate) fn number(&self, count: u32) -> Result<u32, ErrorKind> {
        let [index] = self.indices()?;
        let number = self.fixed(index)?;
        ErrorKind::NoSuchRegister(self.file, number)
            .unless(number < count)
            .map(|()| number)
    }

    pub(crate) fn require_file(&self, files: &[File]) -> Result<(), ErrorKind> {
        ErrorKind::WrongOperand(self.file).unless(files.contains(&self.file))
    }
}
