//! Replaces the declarations that DXVK 2 would refuse or misread, and adds those of special
//! registers that are missing.

use super::prologue::Prologue;
use super::usage::Usage;
use super::varying::Varying;
use crate::format::encode::{Words, bare, destination, op, op_with_controls};
use crate::format::instruction::Instruction;
use crate::spec::limits::MAX_CONSTANTS;
use crate::spec::token::control;
use crate::spec::{Class, Mask, Opcode, RegisterFile, primitive};

/// The vertices of the primitive or the patches, as far as the shader has declared them.
#[derive(Clone, Copy, Default)]
pub(super) struct VertexCounts {
    inputs: Option<u32>,
    pub(super) outputs: Option<u32>,
}

impl VertexCounts {
    pub(super) fn note(&mut self, instruction: &Instruction<'_>) {
        let setting = instruction.control(control::SETTING);
        match instruction.opcode() {
            Opcode::DclInputPrimitive => self.inputs = primitive::vertex_count(setting),
            Opcode::DclInputControlPointCount => self.inputs = Some(setting),
            Opcode::DclOutputControlPointCount => self.outputs = Some(setting),
            _ => {}
        }
    }

    /// How many vertices a file has in the rewritten shader, where no patch is empty.
    pub(super) fn of(self, file: RegisterFile) -> Option<u32> {
        let count = if file == RegisterFile::OutputControlPoint {
            self.outputs?
        } else {
            self.inputs?
        };
        Some(count.max(1))
    }
}

/// Returns what replaces a declaration, or `None` if it stays as it is.
pub(super) fn replacement(
    instruction: &Instruction<'_>,
    usage: &Usage,
    counts: VertexCounts,
) -> Option<Words> {
    match instruction.opcode() {
        Opcode::DclInputControlPointCount | Opcode::DclOutputControlPointCount => {
            replace_control_point_count(instruction)
        }
        Opcode::DclConstantBuffer => replace_constant_buffer(instruction),
        _ => replace_varying(instruction, usage, counts),
    }
}

/// Vulkan has no patch without control points, so such a patch gets one.
fn replace_control_point_count(instruction: &Instruction<'_>) -> Option<Words> {
    if instruction.control(control::SETTING) > 0 {
        return None;
    }
    Some(op_with_controls(instruction.opcode(), 1, &[]))
}

/// A size of zero is unknown, and no shader sees more than the limit. Both become the limit.
fn replace_constant_buffer(instruction: &Instruction<'_>) -> Option<Words> {
    let operand = &instruction.operands[0];
    let [_slot, size] = operand.indices().ok()?;
    if (1..=MAX_CONSTANTS).contains(&size.fixed()?) {
        return None;
    }

    let mut buffer = instruction.copy_of(operand);
    *buffer.last_mut()? = MAX_CONSTANTS;
    let controls = instruction.control(control::ACCESS_PATTERN);
    Some(op_with_controls(instruction.opcode(), controls, &[buffer]))
}

fn replace_varying(
    instruction: &Instruction<'_>,
    usage: &Usage,
    counts: VertexCounts,
) -> Option<Words> {
    let original = Varying::declared_by(instruction)?;
    let mut varying = original.normalized(usage.stage, usage.phase);
    usage.interpolants.adjust_declaration(&mut varying);
    if let Some(vertices) = &mut varying.vertices
        && let Some(count) = counts.of(original.file)
    {
        *vertices = count;
    }

    if varying == original {
        return None;
    }
    Some(varying.encode())
}

/// Whether a declaration holds for all phases and streams, so that an exact repeat of it says
/// nothing new.
pub(super) fn is_for_whole_shader(instruction: &Instruction<'_>) -> bool {
    let is_for_phase_or_stream = matches!(
        instruction.opcode(),
        Opcode::DclStream
            | Opcode::DclOutputTopology
            | Opcode::DclForkInstanceCount
            | Opcode::DclJoinInstanceCount
    );
    matches!(instruction.form.class, Class::Binding | Class::Setting) && !is_for_phase_or_stream
}

/// Declares each special register that a phase uses without a declaration.
pub(super) fn add_special_registers(usage: &Usage, prologue: &mut Prologue) {
    let used = &usage.used_special_registers;
    for &file in used.difference(&usage.declared_special_registers) {
        let operand = if file.is_special_vector() {
            destination(file, &[], Mask::XYZ)
        } else {
            bare(file, &[])
        };
        let opcode = if file.is_output() {
            Opcode::DclOutput
        } else {
            Opcode::DclInput
        };
        prologue.declare(op(opcode, &[operand]));
    }
}
