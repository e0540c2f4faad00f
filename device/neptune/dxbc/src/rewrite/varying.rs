//! Decodes the declaration of an input or an output, and finds the form of it that DXVK takes.

use crate::format::encode::{Words, destination, op_with_controls};
use crate::format::instruction::Instruction;
use crate::spec::system_value::{self, INSTANCE_ID, POSITION, SAMPLE_INDEX, VERTEX_ID};
use crate::spec::token::{control, declaration};
use crate::spec::{Class, InterpolationMode, Mask, Opcode, Phase, RegisterFile, Stage};

/// The declaration of a numbered input, output or patch constant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Varying {
    opcode: Opcode,
    pub(super) mode: InterpolationMode,
    pub(super) file: RegisterFile,
    /// How many vertices have the register, if each has its own.
    pub(super) vertices: Option<u32>,
    pub(super) register: u32,
    pub(super) mask: Mask,
    pub(super) system_value: u32,
}

impl Varying {
    /// Returns `None` for any other instruction, and for a declaration that is malformed.
    pub(super) fn declared_by(instruction: &Instruction<'_>) -> Option<Self> {
        if !declares_varying(instruction) {
            return None;
        }
        let operand = instruction.operands.first()?;
        if !operand.file.is_numbered_varying() {
            return None;
        }

        let mut vertices = None;
        if let Ok([count, _register]) = operand.indices() {
            vertices = Some(count.fixed()?);
        } else {
            let [_register] = operand.indices().ok()?;
        }
        Some(Self {
            opcode: instruction.opcode(),
            mode: InterpolationMode(instruction.control(control::INTERPOLATION_MODE)),
            file: operand.file,
            vertices,
            register: operand.last_index()?.fixed()?,
            mask: operand.mask,
            system_value: declaration::SYSTEM_VALUE.get(instruction.words[0]),
        })
    }

    /// The declaration with a system value that DXVK has there, and a mask that suits that.
    pub(super) fn normalized(mut self, stage: Stage, phase: Phase) -> Self {
        if self.system_value != system_value::NONE && !self.keeps_system_value(stage, phase) {
            self.make_ordinary(stage);
        }
        if self.mask.is_empty() {
            self.mask = Mask::ALL;
        }
        if system_value::is_scalar(self.system_value) {
            self.mask = Mask::only(self.mask.first());
        }
        self
    }

    /// Whether DXVK has the system value in this stage. If not, the value can be read as any other
    /// input, because vertex and domain shaders also pass each system value on in its register.
    fn keeps_system_value(self, stage: Stage, phase: Phase) -> bool {
        // An unknown value is left for the checks.
        if self.system_value > system_value::LAST {
            return true;
        }
        let is_from_assembler = matches!(self.system_value, VERTEX_ID | INSTANCE_ID);
        match (self.file, stage) {
            (RegisterFile::Output, _) => phase != Phase::ControlPoint,
            (RegisterFile::Input, Stage::Vertex) => is_from_assembler,
            (RegisterFile::Input, Stage::Geometry) => self.system_value == POSITION,
            (RegisterFile::Input, Stage::Pixel) => {
                self.system_value <= SAMPLE_INDEX && !is_from_assembler
            }
            (RegisterFile::Input | RegisterFile::InputControlPoint, Stage::Hull) => false,
            _ => true,
        }
    }

    fn make_ordinary(&mut self, stage: Stage) {
        self.system_value = system_value::NONE;
        self.mode = InterpolationMode::UNDEFINED;
        if self.file == RegisterFile::Output {
            self.opcode = Opcode::DclOutput;
        } else if stage == Stage::Pixel {
            self.opcode = Opcode::DclInputPs;
            self.mode = InterpolationMode::CONSTANT;
        } else {
            self.opcode = Opcode::DclInput;
        }
    }

    pub(super) fn encode(self) -> Words {
        let operand = match self.vertices {
            Some(vertices) => destination(self.file, &[vertices, self.register], self.mask),
            None => destination(self.file, &[self.register], self.mask),
        };
        let mut parts = vec![operand];
        let is_ordinary = matches!(
            self.opcode,
            Opcode::DclInput | Opcode::DclInputPs | Opcode::DclOutput
        );
        if !is_ordinary {
            parts.push(vec![self.system_value]);
        }
        op_with_controls(self.opcode, self.mode.0, &parts)
    }
}

/// The special register that an instruction declares, if it does.
pub(super) fn declared_special_register(instruction: &Instruction<'_>) -> Option<RegisterFile> {
    let file = instruction.operands.first()?.file;
    if declares_varying(instruction) && file.is_special_varying() {
        Some(file)
    } else {
        None
    }
}

fn declares_varying(instruction: &Instruction<'_>) -> bool {
    instruction.form.class == Class::Varying && instruction.opcode() != Opcode::DclIndexRange
}
