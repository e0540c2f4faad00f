//! Replaces the instructions that evaluate an input anew by arithmetic on [`Planes`].
//!
//! DXVK 2 would ask Vulkan to interpolate whatever it is given: a system value, or the constant
//! that stands in for an input that the stage before lacks. Drivers crash on both, and which stage
//! comes before is not known until a draw.

use super::interpolants::is_evaluation;
use super::planes::Planes;
use super::prologue::Prologue;
use super::usage::Usage;
use crate::format::encode::{Temp, Words, destination, op_with_controls, source, with_length};
use crate::format::instruction::Instruction;
use crate::format::signature::{Element, FLOAT, Signature};
use crate::spec::limits::REGISTERS;
use crate::spec::system_value::POSITION;
use crate::spec::token::{EXTENDED, opcode, operand};
use crate::spec::{InterpolationMode, Mask, Opcode, RegisterFile, Slot};

fn planes_of(usage: &Usage) -> Planes {
    Planes::new(usage.temporaries, usage.arrays.first_free())
}

/// Adds the code that finds the planes. That code needs derivatives, and so must come before any
/// branch.
pub(super) fn prepare(usage: &mut Usage, signature: &mut Signature<'_>, prologue: &mut Prologue) {
    if !usage.interpolants.is_any_evaluated() {
        return;
    }
    let planes = planes_of(usage);
    let is_any_moved = usage.interpolants.is_any_moved();

    let input_count = usage.inputs.extent().max(1);
    planes.declare(input_count, prologue);
    if is_any_moved {
        planes.declare_copies(input_count, prologue);
    }

    let position = match usage.interpolants.position {
        Some(register) => Some(register),
        None => declare_position(usage, signature, prologue),
    };
    prologue.run(planes.find_perspective(position));
    if usage.interpolants.uses_centroid || is_any_moved {
        let coverage = RegisterFile::InputCoverage;
        usage.used_special_registers.insert(coverage);
        prologue.run(planes.find_centroid());
    }

    for (register, input) in (0..).zip(usage.interpolants.inputs) {
        if !usage.inputs.is_touched(register) {
            continue;
        }
        let declared = usage.inputs.declared[register as usize];
        if input.is_evaluated {
            prologue.run(planes.find_plane(register, declared, input));
        }
        if input.is_moved() {
            prologue.run(planes.copy_at_centroid(register));
        } else if is_any_moved {
            prologue.run(planes.copy_as_given(register, declared));
        }
    }
}

/// Declares `SV_Position` for a shader that does not. Returns its register, unless none is free.
fn declare_position(
    usage: &Usage,
    signature: &mut Signature<'_>,
    prologue: &mut Prologue,
) -> Option<u32> {
    let mut elements = signature.elements.iter();
    let element = elements.find(|element| element.system_value == POSITION);
    let register = match element.and_then(|element| element.register) {
        Some(register) => register,
        None => add_position(usage, signature)?,
    };

    let input = destination(RegisterFile::Input, &[register], Mask::ALL);
    prologue.declare(op_with_controls(
        Opcode::DclInputPsSiv,
        InterpolationMode::NOPERSPECTIVE.0,
        &[input, vec![POSITION]],
    ));
    Some(register)
}

/// Adds `SV_Position` to a signature, in the first free register.
fn add_position(usage: &Usage, signature: &mut Signature<'_>) -> Option<u32> {
    let register = (0..REGISTERS).find(|&register| {
        !usage.inputs.is_touched(register) && !signature.has_register(register)
    })?;
    signature.elements.push(Element {
        name: b"SV_Position",
        system_value: POSITION,
        component_type: FLOAT,
        register: Some(register),
        mask: Mask::ALL,
        usage: Mask::ALL,
        ..Element::default()
    });
    Some(register)
}

/// Returns what replaces an operation, or `None` if it stays as it is.
pub(super) fn replacement(instruction: &Instruction<'_>, usage: &Usage) -> Option<Words> {
    if is_evaluation(instruction) {
        replace_evaluation(instruction, planes_of(usage))
    } else if usage.interpolants.is_any_moved() {
        Some(with_inputs_from(planes_of(usage).copies, instruction))
    } else {
        None
    }
}

fn replace_evaluation(instruction: &Instruction<'_>, planes: Planes) -> Option<Words> {
    let [result, input, location @ ..] = &instruction.operands[..] else {
        return None;
    };
    let input_words = instruction.copy_of(input);
    // The controls say whether the result is saturated.
    let store = |value| {
        let controls = instruction.control(opcode::CONTROLS);
        op_with_controls(Opcode::Mov, controls, &[instruction.copy_of(result), value])
    };
    if input.file != RegisterFile::Input {
        return Some(store(input_words));
    }
    let [index] = input.indices().ok()?;
    if index.fixed_or_zero() >= REGISTERS {
        return None;
    }

    let mut words = match (instruction.opcode(), location) {
        (Opcode::EvalSnapped, [offset]) => planes.go_to_offset(instruction.copy_of(offset)),
        (_, [sample]) => planes.go_to_sample(instruction.copy_of(sample)),
        _ => planes.go_to_centroid(),
    };

    // The whole register is evaluated, and the input's swizzle and modifiers apply to the result.
    let (tokens, index_words) = split_tokens(&input_words);
    let whole_input = whole_input(tokens[0], index_words);
    words.extend(planes.evaluate(|array| in_array(array, &whole_input)));
    words.extend(store(in_temporary(planes.result, tokens)));
    Some(words)
}

/// Splits an operand into its tokens, which are its own and those that extend it, and what follows.
fn split_tokens(operand: &[u32]) -> (&[u32], &[u32]) {
    let extended = operand.iter().take_while(|&token| token & EXTENDED != 0);
    operand.split_at(extended.count() + 1)
}

/// The input with the given token and index, without its swizzle and its modifiers.
fn whole_input(token: u32, index_words: &[u32]) -> Words {
    let index_form = operand::INDEX_FORMS[0];
    let plain_token = source(RegisterFile::Input, &[0], "xyzw")[0];
    let mut words = vec![index_form.replace(plain_token, index_form.get(token))];
    words.extend(index_words);
    words
}

/// A temporary as a source, with the swizzle and the modifiers that `tokens` have.
fn in_temporary(temporary: Temp, tokens: &[u32]) -> Words {
    let location = operand::LOCATION.get(temporary.get("x")[0]);
    let mut words = tokens.to_vec();
    words[0] = operand::LOCATION.replace(words[0], location);
    words.push(temporary.0);
    words
}

/// Turns the input with which `words` begin into the same element of an array: `v3` becomes
/// `x0[3]`. The array's number is a new first index.
fn in_array(array: u32, words: &[u32]) -> Words {
    let (tokens, rest) = split_tokens(words);
    let index_form = operand::INDEX_FORMS[0].get(tokens[0]);
    let element_token = source(RegisterFile::IndexableTemp, &[0, 0], "x")[0];
    let element_token = operand::INDEX_FORMS[1].replace(element_token, index_form);

    let mut changed = tokens.to_vec();
    changed[0] = operand::LOCATION.replace(tokens[0], operand::LOCATION.get(element_token));
    changed.push(array);
    changed.extend(rest);
    changed
}

/// The instruction, reading from an array wherever it read an input.
fn with_inputs_from(array: u32, instruction: &Instruction<'_>) -> Words {
    let sources = instruction
        .slots()
        .filter(|&(slot, _)| slot == Slot::In)
        .map(|(_, operand)| operand);
    let mut starts = Vec::new();
    for operand in sources.chain(&instruction.addresses) {
        if operand.file == RegisterFile::Input && operand.indices::<1>().is_ok() {
            starts.push(instruction.range_of(operand).start);
        }
    }

    // Each input grows by a word, which moves those after it. So the last is changed first.
    starts.sort_unstable();
    let mut words = instruction.encoding.words();
    for &start in starts.iter().rev() {
        let rest = words.split_off(start);
        words.extend(in_array(array, &rest));
    }
    with_length(words)
}
