//! The rules for the registers in which a shader keeps its own values: the plain temporaries `r#`,
//! and the indexable ones `x#[]`, which are arrays.

use std::collections::HashMap;

use crate::error::{ErrorKind, Quantity, ensure, ensure_in_range};
use crate::format::instruction::Instruction;
use crate::format::operand::Operand;
use crate::spec::limits::{MAX_INDEXABLE_TEMPS, MAX_TEMPS};
use crate::spec::{Opcode, RegisterFile};

/// The arrays that this phase has declared. DXVK makes plain temporaries as it meets them, so those
/// need no declaration.
#[derive(Default)]
pub(super) struct Temporaries {
    /// The length of each array, by its number.
    lengths: HashMap<u32, u32>,
    total_length: u32,
}

impl Temporaries {
    pub(super) fn begin_phase(&mut self) {
        *self = Self::default();
    }

    pub(super) fn declare(&mut self, instruction: &Instruction<'_>) -> Result<(), ErrorKind> {
        if instruction.opcode() == Opcode::DclTemps {
            let count = instruction.words[0];
            let error = ErrorKind::NoSuchRegister(RegisterFile::Temp, MAX_TEMPS);
            return ensure(count <= MAX_TEMPS, error);
        }

        let file = RegisterFile::IndexableTemp;
        let [number, length, _components] = instruction.words;
        let exists = number < MAX_INDEXABLE_TEMPS;
        ensure(exists, ErrorKind::NoSuchRegister(file, number))?;

        self.total_length = self.total_length.saturating_add(length);
        let fits = self.total_length <= MAX_INDEXABLE_TEMPS;
        ensure_in_range(length > 0 && fits, Quantity::IndexableTempSize)?;

        let is_new = self.lengths.insert(number, length).is_none();
        ensure(is_new, ErrorKind::Redeclared(file, number))
    }

    pub(super) fn check_access(&self, operand: &Operand) -> Result<(), ErrorKind> {
        if operand.file == RegisterFile::Temp {
            operand.number(MAX_TEMPS)?;
            return Ok(());
        }

        let [number, element] = operand.indices()?;
        let number = operand.fixed(number)?;
        let Some(&length) = self.lengths.get(&number) else {
            return Err(ErrorKind::Undeclared(operand.file, number));
        };
        let exists = element.fixed_or_zero() < length;
        ensure_in_range(exists, Quantity::IndexableTempIndex)
    }
}
