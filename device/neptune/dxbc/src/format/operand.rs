//! Decodes an operand: a register, its indices and its components.

use super::encode::length;
use super::reader::Reader;
use crate::error::{ErrorKind, Quantity, ensure, ensure_in_range};
use crate::spec::token::{WORD, operand};
use crate::spec::{Mask, RegisterFile};

/// The relative indices of one instruction, however they nest. This is the size of DXVK's table,
/// and Microsoft's compiler needs fewer.
pub(crate) const MAX_RELATIVE_INDICES: u32 = 12;

/// The swizzle that leaves each component in its place.
const XYZW: u32 = 0b11_10_01_00;
/// A component's number times this is the swizzle that repeats that component.
const BROADCAST: u32 = 0b01_01_01_01;

/// One of an operand's indices, such as either of those in `cb0[r1.x + 2]`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Index {
    pub(crate) offset: u32,
    /// Whether a register's value is added to the offset.
    pub(crate) is_relative: bool,
    /// Which of the operand's indices this is.
    pub(crate) position: usize,
    /// For a relative index: which of the instruction's addresses is added.
    pub(crate) address: u32,
}

impl Index {
    /// The index's value, if that is known before the shader runs.
    pub(crate) fn fixed(self) -> Option<u32> {
        if self.is_relative {
            None
        } else {
            Some(self.offset)
        }
    }

    /// The least value that the index must be allowed to have. A relative one may have any.
    pub(crate) fn fixed_or_zero(self) -> u32 {
        self.fixed().unwrap_or(0)
    }
}

/// What an operand's token says about its components.
#[derive(Default)]
struct Components {
    count: usize,
    mask: Mask,
    swizzle: u32,
}

impl Components {
    fn decode(token: u32) -> Result<Self, ErrorKind> {
        match operand::COMPONENT_COUNT.get(token) {
            operand::NO_COMPONENTS => Ok(Self::default()),
            operand::ONE_COMPONENT => Ok(Self {
                count: 1,
                mask: Mask::X,
                swizzle: 0,
            }),
            operand::FOUR_COMPONENTS => Self::decode_four(token),
            _ => Err(ErrorKind::UnknownOperand),
        }
    }

    fn decode_four(token: u32) -> Result<Self, ErrorKind> {
        let (mask, swizzle) = match operand::SELECTION_MODE.get(token) {
            operand::MASK_MODE => (Mask(operand::MASK.get(token)), XYZW),
            operand::SWIZZLE_MODE => (Mask::NONE, operand::SWIZZLE.get(token)),
            operand::SELECT_ONE_MODE => {
                let component = operand::SELECTED_COMPONENT.get(token);
                (Mask::only(component), component * BROADCAST)
            }
            _ => return Err(ErrorKind::UnknownOperand),
        };
        Ok(Self {
            count: 4,
            mask,
            swizzle,
        })
    }
}

/// A register or an immediate that an instruction names.
#[derive(Clone, Copy)]
pub(crate) struct Operand {
    pub(crate) file: RegisterFile,
    /// The components that the operand writes as a destination. A swizzle has none.
    pub(crate) mask: Mask,
    /// An immediate's first word.
    pub(crate) value: u32,
    /// Where the operand starts in the container.
    pub(super) start: usize,
    /// Where the operand ends in the container.
    pub(super) end: usize,
    swizzle: u32,
    indices: [Index; 3],
    index_count: usize,
}

impl Operand {
    /// Reads an operand, and adds the operands of its relative indices to `addresses`.
    pub(super) fn read(
        reader: &mut Reader<'_>,
        addresses: &mut Vec<Self>,
    ) -> Result<Self, ErrorKind> {
        let start = reader.offset;
        let token = reader.token()?;
        let file = RegisterFile::from_number(operand::REGISTER_FILE.get(token))
            .ok_or(ErrorKind::UnknownOperand)?;
        let components = Components::decode(token)?;

        let mut decoded = Self {
            file,
            mask: components.mask,
            value: read_immediate(reader, file, components.count)?,
            start,
            end: start,
            swizzle: components.swizzle,
            indices: Default::default(),
            index_count: operand::INDEX_COUNT.get(token) as usize,
        };
        for position in 0..decoded.index_count {
            decoded.indices[position] = decoded.read_index(reader, token, position, addresses)?;
        }
        decoded.end = reader.offset;
        Ok(decoded)
    }

    fn read_index(
        &self,
        reader: &mut Reader<'_>,
        token: u32,
        position: usize,
        addresses: &mut Vec<Self>,
    ) -> Result<Index, ErrorKind> {
        let form = operand::INDEX_FORMS[position].get(token);
        let offset = match form {
            operand::IMMEDIATE_INDEX | operand::IMMEDIATE_PLUS_RELATIVE_INDEX => reader.word()?,
            operand::RELATIVE_INDEX => 0,
            _ => return Err(ErrorKind::WrongIndices(self.file)),
        };
        let is_relative = form != operand::IMMEDIATE_INDEX;
        let address = length(addresses);
        if is_relative {
            // The address gets its entry before it is read, so that the limit on the entries also
            // bounds this recursion.
            ensure_in_range(address < MAX_RELATIVE_INDICES, Quantity::RelativeIndexCount)?;
            addresses.push(*self);
            addresses[address as usize] = Self::read(reader, addresses)?;
        }
        Ok(Index {
            offset,
            is_relative,
            position,
            address,
        })
    }

    /// The components that the operand reads as a source, to give those of `result`.
    pub(crate) fn components_read(&self, result: Mask) -> Mask {
        let mut read = Mask::NONE;
        for component in result.components() {
            let source = operand::SWIZZLE_SOURCES[component as usize].get(self.swizzle);
            read |= Mask::only(source);
        }
        read
    }

    /// The last index. For a varying, that is the register's number, which follows the vertex's.
    pub(crate) fn last_index(&self) -> Option<Index> {
        self.indices[..self.index_count].last().copied()
    }

    pub(crate) fn relative_indices(&self) -> impl DoubleEndedIterator<Item = Index> {
        let indices = self.indices[..self.index_count].iter().copied();
        indices.filter(|index| index.is_relative)
    }

    /// The indices, of which there must be exactly `N`.
    pub(crate) fn indices<const N: usize>(&self) -> Result<[Index; N], ErrorKind> {
        self.indices[..self.index_count]
            .try_into()
            .map_err(|_| ErrorKind::WrongIndices(self.file))
    }

    pub(crate) fn require_no_indices(&self) -> Result<(), ErrorKind> {
        ensure(self.index_count == 0, ErrorKind::WrongIndices(self.file))
    }

    /// The value of one of the operand's indices, which must not be relative.
    pub(crate) fn fixed(&self, index: Index) -> Result<u32, ErrorKind> {
        index.fixed().ok_or(ErrorKind::WrongIndices(self.file))
    }

    /// The operand's only index, which must be fixed and below `count`.
    pub(crate) fn number(&self, count: u32) -> Result<u32, ErrorKind> {
        let [index] = self.indices()?;
        let number = self.fixed(index)?;
        ensure(number < count, ErrorKind::NoSuchRegister(self.file, number))?;
        Ok(number)
    }

    pub(crate) fn require_file(&self, files: &[RegisterFile]) -> Result<(), ErrorKind> {
        ensure(
            files.contains(&self.file),
            ErrorKind::WrongOperand(self.file),
        )
    }
}

/// Moves past an immediate's values, and returns the first word. Any other operand gives zero.
fn read_immediate(
    reader: &mut Reader<'_>,
    file: RegisterFile,
    component_count: usize,
) -> Result<u32, ErrorKind> {
    let word_count = match (file, component_count) {
        (RegisterFile::Immediate32, _) | (RegisterFile::Immediate64, 4) => component_count,
        // DXVK 2 reads half of a single double, and would take the other half for the next operand.
        // So such a double must end its instruction.
        (RegisterFile::Immediate64, 1) if reader.rest.len() == 2 * WORD => 2,
        (RegisterFile::Immediate64, _) => return Err(ErrorKind::WrongComponents(file)),
        _ => return Ok(0),
    };
    reader.take(word_count * WORD)?.word()
}
