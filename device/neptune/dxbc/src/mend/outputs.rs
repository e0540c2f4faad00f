//! Outputs that are used but not declared, or that clipping and stream output read but the code
//! never writes.
//!
//! DXVK 2 has a variable only for what is declared, except in a hull shader.

use super::super::encode::{bare, clear, op, target};
use super::super::opcode::Opcode;
use super::super::operand::File;
use super::super::signature::{Element, REGISTERS};
use super::Prologue;
use super::usage::Usage;

/// Adds to `usage` what it adds to the prologue. A distance of zero clips and culls nothing.
pub(super) fn complete(usage: &mut Usage, needed: &[Element<'_>], prologue: &mut Prologue) {
    let outputs = &mut usage.outputs;
    for element in needed {
        let Some(register) = element.register else {
            continue;
        };
        let output = |mask| target(File::Output, &[register], mask);
        let (declared, written) = (
            &mut outputs.declared[register as usize],
            &mut outputs.written[register as usize],
        );

        let undeclared = element.mask.without(*declared);
        if !undeclared.is_empty() {
            if std::mem::replace(&mut usage.stream, element.stream) != element.stream {
                prologue.declarations.extend(op(
                    Opcode::DclStream,
                    &[bare(File::Stream, &[element.stream])],
                ));
            }
            prologue.declarations.extend(match element.is_distance() {
                true => op(
                    Opcode::DclOutputSiv,
                    &[output(undeclared), vec![element.system_value]],
                ),
                false => op(Opcode::DclOutput, &[output(undeclared)]),
            });
        }
        let unwritten = element.mask.without(*written);
        if !unwritten.is_empty() {
            prologue.operations.extend(clear(output(unwritten)));
        }
        *declared |= element.mask;
        *written |= element.mask;
    }

    for register in 0..REGISTERS {
        let touched = outputs.touched(register);
        if outputs.declared[register as usize].is_empty() && !touched.is_empty() {
            prologue.declarations.extend(op(
                Opcode::DclOutput,
                &[target(File::Output, &[register], touched)],
            ));
        }
    }
}
