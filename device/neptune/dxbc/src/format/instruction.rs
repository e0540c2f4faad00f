//! Decodes an instruction into its operands, as its opcode's [`Form`] lays them out.

use std::ops::Range;

use super::encode::Words;
use super::operand::Operand;
use super::reader::{Reader, to_words};
use crate::error::{ErrorKind, Quantity, ensure, ensure_in_range};
use crate::spec::token::{Field, WORD, opcode};
use crate::spec::{Class, Form, Opcode, Slot};

/// A block of custom data starts with its opcode token and its length.
const CUSTOM_DATA_HEADER_WORDS: usize = 2;

/// An instruction or a declaration.
pub(crate) struct Instruction<'a> {
    pub(crate) form: Form,
    token: u32,
    /// The whole instruction's bytes.
    pub(crate) encoding: Reader<'a>,
    /// An operand for each of the form's slots that is not a bare word.
    pub(crate) operands: Vec<Operand>,
    /// The operands within the operands' relative indices, such as `r1.x` in `v[r1.x + 2]`.
    pub(crate) addresses: Vec<Operand>,
    /// The form's bare words, and zeros after them.
    pub(crate) words: [u32; 3],
    /// What follows the form's slots: custom data, a table or padding.
    pub(crate) tail: Reader<'a>,
}

impl<'a> Instruction<'a> {
    pub(crate) fn read(code: &mut Reader<'a>) -> Result<Self, ErrorKind> {
        let mut ahead = *code;
        let token = ahead.word()?;
        let number = opcode::NUMBER.get(token);
        let form = Form::of(number).ok_or(ErrorKind::UnknownOpcode(number))?;

        let encoding;
        let mut tail;
        if form.opcode == Opcode::CustomData {
            let length = ahead.word()? as usize;
            ensure_in_range(length >= CUSTOM_DATA_HEADER_WORDS, Quantity::Length)?;
            encoding = code.take(length * WORD)?;
            tail = encoding;
            tail.take(CUSTOM_DATA_HEADER_WORDS * WORD)?;
        } else {
            let length = opcode::LENGTH.get(token) as usize;
            ensure_in_range(length > 0, Quantity::Length)?;
            encoding = code.take(length * WORD)?;
            tail = encoding;
            tail.token()?;
        }

        let mut instruction = Self {
            form,
            token,
            encoding,
            operands: Vec::new(),
            addresses: Vec::new(),
            words: [0; 3],
            tail,
        };
        instruction.read_slots()?;
        Ok(instruction)
    }

    /// Moves the operands and the bare words out of the tail.
    fn read_slots(&mut self) -> Result<(), ErrorKind> {
        let mut word_count = 0;
        for &slot in self.form.slots {
            if slot == Slot::Word {
                self.words[word_count] = self.tail.word()?;
                word_count += 1;
            } else {
                let operand = Operand::read(&mut self.tail, &mut self.addresses)?;
                self.operands.push(operand);
            }
        }
        Ok(())
    }

    pub(crate) fn opcode(&self) -> Opcode {
        self.form.opcode
    }

    /// A field of the opcode token.
    pub(crate) fn control(&self, field: Field) -> u32 {
        field.get(self.token)
    }

    /// Whether the instruction runs, unlike a declaration or the start of a phase.
    pub(crate) fn is_executable(&self) -> bool {
        matches!(
            self.form.class,
            Class::Operation | Class::Flow | Class::Call
        )
    }

    /// Each operand, with the slot that it fills.
    pub(crate) fn slots(&self) -> impl Iterator<Item = (Slot, &Operand)> {
        let slots = self.form.slots.iter().copied();
        slots.filter(|&slot| slot != Slot::Word).zip(&self.operands)
    }

    /// Which of the instruction's words one of its operands or addresses takes up.
    pub(crate) fn range_of(&self, operand: &Operand) -> Range<usize> {
        let start = (operand.start - self.encoding.offset) / WORD;
        let end = (operand.end - self.encoding.offset) / WORD;
        start..end
    }

    /// The words of one of the instruction's operands or addresses.
    pub(crate) fn copy_of(&self, operand: &Operand) -> Words {
        let range = self.range_of(operand);
        to_words(&self.encoding.rest[range.start * WORD..range.end * WORD])
    }

    /// Refuses the instruction as misplaced, unless it is allowed.
    pub(crate) fn allowed_if(&self, is_allowed: bool) -> Result<(), ErrorKind> {
        ensure(is_allowed, ErrorKind::Misplaced(self.opcode()))
    }
}
