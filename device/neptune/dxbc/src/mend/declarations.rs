//! Declarations that DXVK 2 would refuse or misread.

use super::super::bindings::MAX_CONSTANTS;
use super::super::encode::{Words, bare, controlled, op, target};
use super::super::instruction::Instruction;
use super::super::opcode::{Class, Opcode};
use super::super::operand::{File, Mask};
use super::super::program::Phase;
use super::super::reader::bits;
use super::super::settings::vertices_of;
use super::super::varyings::{is_numbered, is_output};
use super::super::{Stage, system_value};
use super::interpolation::Mode;
use super::usage::Usage;

/// Of the primitive or the patch, as far as the shader has declared them.
#[derive(Clone, Copy, Default)]
pub(super) struct VertexCounts {
    inputs: Option<u32>,
    pub(super) outputs: Option<u32>,
}

impl VertexCounts {
    pub(super) fn note(&mut self, instruction: &Instruction<'_>) {
        let field = instruction.control(11..17);
        match instruction.opcode() {
            Opcode::DclInputPrimitive => self.inputs = vertices_of(field).ok(),
            Opcode::DclInputControlPointCount => self.inputs = Some(field),
            Opcode::DclOutputControlPointCount => self.outputs = Some(field),
            _ => {}
        }
    }

    fn of(self, file: File) -> Option<u32> {
        let count = if file == File::OutputControlPoint {
            self.outputs
        } else {
            self.inputs
        };
        count.map(|count| count.max(1))
    }
}

/// That of a numbered input, output or patch constant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Declaration {
    opcode: Opcode,
    pub(super) mode: Mode,
    pub(super) file: File,
    vertices: Option<u32>,
    pub(super) register: u32,
    pub(super) mask: Mask,
    pub(super) system_value: u32,
}

impl Declaration {
    pub(super) fn of(instruction: &Instruction<'_>) -> Option<Self> {
        let operand = instruction
            .operands
            .first()
            .filter(|it| declares_varying(instruction) && is_numbered(it.file))?;
        let vertices = match operand.indices() {
            Ok([vertices, _]) => Some(vertices.fixed()?),
            Err(_) => operand.indices().map(|[_]| None).ok()?,
        };
        Some(Self {
            opcode: instruction.opcode(),
            mode: Mode(instruction.control(11..15)),
            file: operand.file,
            vertices,
            register: operand.last_index()?.fixed()?,
            mask: operand.mask,
            system_value: bits(instruction.words[0], 0..16),
        })
    }

    /// Vertex and domain shaders pass each system value on in its register too, so it can be read
    /// as any other input.
    fn is_system_value_to_dxvk(self, stage: Stage, phase: Phase) -> bool {
        use system_value::*;
        match (self.file, stage) {
            _ if self.system_value > LAST => true,
            (File::Output, _) => phase != Phase::ControlPoint,
            (File::Input, Stage::Vertex) => matches!(self.system_value, VERTEX_ID | INSTANCE_ID),
            (File::Input, Stage::Geometry) => self.system_value == POSITION,
            (File::Input, Stage::Pixel) => {
                self.system_value <= SAMPLE_INDEX
                    && !matches!(self.system_value, VERTEX_ID | INSTANCE_ID)
            }
            (File::Input | File::InputControlPoint, Stage::Hull) => false,
            _ => true,
        }
    }

    pub(super) fn mended(mut self, stage: Stage, phase: Phase) -> Self {
        if self.system_value != system_value::NONE && !self.is_system_value_to_dxvk(stage, phase) {
            (self.opcode, self.mode) = match (self.file, stage) {
                (File::Output, _) => (Opcode::DclOutput, Mode::NONE),
                (_, Stage::Pixel) => (Opcode::DclInputPs, Mode::FLAT),
                _ => (Opcode::DclInput, Mode::NONE),
            };
            self.system_value = system_value::NONE;
        }
        if self.mask.is_empty() {
            self.mask = Mask::ALL;
        }
        if self.system_value >= system_value::FIRST_SCALAR {
            self.mask = Mask(1 << self.mask.0.trailing_zeros());
        }
        self
    }

    fn encode(self) -> Words {
        let indices: Words = self.vertices.into_iter().chain([self.register]).collect();
        let mut parts = vec![target(self.file, &indices, self.mask)];
        if !matches!(
            self.opcode,
            Opcode::DclInput | Opcode::DclInputPs | Opcode::DclOutput
        ) {
            parts.push(vec![self.system_value]);
        }
        controlled(self.opcode, self.mode.0, &parts)
    }
}

/// Returns nothing for an instruction that stays as it is.
pub(super) fn mend(
    instruction: &Instruction<'_>,
    usage: &Usage,
    counts: VertexCounts,
) -> Option<Words> {
    match instruction.opcode() {
        // Vulkan has no patch without control points.
        opcode @ (Opcode::DclInputControlPointCount | Opcode::DclOutputControlPointCount) => {
            (instruction.control(11..17) == 0).then(|| controlled(opcode, 1, &[]))
        }
        // A size of zero is unknown, and no shader sees more than the limit.
        Opcode::DclConstantBuffer => {
            let [_, size] = instruction.operands[0].indices().ok()?;
            if (1..=MAX_CONSTANTS).contains(&size.fixed()?) {
                return None;
            }
            let mut buffer = instruction.copy_of(&instruction.operands[0]);
            *buffer.last_mut()? = MAX_CONSTANTS;
            Some(controlled(
                Opcode::DclConstantBuffer,
                instruction.control(11..12),
                &[buffer],
            ))
        }
        _ => {
            let given = Declaration::of(instruction)?;
            let mut mended = usage
                .interpolation
                .redeclare(given.mended(usage.stage, usage.phase));
            mended.vertices = given
                .vertices
                .map(|count| counts.of(given.file).unwrap_or(count));
            (mended != given).then(|| mended.encode())
        }
    }
}

/// Whether it holds for all phases and streams, so that an exact repeat says nothing new.
pub(super) fn is_for_whole_shader(instruction: &Instruction<'_>) -> bool {
    use Opcode::*;
    matches!(instruction.form.class, Class::Binding | Class::Setting)
        && !matches!(
            instruction.opcode(),
            DclStream | DclOutputTopology | DclForkInstanceCount | DclJoinInstanceCount
        )
}

fn declares_varying(instruction: &Instruction<'_>) -> bool {
    instruction.form.class == Class::Varying && instruction.opcode() != Opcode::DclIndexRange
}

fn is_lone_vector(file: File) -> bool {
    matches!(
        file,
        File::ThreadId | File::GroupId | File::ThreadIdInGroup | File::DomainPoint
    )
}

/// An input or output that has no number.
pub(super) fn is_lone_register(file: File) -> bool {
    use File::*;
    is_lone_vector(file)
        || is_output(file) && !is_numbered(file)
        || matches!(
            file,
            PrimitiveId | GsInstanceId | InputCoverage | InnerCoverage | ThreadIndexInGroup
        )
        || matches!(file, ControlPointId | ForkInstanceId | JoinInstanceId)
}

pub(super) fn lone_register_of(instruction: &Instruction<'_>) -> Option<File> {
    let file = instruction.operands.first()?.file;
    (declares_varying(instruction) && is_lone_register(file)).then_some(file)
}

pub(super) fn of_lone_register(file: File) -> Words {
    let operand = if is_lone_vector(file) {
        target(file, &[], Mask(0b111))
    } else {
        bare(file, &[])
    };
    op(
        if is_output(file) {
            Opcode::DclOutput
        } else {
            Opcode::DclInput
        },
        &[operand],
    )
}
