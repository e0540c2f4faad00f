//! The registers in which a shader keeps its own values.

use std::collections::{BTreeMap, HashMap};

use super::flaw::{Flaw, Quantity};
use super::instruction::Instruction;
use super::opcode::Opcode;
use super::operand::{File, Operand};

/// Plain and indexable ones share this in the specification. Here each kind may have it all.
const MAX_REGISTERS: u32 = 4096;

#[derive(Default)]
pub(super) struct Temporaries {
    /// The length of each array of this phase.
    arrays: HashMap<u32, u32>,
    total_length: u32,
    /// For the arrays of all phases, as DXVK does not tell those apart.
    is_written: BTreeMap<u32, bool>,
}

impl Temporaries {
    pub(super) fn begin_phase(&mut self) {
        self.arrays = HashMap::new();
        self.total_length = 0;
    }

    pub(super) fn declare(&mut self, instruction: &Instruction<'_>) -> Result<(), Flaw> {
        let [number, length, _components] = instruction.words;
        if instruction.opcode() == Opcode::DclTemps {
            return Flaw::NoSuchRegister(File::Temp, MAX_REGISTERS).unless(number <= MAX_REGISTERS);
        }
        Flaw::NoSuchRegister(File::IndexableTemp, number).unless(number < MAX_REGISTERS)?;
        self.total_length = self.total_length.saturating_add(length);
        Quantity::IndexableTempSize.require(length > 0 && self.total_length <= MAX_REGISTERS)?;
        self.is_written.entry(number).or_default();
        Flaw::Redeclared(File::IndexableTemp, number).unless(self.arrays.insert(number, length).is_none())
    }

    /// DXVK makes plain ones as it meets them, so they need no declaration.
    pub(super) fn access(&mut self, operand: &Operand, writes: bool) -> Result<(), Flaw> {
        if operand.file == File::Temp {
            return operand.number(MAX_REGISTERS).map(drop);
        }
        let [number, element] = operand.indices()?;
        let number = operand.fixed(number)?;
        let length = *self.arrays.get(&number).ok_or(Flaw::Undeclared(operand.file, number))?;
        *self.is_written.entry(number).or_default() |= writes;
        Quantity::IndexableTempIndex.require(element.fixed().is_none_or(|element| element < length))
    }

    /// The format allows an array that is never written, but it is of no use, and DXVK 2 aborts on one.
    pub(super) fn finish(&self) -> Result<(), Flaw> {
        self.is_written
            .iter()
            .try_for_each(|(&number, &is_written)| Flaw::NeverWritten(File::IndexableTemp, number).unless(is_written))
    }
}
