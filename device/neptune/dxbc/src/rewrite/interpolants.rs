//! Records which of a pixel shader's inputs are evaluated anew, by `eval_centroid`,
//! `eval_sample_index` or `eval_snapped`. `interpolation` replaces those instructions.

use super::varying::Varying;
use crate::format::instruction::Instruction;
use crate::spec::limits::REGISTERS;
use crate::spec::system_value::{CLIP_DISTANCE, CULL_DISTANCE, NONE, POSITION};
use crate::spec::{InterpolationMode, Mask, Opcode, RegisterFile};

/// One input register of a pixel shader.
#[derive(Clone, Copy, Default)]
pub(super) struct Interpolant {
    pub(super) mode: InterpolationMode,
    /// The components that change across a primitive.
    pub(super) varying: Mask,
    /// Whether an instruction may evaluate this input anew.
    pub(super) is_evaluated: bool,
}

impl Interpolant {
    /// Whether the input is read at the pixel's centre, and moved to the centroid by arithmetic. A
    /// centroid lies elsewhere in each pixel, which would spoil the input's derivatives.
    pub(super) fn is_moved(self) -> bool {
        self.is_evaluated && self.mode.is_at_centroid()
    }
}

/// A pixel shader's inputs.
#[derive(Default)]
pub(super) struct Interpolants {
    pub(super) inputs: [Interpolant; REGISTERS as usize],
    /// The register of `SV_Position`, if the shader declares that.
    pub(super) position: Option<u32>,
    /// Whether an instruction evaluates an input at the centroid.
    pub(super) uses_centroid: bool,
}

/// Whether an instruction evaluates an input anew.
pub(super) fn is_evaluation(instruction: &Instruction<'_>) -> bool {
    matches!(
        instruction.opcode(),
        Opcode::EvalCentroid | Opcode::EvalSampleIndex | Opcode::EvalSnapped
    )
}

impl Interpolants {
    pub(super) fn is_any_evaluated(&self) -> bool {
        self.inputs.iter().any(|input| input.is_evaluated)
    }

    pub(super) fn is_any_moved(&self) -> bool {
        self.inputs.iter().any(|input| input.is_moved())
    }

    pub(super) fn note_declaration(&mut self, declaration: Varying) {
        if declaration.file != RegisterFile::Input {
            return;
        }
        let Some(input) = self.inputs.get_mut(declaration.register as usize) else {
            return;
        };

        input.mode = match declaration.system_value {
            NONE if declaration.mode != InterpolationMode::CONSTANT => declaration.mode,
            // DXVK 2 interpolates these in its own way, whatever their declarations say.
            POSITION => InterpolationMode::NOPERSPECTIVE_SAMPLE,
            CLIP_DISTANCE | CULL_DISTANCE => InterpolationMode::LINEAR,
            // Any other input is the same all over a primitive.
            _ => return,
        };
        input.varying |= declaration.mask;
        if declaration.system_value == POSITION {
            self.position = Some(declaration.register);
        }
    }

    pub(super) fn note_operation(&mut self, instruction: &Instruction<'_>) {
        if !is_evaluation(instruction) {
            return;
        }
        let operand = &instruction.operands[1];
        let (RegisterFile::Input, Ok([index])) = (operand.file, operand.indices()) else {
            return;
        };

        self.uses_centroid |= instruction.opcode() == Opcode::EvalCentroid;
        for (register, input) in (0..).zip(&mut self.inputs) {
            input.is_evaluated |= index.is_relative || index.offset == register;
        }
    }

    /// Changes an input's declaration to what the arithmetic needs: the whole position, and each
    /// moved input at the centre.
    pub(super) fn adjust_declaration(&self, declaration: &mut Varying) {
        if declaration.file != RegisterFile::Input || !self.is_any_evaluated() {
            return;
        }
        let Some(input) = self.inputs.get(declaration.register as usize) else {
            return;
        };

        if declaration.system_value == POSITION {
            declaration.mask = Mask::ALL;
        } else if input.is_moved() {
            declaration.mode = if input.mode.has_perspective() {
                InterpolationMode::LINEAR
            } else {
                InterpolationMode::NOPERSPECTIVE
            };
        }
    }
}
