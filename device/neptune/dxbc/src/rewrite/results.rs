//! Sends a result to a temporary when DXVK 2 cannot store it where it is meant to go.
//!
//! [`Usage::diverts_result_of`] says which results those are.

use super::usage::{Usage, register_number};
use crate::format::encode::{Temp, Words, destination, literal, op, op_with_controls, with_length};
use crate::format::instruction::Instruction;
use crate::format::operand::Operand;
use crate::spec::token::control;
use crate::spec::{Mask, Opcode, RegisterFile};

/// Returns the instruction with a free temporary as its destination, and then the code that copies
/// that to the output, if there is one.
pub(super) fn divert(instruction: &Instruction<'_>, usage: &Usage) -> Words {
    let result = &instruction.operands[0];
    let value = Temp(usage.temporaries);
    let mask = if result.file == RegisterFile::Null {
        Mask::X
    } else {
        result.mask
    };

    let mut words = instruction.encoding.words();
    words.splice(instruction.range_of(result), value.masked(mask));
    let mut words = with_length(words);

    if result.file == RegisterFile::Output
        && let Some(address) = instruction.addresses.first()
    {
        let address = instruction.copy_of(address);
        words.extend(copy_to_output(value, result, &address, usage));
    }
    words
}

/// Copies `value` to an output with a relative index, by comparing the index's `address` with each
/// register that it may name.
fn copy_to_output(value: Temp, output: &Operand, address: &[u32], usage: &Usage) -> Words {
    let is_named = Temp(usage.temporaries.saturating_add(1));
    let base = register_number(output);
    let indexed = &usage.indexed_outputs;

    let mut words = Words::new();
    for (register, declared) in (0_u32..).zip(usage.outputs.declared) {
        let mask = output.mask & declared;
        // A shader that declares no range may mean any of its outputs.
        let may_be_named = indexed.is_empty() || indexed.contains(&register);
        if mask.is_empty() || !may_be_named {
            continue;
        }

        let distance = literal(register.wrapping_sub(base));
        let target = destination(RegisterFile::Output, &[register], mask);
        let instructions = [
            op(
                Opcode::IEq,
                &[is_named.set("x"), address.to_vec(), distance],
            ),
            op_with_controls(Opcode::If, control::TEST_NONZERO, &[is_named.get("x")]),
            op(Opcode::Mov, &[target, value.get("xyzw")]),
            op(Opcode::EndIf, &[]),
        ];
        words.extend(instructions.concat());
    }
    words
}
