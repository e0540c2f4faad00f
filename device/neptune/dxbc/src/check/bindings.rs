//! The rules for constant buffers, samplers, resources and shared memory: each is declared once,
//! and is used as what it is.

use std::collections::HashMap;

use crate::error::{ErrorKind, Quantity, ensure, ensure_in_range};
use crate::format::instruction::Instruction;
use crate::format::operand::{Index, Operand};
use crate::spec::limits::MAX_CONSTANTS;
use crate::spec::token::{WORD, control, declaration};
use crate::spec::{Access, Mask, Opcode, RegisterFile};

const MAX_SHARED_BYTES: u32 = 32 << 10;
/// Raw and structured memory is addressed in whole words.
const ALIGNMENT: u32 = 4;

/// The `D3D10_SB_CUSTOMDATA_CLASS` of an immediate constant buffer.
const IMMEDIATE_CONSTANT_BUFFER: u32 = 3;
const CONSTANT_SIZE: usize = 4 * WORD;

/// `D3D10_SB_RESOURCE_DIMENSION`.
mod dimension {
    pub(super) const BUFFER: u32 = 1;
    pub(super) const TEXTURE_1D: u32 = 2;
    pub(super) const TEXTURE_2D: u32 = 3;
    pub(super) const TEXTURE_2D_MS: u32 = 4;
    pub(super) const TEXTURE_3D: u32 = 5;
    pub(super) const TEXTURE_CUBE: u32 = 6;
    pub(super) const TEXTURE_1D_ARRAY: u32 = 7;
    pub(super) const TEXTURE_2D_ARRAY: u32 = 8;
    pub(super) const TEXTURE_2D_MS_ARRAY: u32 = 9;
    pub(super) const TEXTURE_CUBE_ARRAY: u32 = 10;
}

/// `D3D10_SB_RESOURCE_RETURN_TYPE`.
mod return_type {
    pub(super) const UNORM: u32 = 1;
    pub(super) const SNORM: u32 = 2;
    pub(super) const SINT: u32 = 3;
    pub(super) const UINT: u32 = 4;
    pub(super) const FLOAT: u32 = 5;
    pub(super) const MIXED: u32 = 6;
}

fn slot_count(file: RegisterFile) -> u32 {
    match file {
        RegisterFile::ConstantBuffer => 14,
        RegisterFile::Sampler => 16,
        RegisterFile::Resource => 128,
        RegisterFile::Uav => 64,
        // Each piece of shared memory has at least one word.
        _ => MAX_SHARED_BYTES / ALIGNMENT,
    }
}

/// The dimension of a typed resource. An array is used as its elements are, and so has theirs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Dimension {
    Buffer,
    Texture1d,
    Texture2d,
    Multisampled,
    Texture3d,
    Cube,
}

/// What a slot is declared to hold.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// A constant buffer or a sampler.
    Plain,
    Typed {
        dimension: Dimension,
        holds_integers: bool,
    },
    Raw,
    Structured,
}

impl Kind {
    fn typed(instruction: &Instruction<'_>, file: RegisterFile) -> Result<Self, ErrorKind> {
        use {dimension::*, return_type::*};

        let is_read_only = file == RegisterFile::Resource;
        let dimension = match instruction.control(control::RESOURCE_DIMENSION) {
            BUFFER => Dimension::Buffer,
            TEXTURE_1D | TEXTURE_1D_ARRAY => Dimension::Texture1d,
            TEXTURE_2D | TEXTURE_2D_ARRAY => Dimension::Texture2d,
            TEXTURE_2D_MS | TEXTURE_2D_MS_ARRAY if is_read_only => Dimension::Multisampled,
            TEXTURE_3D => Dimension::Texture3d,
            TEXTURE_CUBE | TEXTURE_CUBE_ARRAY if is_read_only => Dimension::Cube,
            _ => return Err(ErrorKind::OutOfRange(Quantity::ResourceDimension)),
        };
        let holds_integers = match declaration::RETURN_TYPE.get(instruction.words[0]) {
            SINT | UINT | MIXED => true,
            UNORM | SNORM | FLOAT => false,
            _ => return Err(ErrorKind::OutOfRange(Quantity::ReturnType)),
        };
        Ok(Self::Typed {
            dimension,
            holds_integers,
        })
    }

    fn structured(stride: u32) -> Result<Self, ErrorKind> {
        let is_whole = stride > 0 && stride.is_multiple_of(ALIGNMENT);
        ensure_in_range(is_whole, Quantity::Stride)?;
        Ok(Self::Structured)
    }

    fn allows(self, access: Access) -> bool {
        use Dimension::*;

        let dimension = match self {
            Self::Typed { dimension, .. } => Some(dimension),
            _ => None,
        };
        match access {
            Access::Sampler | Access::Exchange | Access::Counter => true,
            Access::Filter => matches!(dimension, Some(Texture1d | Texture2d | Texture3d | Cube)),
            Access::Gather => matches!(dimension, Some(Texture2d | Cube)),
            Access::Load => matches!(dimension, Some(Buffer | Texture1d | Texture2d | Texture3d)),
            Access::LoadSample => matches!(dimension, Some(Texture2d | Multisampled)),
            Access::TextureSize | Access::Samples => !matches!(dimension, None | Some(Buffer)),
            Access::TypedUav => dimension.is_some(),
            Access::BufferSize => {
                dimension == Some(Buffer) || matches!(self, Self::Raw | Self::Structured)
            }
            Access::LoadRaw | Access::StoreRaw => self == Self::Raw,
            Access::LoadStructured | Access::StoreStructured => self == Self::Structured,
            Access::Atomic => match self {
                Self::Typed { holds_integers, .. } => holds_integers,
                _ => true,
            },
        }
    }
}

/// The register files that an instruction with this access may name.
fn files_for(access: Access) -> &'static [RegisterFile] {
    use RegisterFile::{Resource, Sampler, SharedMemory, Uav};

    match access {
        Access::Sampler => &[Sampler],
        Access::Filter | Access::Gather | Access::Load | Access::LoadSample | Access::Samples => {
            &[Resource]
        }
        Access::TextureSize | Access::BufferSize => &[Resource, Uav],
        Access::TypedUav | Access::Counter => &[Uav],
        Access::LoadRaw | Access::LoadStructured => &[Resource, Uav, SharedMemory],
        Access::StoreRaw | Access::StoreStructured | Access::Atomic | Access::Exchange => {
            &[Uav, SharedMemory]
        }
    }
}

/// The bindings that a shader has declared so far.
#[derive(Default)]
pub(super) struct Bindings {
    /// What each slot holds, by its file and its number.
    declared: HashMap<(RegisterFile, u32), Kind>,
    shared_bytes: u32,
    has_immediate_constants: bool,
    /// A class's methods find its bindings through `this`. Once the code has read that, a slot may
    /// be one that is not known until the shader runs.
    has_read_this: bool,
}

impl Bindings {
    pub(super) fn declare(&mut self, instruction: &Instruction<'_>) -> Result<(), ErrorKind> {
        let (file, kind) = self.declared_by(instruction)?;
        let operand = &instruction.operands[0];
        operand.require_file(&[file])?;

        let slot = if file == RegisterFile::ConstantBuffer {
            let [slot, size] = operand.indices()?;
            let size = operand.fixed(size)?;
            ensure_in_range(size <= MAX_CONSTANTS, Quantity::ConstantBufferSize)?;
            slot
        } else {
            let [slot] = operand.indices()?;
            slot
        };
        let slot = operand.fixed(slot)?;
        require_slot(file, slot)?;

        let is_new = self.declared.insert((file, slot), kind).is_none();
        ensure(is_new, ErrorKind::Redeclared(file, slot))
    }

    /// The file and the kind of what an instruction declares. Shared memory is also added up.
    fn declared_by(
        &mut self,
        instruction: &Instruction<'_>,
    ) -> Result<(RegisterFile, Kind), ErrorKind> {
        use RegisterFile::{ConstantBuffer, Resource, Sampler, SharedMemory, Uav};

        let [size, count, _] = instruction.words;
        Ok(match instruction.opcode() {
            Opcode::DclConstantBuffer => (ConstantBuffer, Kind::Plain),
            Opcode::DclSampler => (Sampler, Kind::Plain),
            Opcode::DclResource => (Resource, Kind::typed(instruction, Resource)?),
            Opcode::DclResourceRaw => (Resource, Kind::Raw),
            Opcode::DclResourceStructured => (Resource, Kind::structured(size)?),
            Opcode::DclUavTyped => (Uav, Kind::typed(instruction, Uav)?),
            Opcode::DclUavRaw => (Uav, Kind::Raw),
            Opcode::DclUavStructured => (Uav, Kind::structured(size)?),
            Opcode::DclSharedRaw => {
                self.add_shared_memory(size)?;
                (SharedMemory, Kind::Raw)
            }
            // Only `DclSharedStructured` is left.
            _ => {
                self.add_shared_memory(size.saturating_mul(count))?;
                (SharedMemory, Kind::structured(size)?)
            }
        })
    }

    fn add_shared_memory(&mut self, bytes: u32) -> Result<(), ErrorKind> {
        self.shared_bytes = self.shared_bytes.saturating_add(bytes);
        let is_whole = bytes > 0 && bytes.is_multiple_of(ALIGNMENT);
        let fits = self.shared_bytes <= MAX_SHARED_BYTES;
        ensure_in_range(is_whole && fits, Quantity::SharedMemorySize)
    }

    /// Notes an immediate constant buffer. Custom data of any other class is for debuggers.
    pub(super) fn declare_custom_data(
        &mut self,
        instruction: &Instruction<'_>,
    ) -> Result<(), ErrorKind> {
        if instruction.control(control::CUSTOM_DATA_CLASS) != IMMEDIATE_CONSTANT_BUFFER {
            return Ok(());
        }

        let size = instruction.tail.rest.len();
        let is_whole = size.is_multiple_of(CONSTANT_SIZE);
        let fits = size / CONSTANT_SIZE <= MAX_CONSTANTS as usize;
        ensure_in_range(is_whole && fits, Quantity::ConstantBufferSize)?;

        if self.has_immediate_constants {
            return Err(ErrorKind::Redeclared(RegisterFile::ImmediateConstants, 0));
        }
        self.has_immediate_constants = true;
        Ok(())
    }

    /// Checks a read of a constant. One past the end of its buffer gives zero, so the index within
    /// the buffer may be anything.
    pub(super) fn check_constant(&mut self, operand: &Operand) -> Result<(), ErrorKind> {
        match operand.file {
            RegisterFile::ConstantBuffer => {
                let [slot, _constant] = operand.indices()?;
                self.kind_in(operand.file, slot)?;
            }
            RegisterFile::This => {
                let [_instance] = operand.indices()?;
                self.has_read_this = true;
            }
            file => {
                let [_constant] = operand.indices()?;
                ensure(self.has_immediate_constants, ErrorKind::Undeclared(file, 0))?;
            }
        }
        Ok(())
    }

    /// Checks the use of a sampler, a resource or shared memory.
    pub(super) fn check_access(&self, operand: &Operand, access: Access) -> Result<(), ErrorKind> {
        let file = operand.file;
        operand.require_file(files_for(access))?;
        let [slot] = operand.indices()?;
        if let Some(kind) = self.kind_in(file, slot)? {
            let error = ErrorKind::WrongResource(file, slot.offset);
            ensure(kind.allows(access), error)?;
        }

        if matches!(access, Access::StoreRaw | Access::StoreStructured) {
            let starts_at_x = matches!(operand.mask, Mask::X | Mask::XY | Mask::XYZ | Mask::ALL);
            ensure(starts_at_x, ErrorKind::WrongComponents(file))?;
        }
        Ok(())
    }

    /// What a slot holds, or `None` if the slot is a class's and so is not known.
    fn kind_in(&self, file: RegisterFile, slot: Index) -> Result<Option<Kind>, ErrorKind> {
        require_slot(file, slot.offset)?;
        let Some(slot) = slot.fixed() else {
            let may_be_member = !matches!(file, RegisterFile::Uav | RegisterFile::SharedMemory);
            let error = ErrorKind::WrongIndices(file);
            ensure(self.has_read_this && may_be_member, error)?;
            return Ok(None);
        };
        match self.declared.get(&(file, slot)) {
            Some(&kind) => Ok(Some(kind)),
            None => Err(ErrorKind::Undeclared(file, slot)),
        }
    }
}

fn require_slot(file: RegisterFile, slot: u32) -> Result<(), ErrorKind> {
    let exists = slot < slot_count(file);
    ensure(exists, ErrorKind::NoSuchRegister(file, slot))
}
