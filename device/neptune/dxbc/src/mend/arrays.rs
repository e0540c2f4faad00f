//! Indexable temporaries. DXVK 2 gives one only the components that are written, and aborts if none
//! is.

use std::collections::{BTreeMap, HashMap};

use super::super::encode::{clear, op, target};
use super::super::opcode::Opcode;
use super::super::operand::{File, Mask, Operand};
use super::super::temporaries::MAX_INDEXABLE;
use super::Prologue;

/// By the array's number.
pub(super) type Lengths = HashMap<u32, u32>;

#[derive(Default)]
struct Array {
    declarations: usize,
    declared_length: u32,
    /// As far as the fixed indices go. It is zero for an array that is not used.
    used_length: u32,
    read: Mask,
    written: Mask,
}

impl Array {
    fn is_sound(&self) -> bool {
        self.declarations == 1
            && (1..=self.declared_length).contains(&self.used_length)
            && self.read.width() <= self.written.width()
    }
}

/// Those of one phase.
#[derive(Default)]
pub(super) struct Arrays(BTreeMap<u32, Array>);

impl Arrays {
    /// A number that is out of range is left for the checks.
    fn entry(&mut self, number: u32) -> Option<&mut Array> {
        (number < MAX_INDEXABLE).then(|| self.0.entry(number).or_default())
    }

    pub(super) fn declare(&mut self, number: u32, length: u32) {
        if let Some(array) = self.entry(number) {
            array.declarations += 1;
            array.declared_length = array.declared_length.max(length);
        }
    }

    pub(super) fn access(&mut self, operand: &Operand, read: Mask, written: Mask) {
        let Ok([number, element]) = operand.indices() else {
            return;
        };
        if let Some(array) = self.entry(number.offset) {
            array.used_length = array
                .used_length
                .max(element.fixed().unwrap_or(0).saturating_add(1));
            array.read |= read;
            array.written |= written;
        }
    }

    /// The number after the highest.
    pub(super) fn first_free(&self) -> u32 {
        self.0.last_key_value().map_or(0, |(number, _)| number + 1)
    }

    /// Whether its own declarations go.
    pub(super) fn is_replaced(&self, number: u32) -> bool {
        self.0.get(&number).is_some_and(|array| !array.is_sound())
    }

    /// Declares anew each array that is replaced and used, and writes to all its components.
    pub(super) fn complete(&self, lengths: &mut Lengths, prologue: &mut Prologue) {
        for (&number, array) in &self.0 {
            let length = lengths.entry(number).or_default();
            if array.declarations > 0 {
                *length = array.declared_length;
            }
            if !array.is_sound() && array.used_length > 0 {
                let length = array.used_length.max(*length);
                prologue
                    .declarations
                    .extend(op(Opcode::DclIndexableTemp, &[vec![number, length, 4]]));
                prologue.operations.extend(clear(target(
                    File::IndexableTemp,
                    &[number, 0],
                    Mask::ALL,
                )));
            }
        }
    }
}
