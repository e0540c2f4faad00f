//! Replaces the instructions that interpolate an input anew by arithmetic on [`Planes`].
//!
//! DXVK 2 would ask Vulkan to interpolate whatever it is given: a system value, or the constant
//! that stands in for an input that the stage before lacks. Drivers crash on both, and which stage
//! comes before is not known until a draw.

use std::cmp::Reverse;

use super::super::encode::{Temp, Words, controlled, source, target, with_length};
use super::super::instruction::Instruction;
use super::super::opcode::{Opcode, Slot};
use super::super::operand::{File, Mask, Operand};
use super::super::reader::{EXTENDED, WORD};
use super::super::signature::{Element, FLOAT, REGISTERS, Signature};
use super::super::system_value::{CLIP_DISTANCE, CULL_DISTANCE, NONE, POSITION};
use super::Prologue;
use super::declarations::Declaration;
use super::planes::Planes;
use super::usage::Usage;

/// How a declaration says that its input is interpolated.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Mode(pub(super) u32);

impl Mode {
    pub(super) const NONE: Self = Self(0);
    pub(super) const FLAT: Self = Self(1);
    const PERSPECTIVE: Self = Self(2);
    const PERSPECTIVE_CENTROID: Self = Self(3);
    const LINEAR: Self = Self(4);
    const LINEAR_CENTROID: Self = Self(5);
    const PERSPECTIVE_SAMPLE: Self = Self(6);
    const LINEAR_SAMPLE: Self = Self(7);

    pub(super) fn has_perspective(self) -> bool {
        !matches!(
            self,
            Self::LINEAR | Self::LINEAR_CENTROID | Self::LINEAR_SAMPLE
        )
    }

    pub(super) fn is_at_sample(self) -> bool {
        matches!(self, Self::PERSPECTIVE_SAMPLE | Self::LINEAR_SAMPLE)
    }

    fn is_at_centroid(self) -> bool {
        matches!(self, Self::PERSPECTIVE_CENTROID | Self::LINEAR_CENTROID)
    }
}

#[derive(Clone, Copy, Default)]
struct Input {
    mode: Mode,
    /// The components that change across a primitive.
    varying: Mask,
    /// Whether an instruction may interpolate it.
    is_wanted: bool,
}

impl Input {
    /// A centroid lies elsewhere in each pixel, which spoils derivatives. So it is read at the
    /// centre, and moved.
    fn is_moved(self) -> bool {
        self.is_wanted && self.mode.is_at_centroid()
    }
}

/// What a pixel shader interpolates.
#[derive(Default)]
pub(super) struct Interpolation {
    inputs: [Input; REGISTERS as usize],
    position: Option<u32>,
    uses_centroid: bool,
}

fn is_interpolation(instruction: &Instruction<'_>) -> bool {
    matches!(
        instruction.opcode(),
        Opcode::EvalCentroid | Opcode::EvalSampleIndex | Opcode::EvalSnapped
    )
}

impl Interpolation {
    pub(super) fn is_used(&self) -> bool {
        self.inputs.iter().any(|input| input.is_wanted)
    }

    fn moves_inputs(&self) -> bool {
        self.inputs.iter().any(|input| input.is_moved())
    }

    pub(super) fn note_declaration(&mut self, declaration: Declaration) {
        let input = self.inputs.get_mut(declaration.register as usize);
        let Some(input) = input.filter(|_| declaration.file == File::Input) else {
            return;
        };
        input.mode = match declaration.system_value {
            NONE if declaration.mode != Mode::FLAT => declaration.mode,
            // DXVK 2 has these its own way, whatever their declarations say.
            POSITION => Mode::LINEAR_SAMPLE,
            CLIP_DISTANCE | CULL_DISTANCE => Mode::PERSPECTIVE,
            _ => return,
        };
        input.varying |= declaration.mask;
        if declaration.system_value == POSITION {
            self.position = Some(declaration.register);
        }
    }

    pub(super) fn note_operation(&mut self, instruction: &Instruction<'_>) {
        let input = instruction
            .operands
            .get(1)
            .filter(|it| is_interpolation(instruction) && it.file == File::Input);
        let Some(Ok([index])) = input.map(Operand::indices) else {
            return;
        };
        self.uses_centroid |= instruction.opcode() == Opcode::EvalCentroid;
        for (register, input) in (0..).zip(&mut self.inputs) {
            input.is_wanted |= index.is_relative || index.offset == register;
        }
    }

    pub(super) fn redeclare(&self, mut declaration: Declaration) -> Declaration {
        let input = self.inputs.get(declaration.register as usize);
        let Some(input) = input.filter(|_| self.is_used() && declaration.file == File::Input)
        else {
            return declaration;
        };
        if declaration.system_value == POSITION {
            declaration.mask = Mask::ALL;
        } else if input.is_moved() {
            declaration.mode = if input.mode.has_perspective() {
                Mode::PERSPECTIVE
            } else {
                Mode::LINEAR
            };
        }
        declaration
    }
}

fn planes_of(usage: &Usage) -> Planes {
    Planes::new(usage.temporaries, usage.arrays.first_free())
}

/// Adds what finds the planes. That needs derivatives, and so must come before any branch.
pub(super) fn prepare(usage: &mut Usage, signature: &mut Signature<'_>, prologue: &mut Prologue) {
    let Interpolation {
        inputs,
        position,
        uses_centroid,
    } = usage.interpolation;
    if !usage.interpolation.is_used() {
        return;
    }
    let (planes, moves_inputs) = (planes_of(usage), usage.interpolation.moves_inputs());
    planes.declare(usage.inputs.extent().max(1), moves_inputs, prologue);

    let position = position.or_else(|| declare_position(usage, signature, prologue));
    prologue
        .operations
        .extend(planes.find_perspective(position));
    if uses_centroid || moves_inputs {
        usage.used_lone_registers.insert(File::InputCoverage);
        prologue.operations.extend(planes.find_centroid());
    }
    for (register, input) in (0..)
        .zip(inputs)
        .filter(|&(register, _)| !usage.inputs.touched(register).is_empty())
    {
        let declared = usage.inputs.declared[register as usize];
        if input.is_wanted {
            prologue.operations.extend(planes.find_plane(
                register,
                declared,
                input.varying,
                input.mode,
            ));
        }
        if input.is_moved() {
            prologue
                .operations
                .extend(planes.copy_at_centroid(register));
        } else if moves_inputs {
            prologue
                .operations
                .extend(planes.copy_as_given(register, declared));
        }
    }
}

/// Returns its register, if one is free.
fn declare_position(
    usage: &Usage,
    signature: &mut Signature<'_>,
    prologue: &mut Prologue,
) -> Option<u32> {
    let is_free = |&it: &u32| {
        usage.inputs.touched(it).is_empty() && signature.in_register(it).next().is_none()
    };
    let unread = signature
        .elements
        .iter()
        .find(|it| it.system_value == POSITION)
        .and_then(|it| it.register);
    let register = unread.or_else(|| (0..REGISTERS).find(is_free))?;
    if unread.is_none() {
        signature.elements.push(Element {
            name: b"SV_Position",
            system_value: POSITION,
            component_type: FLOAT,
            register: Some(register),
            mask: Mask::ALL,
            usage: Mask::ALL,
            ..Element::default()
        });
    }
    let parts = [target(File::Input, &[register], Mask::ALL), vec![POSITION]];
    prologue
        .declarations
        .extend(controlled(Opcode::DclInputPsSiv, Mode::LINEAR.0, &parts));
    Some(register)
}

/// Returns nothing for an instruction that stays as it is.
pub(super) fn mend(instruction: &Instruction<'_>, usage: &Usage) -> Option<Words> {
    if is_interpolation(instruction) {
        interpolate(instruction, planes_of(usage))
    } else if usage.interpolation.moves_inputs() {
        Some(with_inputs_from(planes_of(usage).copies, instruction))
    } else {
        None
    }
}

fn interpolate(instruction: &Instruction<'_>, planes: Planes) -> Option<Words> {
    let [result, input, place @ ..] = &instruction.operands[..] else {
        return None;
    };
    let (result, given) = (instruction.copy_of(result), instruction.copy_of(input));
    let finish = |value| controlled(Opcode::Mov, instruction.control(11..24), &[result, value]);
    if input.file != File::Input {
        return Some(finish(given));
    }
    input
        .indices()
        .ok()
        .filter(|[index]| index.is_relative || index.offset < REGISTERS)?;

    let mut words = match (instruction.opcode(), place) {
        (Opcode::EvalSnapped, [offset]) => planes.go_to_offset(instruction.copy_of(offset)),
        (_, [sample]) => planes.go_to_sample(instruction.copy_of(sample)),
        _ => planes.go_to_centroid(),
    };
    let (tokens, index) = given.split_at(token_count(&given));
    let element = |array| {
        let whole = [
            &[source(File::Input, &[0], "xyzw")[0] | tokens[0] & FIRST_INDEX_FORM],
            index,
        ]
        .concat();
        in_array(array, &whole)
    };
    words.extend(planes.evaluate(element));
    words.extend(finish(in_temporary(planes.result, tokens)));
    Some(words)
}

/// In an operand token: its file, the number of its indices, and their forms.
const LOCATION: u32 = 0x7fff_f000;
const FIRST_INDEX_FORM: u32 = 7 << 22;

/// Of an operand: its own token, and those that extend it.
fn token_count(operand: &[u32]) -> usize {
    1 + operand
        .iter()
        .take_while(|&token| token & EXTENDED != 0)
        .count()
}

/// An operand with the swizzle and the modifiers that `tokens` have.
fn in_temporary(temporary: Temp, tokens: &[u32]) -> Words {
    let token = tokens[0] & !LOCATION | temporary.get("x")[0] & LOCATION;
    [&[token], &tokens[1..], &[temporary.0]].concat()
}

/// Turns the input with which `words` begin into the same element of an array.
fn in_array(array: u32, words: &[u32]) -> Words {
    let location = source(File::IndexableTemp, &[0, 0], "x")[0] & LOCATION
        | (words[0] & FIRST_INDEX_FORM) << 3;
    let (tokens, rest) = words.split_at(token_count(words));
    [
        &[tokens[0] & !LOCATION | location],
        &tokens[1..],
        &[array],
        rest,
    ]
    .concat()
}

fn with_inputs_from(array: u32, instruction: &Instruction<'_>) -> Words {
    let read = instruction
        .slots()
        .filter(|&(slot, _)| slot == Slot::In)
        .map(|(_, operand)| operand);
    let mut inputs: Vec<_> = read.chain(&instruction.addresses).collect();
    inputs.retain(|operand| operand.file == File::Input && operand.indices::<1>().is_ok());
    // Each grows by a word, which moves only those after it.
    inputs.sort_by_key(|input| Reverse(input.span));

    let mut words = instruction.encoding.words();
    for input in inputs {
        let rest = words.split_off((input.span.0 - instruction.encoding.offset) / WORD);
        words.extend(in_array(array, &rest));
    }
    with_length(words)
}
