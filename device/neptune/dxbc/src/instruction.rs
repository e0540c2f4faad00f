//! Decodes an instruction.

use std::ops::Range;

use super::encode::Words;
use super::error::{ErrorKind, Quantity};
use super::opcode::{Form, Opcode, Slot};
use super::operand::Operand;
use super::reader::{Reader, WORD, bits, to_words};

pub(crate) struct Instruction<'a> {
    pub(crate) form: Form,
    token: u32,
    /// All of it.
    pub(crate) encoding: Reader<'a>,
    /// One for each slot that is not a word.
    pub(crate) operands: Vec<Operand>,
    /// The operands within their relative indices.
    pub(crate) addresses: Vec<Operand>,
    /// Those of its slots, and zeros after them.
    pub(crate) words: [u32; 3],
    /// Custom data, a table or padding.
    pub(crate) tail: Reader<'a>,
}

impl<'a> Instruction<'a> {
    pub(crate) fn read(code: &mut Reader<'a>) -> Result<Self, ErrorKind> {
        let mut ahead = *code;
        let token = ahead.word()?;
        let form =
            Form::of(bits(token, 0..11)).ok_or(ErrorKind::UnknownOpcode(bits(token, 0..11)))?;
        let is_data = form.opcode == Opcode::CustomData;
        let (length, least) = if is_data {
            (ahead.word()?, 2)
        } else {
            (bits(token, 24..31), 1)
        };
        Quantity::Length.require(length >= least)?;
        let encoding = code.take(length as usize * WORD)?;
        let mut tail = encoding;
        if is_data {
            tail.take(2 * WORD)?;
        } else {
            tail.token()?;
        }

        let (mut operands, mut addresses, mut words, mut word_count) =
            (Vec::new(), Vec::new(), [0; 3], 0);
        for &slot in form.slots {
            if slot == Slot::Word {
                words[word_count] = tail.word()?;
                word_count += 1;
            } else {
                operands.push(Operand::read(&mut tail, &mut addresses)?);
            }
        }
        Ok(Self {
            form,
            token,
            encoding,
            operands,
            addresses,
            words,
            tail,
        })
    }

    pub(crate) fn opcode(&self) -> Opcode {
        self.form.opcode
    }

    /// A field of the opcode token whose meaning depends on the opcode.
    pub(crate) fn control(&self, range: Range<u32>) -> u32 {
        bits(self.token, range)
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = (Slot, &Operand)> {
        self.form
            .slots
            .iter()
            .copied()
            .filter(|&slot| slot != Slot::Word)
            .zip(&self.operands)
    }

    /// The words of one of its operands or addresses.
    pub(crate) fn copy_of(&self, operand: &Operand) -> Words {
        let ((start, end), first) = (operand.span, self.encoding.offset);
        to_words(&self.encoding.rest[start - first..end - first])
    }

    pub(crate) fn allowed_if(&self, is_allowed: bool) -> Result<(), ErrorKind> {
        ErrorKind::Misplaced(self.opcode()).unless(is_allowed)
    }
}
