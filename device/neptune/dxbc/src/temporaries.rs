//! The registers in which a shader keeps its own values.

use std::collections::HashMap;

use super::error::{ErrorKind, Quantity};
use super::instruction::Instruction;
use super::opcode::Opcode;
use super::operand::{File, Operand};

/// The specification has 4,096 for both kinds together, but Wine's compiler does not keep to that.
pub(crate) const MAX_PLAIN: u32 = 1 << 16;
/// Unlike plain ones, these all take room on the stack of lavapipe's threads.
pub(crate) const MAX_INDEXABLE: u32 = 8192;

#[derive(Default)]
pub(crate) struct Temporaries {
    /// The length of each array of this phase.
    arrays: HashMap<u32, u32>,
    total_length: u32,
}

impl Temporaries {
    pub(crate) fn begin_phase(&mut self) {
        self.arrays = HashMap::new();
        self.total_length = 0;
    }

    pub(crate) fn declare(&mut self, instruction: &Instruction<'_>) -> Result<(), ErrorKind> {
        let [number, length, _components] = instruction.words;
        if instruction.opcode() == Opcode::DclTemps {
            return ErrorKind::NoSuchRegister(File::Temp, MAX_PLAIN).unless(number <= MAX_PLAIN);
        }
        ErrorKind::NoSuchRegister(File::IndexableTemp, number).unless(number < MAX_INDEXABLE)?;
        self.total_length = self.total_length.saturating_add(length);
        Quantity::IndexableTempSize.require(length > 0 && self.total_length <= MAX_INDEXABLE)?;
        ErrorKind::Redeclared(File::IndexableTemp, number)
            .unless(self.arrays.insert(number, length).is_none())
    }

    /// DXVK makes plain ones as it meets them, so they need no declaration.
    pub(crate) fn access(&self, operand: &Operand) -> Result<(), ErrorKind> {
        if operand.file == File::Temp {
            return operand.number(MAX_PLAIN).map(drop);
        }
        let [number, element] = operand.indices()?;
        let number = operand.fixed(number)?;
        let length = *self
            .arrays
            .get(&number)
            .ok_or(ErrorKind::Undeclared(operand.file, number))?;
        Quantity::IndexableTempIndex.require(element.fixed().is_none_or(|element| element < length))
    }
}
