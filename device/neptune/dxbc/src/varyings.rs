//! The registers through which values enter and leave a stage.

use std::collections::HashSet;

use super::Stage;
use super::error::{ErrorKind, Quantity};
use super::instruction::Instruction;
use super::opcode::Opcode;
use super::operand::{File, Index, Mask, Operand};
use super::program::Phase;
use super::reader::bits;
use super::settings::{MAX_CONTROL_POINTS, Settings};
use super::signature::{REGISTERS, Signatures};
use super::system_value;

const RENDER_TARGETS: u32 = 8;
const LAST_INTERPOLATION: u32 = 7;

pub(crate) struct Varyings {
    stage: Stage,
    /// How many registers the signatures span.
    input_extent: u32,
    output_extent: u32,
    patch_extent: u32,
    /// The components that are declared, in any phase or stream.
    inputs: [Mask; REGISTERS as usize],
    outputs: [Mask; REGISTERS as usize],
    /// As the inputs' declarations have it. They may come before that of the primitive.
    input_vertices: Option<u32>,
    /// Those of this phase that have no number.
    lone_registers: HashSet<File>,
}

/// Where an operand of a numbered file points.
struct Place {
    vertex: Option<Index>,
    register: Index,
    /// How many registers there are.
    count: u32,
}

pub(crate) fn is_numbered(file: File) -> bool {
    matches!(
        file,
        File::Input
            | File::Output
            | File::InputControlPoint
            | File::OutputControlPoint
            | File::PatchConstant
    )
}

pub(crate) fn is_output(file: File) -> bool {
    use File::*;
    matches!(
        file,
        Output | Depth | DepthGreaterEqual | DepthLessEqual | OutputCoverage | StencilRef
    )
}

impl Varyings {
    pub(crate) fn new(stage: Stage, signatures: &Signatures<'_>) -> Self {
        Self {
            stage,
            input_extent: signatures.inputs.extent(),
            output_extent: signatures.outputs.extent(),
            patch_extent: signatures.patch_constants.extent(),
            inputs: Default::default(),
            outputs: Default::default(),
            input_vertices: None,
            lone_registers: HashSet::new(),
        }
    }

    pub(crate) fn begin_phase(&mut self) {
        self.lone_registers.clear();
    }

    /// DXVK sizes the arrays of the tessellation stages by their signatures, and the others by
    /// their declarations.
    fn place(&self, operand: &Operand, phase: Phase) -> Result<Place, ErrorKind> {
        let (has_vertex, count) = match (operand.file, self.stage, phase) {
            (File::Input, Stage::Vertex | Stage::Pixel, _) => (false, REGISTERS),
            (File::Input, Stage::Geometry | Stage::Hull, _) => (true, REGISTERS),
            (File::InputControlPoint, Stage::Hull, _) => (true, REGISTERS),
            (File::InputControlPoint, Stage::Domain, _) => (true, self.input_extent),
            (File::OutputControlPoint, Stage::Hull, _) => (true, self.output_extent),
            (File::PatchConstant, Stage::Hull | Stage::Domain, _) => (false, self.patch_extent),
            (File::Output, Stage::Hull, Phase::ControlPoint) => (false, self.output_extent),
            (File::Output, Stage::Hull, Phase::Fork | Phase::Join) => (false, self.patch_extent),
            (File::Output, Stage::Vertex | Stage::Geometry | Stage::Domain, _) => {
                (false, REGISTERS)
            }
            (File::Output, Stage::Pixel, _) => (false, RENDER_TARGETS),
            (file, ..) => return Err(ErrorKind::WrongOperand(file)),
        };
        let (vertex, register) = match has_vertex {
            true => operand
                .indices()
                .map(|[vertex, register]| (Some(vertex), register))?,
            false => operand.indices().map(|[register]| (None, register))?,
        };
        let exists = register.fixed().unwrap_or(0) < count;
        ErrorKind::NoSuchRegister(operand.file, register.offset)
            .unless(exists)
            .map(|()| Place {
                vertex,
                register,
                count,
            })
    }

    fn has_lone_register(&self, file: File, phase: Phase) -> bool {
        use File::*;
        match file {
            Depth | DepthGreaterEqual | DepthLessEqual | StencilRef => self.stage == Stage::Pixel,
            InputCoverage | InnerCoverage | OutputCoverage => self.stage == Stage::Pixel,
            PrimitiveId => matches!(self.stage, Stage::Geometry | Stage::Hull | Stage::Domain),
            GsInstanceId => self.stage == Stage::Geometry,
            ControlPointId => self.stage == Stage::Hull,
            ForkInstanceId | JoinInstanceId => matches!(phase, Phase::Fork | Phase::Join),
            DomainPoint => self.stage == Stage::Domain,
            ThreadId | GroupId | ThreadIdInGroup | ThreadIndexInGroup => {
                self.stage == Stage::Compute
            }
            _ => false,
        }
    }

    pub(crate) fn declare(
        &mut self,
        instruction: &Instruction<'_>,
        phase: Phase,
    ) -> Result<(), ErrorKind> {
        let (opcode, operand, word) = (
            instruction.opcode(),
            &instruction.operands[0],
            instruction.words[0],
        );
        let file = operand.file;
        if opcode == Opcode::DclIndexRange {
            let Place {
                register, count, ..
            } = self.place(operand, phase)?;
            return Quantity::IndexRange
                .require((1..=count - operand.fixed(register)?).contains(&word));
        }
        let declares_output = matches!(
            opcode,
            Opcode::DclOutput | Opcode::DclOutputSgv | Opcode::DclOutputSiv
        );
        ErrorKind::WrongOperand(file).unless(is_output(file) == declares_output)?;
        if !is_numbered(file) {
            ErrorKind::WrongOperand(file).unless(self.has_lone_register(file, phase))?;
            let [] = operand.indices()?;
            return ErrorKind::Redeclared(file, 0).unless(self.lone_registers.insert(file));
        }

        let Place {
            vertex, register, ..
        } = self.place(operand, phase)?;
        let (register, system_value) = (operand.fixed(register)? as usize, bits(word, 0..16));
        Quantity::SystemValue.require(system_value <= system_value::LAST)?;
        Quantity::Interpolation.require(instruction.control(11..15) <= LAST_INTERPOLATION)?;
        let most_components = if system_value < system_value::FIRST_SCALAR {
            4
        } else {
            1
        };
        ErrorKind::WrongComponents(file)
            .unless((1..=most_components).contains(&operand.mask.count()))?;
        match file {
            File::Output => self.outputs[register] |= operand.mask,
            File::Input | File::InputControlPoint => {
                self.inputs[register] |= operand.mask;
                if let Some(vertices) = vertex {
                    let count = operand.fixed(vertices)?;
                    Quantity::VertexCount
                        .require(count > 0 && *self.input_vertices.get_or_insert(count) == count)?;
                }
            }
            _ => {
                let count = vertex.map_or(Ok(1), |vertices| operand.fixed(vertices))?;
                Quantity::VertexCount.require((1..=MAX_CONTROL_POINTS).contains(&count))?;
            }
        }
        Ok(())
    }

    pub(crate) fn access(
        &self,
        operand: &Operand,
        phase: Phase,
        settings: &Settings,
    ) -> Result<(), ErrorKind> {
        let file = operand.file;
        if !is_numbered(file) {
            ErrorKind::WrongOperand(file).unless(self.has_lone_register(file, phase))?;
            let [] = operand.indices()?;
            return ErrorKind::Undeclared(file, 0).unless(self.lone_registers.contains(&file));
        }
        let Place {
            vertex, register, ..
        } = self.place(operand, phase)?;
        if let Some(vertex) = vertex {
            let is_output = file == File::OutputControlPoint;
            let count = if is_output {
                settings.output_control_points
            } else {
                settings.input_vertices
            };
            Quantity::VertexIndex.require(vertex.fixed().unwrap_or(0) < count)?;
        }
        let exists = match file {
            File::Input | File::InputControlPoint => register
                .fixed()
                .is_none_or(|number| number < self.input_extent || declares(&self.inputs, number)),
            // Outside a hull shader, DXVK 2 writes to the base of a relative index.
            File::Output => self.stage == Stage::Hull || declares(&self.outputs, register.offset),
            _ => true,
        };
        ErrorKind::Undeclared(file, register.offset).unless(exists)
    }

    pub(crate) fn finish(&self, settings: &Settings) -> Result<(), ErrorKind> {
        Quantity::VertexCount.require(
            self.input_vertices
                .is_none_or(|count| count == settings.input_vertices),
        )
    }
}

fn declares(masks: &[Mask], register: u32) -> bool {
    masks
        .get(register as usize)
        .is_some_and(|mask| mask.count() > 0)
}
