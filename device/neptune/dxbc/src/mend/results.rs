//! Results that DXVK 2 cannot store where they are meant to go. They go to a temporary first.

use super::super::Stage;
use super::super::encode::{Temp, Words, controlled, literal, op, target, with_length};
use super::super::instruction::Instruction;
use super::super::opcode::{Opcode, Slot};
use super::super::operand::{File, Mask, Operand};
use super::super::reader::WORD;
use super::usage::Usage;

/// The control of an `if`.
const NONZERO: u32 = 1 << 7;

/// DXVK 2 takes the null register only from instructions with two results, and outside a hull
/// shader it ignores the relative index of an output.
pub(super) fn is_diverted(instruction: &Instruction<'_>, stage: Stage) -> bool {
    let Some((Slot::Out, result)) = instruction.slots().next() else {
        return false;
    };
    let has_indexed_outputs = matches!(stage, Stage::Vertex | Stage::Domain | Stage::Geometry);
    let is_indexed = result.indices().is_ok_and(|[index]| index.is_relative);
    result.file == File::Null || result.file == File::Output && is_indexed && has_indexed_outputs
}

pub(super) fn divert(instruction: &Instruction<'_>, usage: &Usage) -> Words {
    let (result, value) = (&instruction.operands[0], Temp(usage.temporaries));
    let [start, end] =
        [result.span.0, result.span.1].map(|offset| (offset - instruction.encoding.offset) / WORD);
    let mask = if result.file == File::Null {
        Mask::X
    } else {
        result.mask
    };
    let given = instruction.encoding.words();
    let mut words = with_length([&given[..start], &value.masked(mask), &given[end..]].concat());
    if let (File::Output, Some(address)) = (result.file, instruction.addresses.first()) {
        words.extend(copy_to_output(result, &instruction.copy_of(address), usage));
    }
    words
}

/// Compares the index with each register that it may name.
fn copy_to_output(output: &Operand, address: &Words, usage: &Usage) -> Words {
    let (value, is_named) = (
        Temp(usage.temporaries),
        Temp(usage.temporaries.saturating_add(1)),
    );
    let (offset, ranges) = (
        output.last_index().unwrap_or_default().offset,
        &usage.indexed_outputs,
    );
    let mut words = Words::new();
    for (register, declared) in (0_u32..).zip(usage.outputs.declared) {
        let mask = output.mask & declared;
        if !mask.is_empty() && (ranges.is_empty() || ranges.contains(&register)) {
            words.extend(op(
                Opcode::IEq,
                &[
                    is_named.set("x"),
                    address.clone(),
                    literal(register.wrapping_sub(offset)),
                ],
            ));
            words.extend(controlled(Opcode::If, NONZERO, &[is_named.get("x")]));
            words.extend(op(
                Opcode::Mov,
                &[target(File::Output, &[register], mask), value.get("xyzw")],
            ));
            words.extend(op(Opcode::EndIf, &[]));
        }
    }
    words
}
