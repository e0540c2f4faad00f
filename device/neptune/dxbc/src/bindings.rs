//! Constant buffers, samplers, resources and shared memory: each is declared once, and used as what
//! it is.

use std::collections::HashMap;

use super::error::{ErrorKind, Quantity};
use super::instruction::Instruction;
use super::opcode::Opcode;
use super::operand::{File, Index, Mask, Operand};
use super::reader::{WORD, bits};

/// In vectors of four words.
pub(crate) const MAX_CONSTANTS: u32 = 4096;
const MAX_SHARED_BYTES: u32 = 32 << 10;

fn slot_count(file: File) -> u32 {
    match file {
        File::ConstantBuffer => 14,
        File::Sampler => 16,
        File::Resource => 128,
        File::Uav => 64,
        _ => MAX_SHARED_BYTES / 4,
    }
}

/// What an instruction does with a binding.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Sampler,
    Filter,
    Gather,
    Load,
    LoadSample,
    TextureSize,
    BufferSize,
    Samples,
    TypedUav,
    LoadRaw,
    StoreRaw,
    LoadStructured,
    StoreStructured,
    Atomic,
    Exchange,
    Counter,
}

/// An array is used as its elements are.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Buffer,
    Line,
    Plane,
    Multisampled,
    Volume,
    Cube,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// A constant buffer or a sampler.
    Plain,
    Typed {
        shape: Shape,
        holds_integers: bool,
    },
    Raw,
    Structured,
}

impl Kind {
    fn typed(instruction: &Instruction<'_>, file: File) -> Result<Self, ErrorKind> {
        let shape = match (instruction.control(11..16), file) {
            (1, _) => Shape::Buffer,
            (2 | 7, _) => Shape::Line,
            (3 | 8, _) => Shape::Plane,
            (4 | 9, File::Resource) => Shape::Multisampled,
            (5, _) => Shape::Volume,
            (6 | 10, File::Resource) => Shape::Cube,
            _ => return Err(ErrorKind::OutOfRange(Quantity::ResourceDimension)),
        };
        let holds_integers = match bits(instruction.words[0], 0..4) {
            // Signed, unsigned and mixed.
            3 | 4 | 6 => true,
            // Normalised and float.
            1 | 2 | 5 => false,
            _ => return Err(ErrorKind::OutOfRange(Quantity::ReturnType)),
        };
        Ok(Self::Typed {
            shape,
            holds_integers,
        })
    }

    fn structured(stride: u32) -> Result<Self, ErrorKind> {
        Quantity::Stride
            .require(stride > 0 && stride.is_multiple_of(4))
            .map(|()| Self::Structured)
    }
}

impl Access {
    fn files(self) -> &'static [File] {
        match self {
            Self::Sampler => &[File::Sampler],
            Self::Filter | Self::Gather | Self::Load | Self::LoadSample | Self::Samples => {
                &[File::Resource]
            }
            Self::TextureSize | Self::BufferSize => &[File::Resource, File::Uav],
            Self::TypedUav | Self::Counter => &[File::Uav],
            Self::LoadRaw | Self::LoadStructured => {
                &[File::Resource, File::Uav, File::SharedMemory]
            }
            Self::StoreRaw | Self::StoreStructured | Self::Atomic | Self::Exchange => {
                &[File::Uav, File::SharedMemory]
            }
        }
    }

    fn suits(self, kind: Kind) -> bool {
        let is_one_of =
            |shapes: &[Shape]| matches!(kind, Kind::Typed { shape, .. } if shapes.contains(&shape));
        match self {
            Self::Sampler | Self::Exchange | Self::Counter => true,
            Self::Filter => is_one_of(&[Shape::Line, Shape::Plane, Shape::Volume, Shape::Cube]),
            Self::Gather => is_one_of(&[Shape::Plane, Shape::Cube]),
            Self::Load => is_one_of(&[Shape::Buffer, Shape::Line, Shape::Plane, Shape::Volume]),
            Self::LoadSample => is_one_of(&[Shape::Plane, Shape::Multisampled]),
            Self::TextureSize | Self::Samples => {
                matches!(kind, Kind::Typed { shape, .. } if shape != Shape::Buffer)
            }
            Self::TypedUav => matches!(kind, Kind::Typed { .. }),
            Self::BufferSize => {
                is_one_of(&[Shape::Buffer]) || matches!(kind, Kind::Raw | Kind::Structured)
            }
            Self::LoadRaw | Self::StoreRaw => kind == Kind::Raw,
            Self::LoadStructured | Self::StoreStructured => kind == Kind::Structured,
            Self::Atomic => !matches!(
                kind,
                Kind::Typed {
                    holds_integers: false,
                    ..
                }
            ),
        }
    }
}

#[derive(Default)]
pub(crate) struct Bindings {
    declared: HashMap<(File, u32), Kind>,
    shared_bytes: u32,
    has_immediate_constants: bool,
    /// A class's methods find its bindings through `this`, so their slots are not known until it
    /// runs.
    has_read_this: bool,
}

impl Bindings {
    pub(crate) fn declare(&mut self, instruction: &Instruction<'_>) -> Result<(), ErrorKind> {
        let (operand, [size, count, _]) = (&instruction.operands[0], instruction.words);
        let (file, kind) = match instruction.opcode() {
            Opcode::DclConstantBuffer => (File::ConstantBuffer, Kind::Plain),
            Opcode::DclSampler => (File::Sampler, Kind::Plain),
            Opcode::DclResource => (File::Resource, Kind::typed(instruction, File::Resource)?),
            Opcode::DclResourceRaw => (File::Resource, Kind::Raw),
            Opcode::DclResourceStructured => (File::Resource, Kind::structured(size)?),
            Opcode::DclUavTyped => (File::Uav, Kind::typed(instruction, File::Uav)?),
            Opcode::DclUavRaw => (File::Uav, Kind::Raw),
            Opcode::DclUavStructured => (File::Uav, Kind::structured(size)?),
            Opcode::DclSharedRaw => self.share(size).map(|()| (File::SharedMemory, Kind::Raw))?,
            _ => self
                .share(size.saturating_mul(count))
                .and(Kind::structured(size))
                .map(|k| (File::SharedMemory, k))?,
        };
        operand.require_file(&[file])?;
        let slot = if file == File::ConstantBuffer {
            let [slot, size] = operand.indices()?;
            Quantity::ConstantBufferSize.require(operand.fixed(size)? <= MAX_CONSTANTS)?;
            operand.fixed(slot)?
        } else {
            operand.number(u32::MAX)?
        };
        ErrorKind::NoSuchRegister(file, slot).unless(slot < slot_count(file))?;
        ErrorKind::Redeclared(file, slot).unless(self.declared.insert((file, slot), kind).is_none())
    }

    fn share(&mut self, bytes: u32) -> Result<(), ErrorKind> {
        self.shared_bytes = self.shared_bytes.saturating_add(bytes);
        Quantity::SharedMemorySize
            .require(bytes > 0 && bytes.is_multiple_of(4) && self.shared_bytes <= MAX_SHARED_BYTES)
    }

    /// Data of any other class is for debuggers.
    pub(crate) fn take_custom_data(
        &mut self,
        instruction: &Instruction<'_>,
    ) -> Result<(), ErrorKind> {
        const IMMEDIATE_CONSTANTS: u32 = 3;
        const VECTOR: usize = 4 * WORD;
        if instruction.control(11..32) != IMMEDIATE_CONSTANTS {
            return Ok(());
        }
        let size = instruction.tail.rest.len();
        Quantity::ConstantBufferSize
            .require(size.is_multiple_of(VECTOR) && size / VECTOR <= MAX_CONSTANTS as usize)?;
        ErrorKind::Redeclared(File::ImmediateConstants, 0).unless(!self.has_immediate_constants)?;
        self.has_immediate_constants = true;
        Ok(())
    }

    /// A read past the end of constants gives zero, so the index within them is free.
    pub(crate) fn read_constant(&mut self, operand: &Operand) -> Result<(), ErrorKind> {
        match operand.file {
            File::ConstantBuffer => operand
                .indices()
                .and_then(|[slot, _]| self.kind(operand.file, slot))
                .map(drop),
            File::This => operand.indices().map(|[_]| self.has_read_this = true),
            file => operand.indices().and_then(|[_]| {
                ErrorKind::Undeclared(file, 0).unless(self.has_immediate_constants)
            }),
        }
    }

    pub(crate) fn access(&self, operand: &Operand, access: Access) -> Result<(), ErrorKind> {
        operand.require_file(access.files())?;
        let [slot] = operand.indices()?;
        let suits = self
            .kind(operand.file, slot)?
            .is_none_or(|kind| access.suits(kind));
        ErrorKind::WrongResource(operand.file, slot.offset).unless(suits)?;
        let is_store = matches!(access, Access::StoreRaw | Access::StoreStructured);
        let starts_at_x = matches!(operand.mask, Mask(0b1 | 0b11 | 0b111 | 0b1111));
        ErrorKind::WrongComponents(operand.file).unless(starts_at_x || !is_store)
    }

    fn kind(&self, file: File, slot: Index) -> Result<Option<Kind>, ErrorKind> {
        ErrorKind::NoSuchRegister(file, slot.offset).unless(slot.offset < slot_count(file))?;
        match slot.fixed() {
            Some(slot) => self
                .declared
                .get(&(file, slot))
                .copied()
                .map(Some)
                .ok_or(ErrorKind::Undeclared(file, slot)),
            None if self.has_read_this && !matches!(file, File::Uav | File::SharedMemory) => {
                Ok(None)
            }
            None => Err(ErrorKind::WrongIndices(file)),
        }
    }
}
