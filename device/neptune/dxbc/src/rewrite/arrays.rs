//! Declares a phase's arrays (indexable temporaries) anew where DXVK would get them wrong.
//!
//! DXVK 2 gives an array only the components that are written, and aborts if none is.

use std::collections::{BTreeMap, HashMap};

use super::prologue::Prologue;
use crate::format::encode::{Words, clear, destination, op};
use crate::format::operand::Operand;
use crate::spec::limits::{COMPONENTS, MAX_INDEXABLE_TEMPS};
use crate::spec::{Mask, Opcode, RegisterFile};

/// The length that each array had in the last phase that declared it, by the array's number.
pub(super) type Lengths = HashMap<u32, u32>;

/// What one phase does with an array.
#[derive(Default)]
struct Array {
    declaration_count: usize,
    declared_length: u32,
    /// The length that the fixed indices need. It is zero for an array that is not used.
    used_length: u32,
    read: Mask,
    written: Mask,
}

impl Array {
    /// Whether DXVK can have the array as it is.
    fn is_sound(&self) -> bool {
        self.declaration_count == 1
            && (1..=self.declared_length).contains(&self.used_length)
            && self.read.width() <= self.written.width()
    }
}

/// The arrays of one phase, by their numbers.
#[derive(Default)]
pub(super) struct Arrays(BTreeMap<u32, Array>);

impl Arrays {
    /// Returns `None` for a number that is out of range, which is left for the checks.
    fn entry(&mut self, number: u32) -> Option<&mut Array> {
        if number >= MAX_INDEXABLE_TEMPS {
            return None;
        }
        Some(self.0.entry(number).or_default())
    }

    pub(super) fn note_declaration(&mut self, number: u32, length: u32) {
        if let Some(array) = self.entry(number) {
            array.declaration_count += 1;
            array.declared_length = array.declared_length.max(length);
        }
    }

    pub(super) fn note_access(&mut self, operand: &Operand, read: Mask, written: Mask) {
        let Ok([number, element]) = operand.indices() else {
            return;
        };
        if let Some(array) = self.entry(number.offset) {
            let length = element.fixed_or_zero().saturating_add(1);
            array.used_length = array.used_length.max(length);
            array.read |= read;
            array.written |= written;
        }
    }

    /// The number after the highest that the phase has.
    pub(super) fn first_free(&self) -> u32 {
        self.0.last_key_value().map_or(0, |(number, _)| number + 1)
    }

    /// Whether the phase's own declarations of an array must be dropped.
    pub(super) fn is_redeclared(&self, number: u32) -> bool {
        self.0.get(&number).is_some_and(|array| !array.is_sound())
    }

    /// Declares anew each array that is used but not sound.
    pub(super) fn redeclare(&self, lengths: &mut Lengths, prologue: &mut Prologue) {
        for (&number, array) in &self.0 {
            let known_length = lengths.entry(number).or_default();
            if array.declaration_count > 0 {
                *known_length = array.declared_length;
            }
            if !array.is_sound() && array.used_length > 0 {
                declare(number, array.used_length.max(*known_length), prologue);
            }
        }
    }
}

/// Declares an array, and writes to every component of its first element so that DXVK keeps them.
pub(super) fn declare(number: u32, length: u32, prologue: &mut Prologue) {
    let words = vec![number, length, COMPONENTS];
    prologue.declare(op(Opcode::DclIndexableTemp, &[words]));
    prologue.run(clear(element(number, 0)));
}

/// The whole of an array's element, as a destination.
pub(super) fn element(array: u32, index: u32) -> Words {
    destination(RegisterFile::IndexableTemp, &[array, index], Mask::ALL)
}
