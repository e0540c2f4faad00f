//! Adds the outputs that are used but not declared, and those that clipping and stream output read
//! but the code never writes.
//!
//! DXVK 2 has a variable only for what is declared, except in a hull shader.

use super::prologue::Prologue;
use super::usage::Usage;
use crate::format::encode::{Words, bare, clear, destination, op};
use crate::format::signature::Element;
use crate::spec::limits::REGISTERS;
use crate::spec::{Mask, Opcode, RegisterFile};

/// Declares and clears what the phase lacks of the `needed` outputs, and then declares each other
/// output that the phase uses.
pub(super) fn complete(usage: &mut Usage, needed: &[Element<'_>], prologue: &mut Prologue) {
    for element in needed {
        if let Some(register) = element.register {
            provide(usage, element, register, prologue);
        }
    }

    for register in 0..REGISTERS {
        let touched = usage.outputs.touched(register);
        if usage.outputs.declared[register as usize].is_empty() && !touched.is_empty() {
            prologue.declare(op(Opcode::DclOutput, &[output(register, touched)]));
        }
    }
}

/// Makes sure that an element is declared and written, and adds that to `usage`. The value is zero,
/// which as a distance clips and culls nothing.
fn provide(usage: &mut Usage, element: &Element<'_>, register: u32, prologue: &mut Prologue) {
    let declared = &mut usage.outputs.declared[register as usize];
    let undeclared = element.mask.without(*declared);
    *declared |= element.mask;
    if !undeclared.is_empty() {
        // An output belongs to the stream that was declared last.
        if usage.stream != element.stream {
            usage.stream = element.stream;
            let stream = bare(RegisterFile::Stream, &[element.stream]);
            prologue.declare(op(Opcode::DclStream, &[stream]));
        }
        let operand = output(register, undeclared);
        prologue.declare(if element.is_distance() {
            op(Opcode::DclOutputSiv, &[operand, vec![element.system_value]])
        } else {
            op(Opcode::DclOutput, &[operand])
        });
    }

    let written = &mut usage.outputs.written[register as usize];
    let unwritten = element.mask.without(*written);
    *written |= element.mask;
    if !unwritten.is_empty() {
        prologue.run(clear(output(register, unwritten)));
    }
}

fn output(register: u32, mask: Mask) -> Words {
    destination(RegisterFile::Output, &[register], mask)
}
