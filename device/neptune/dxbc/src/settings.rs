//! The declarations that set a stage up: its primitives, its control points and its threads.

use std::collections::HashSet;

use super::Stage;
use super::error::{ErrorKind, Quantity};
use super::instruction::Instruction;
use super::opcode::Opcode;
use super::program::Phase;

pub(crate) const MAX_CONTROL_POINTS: u32 = 32;
const MAX_OUTPUT_VERTICES: u32 = 1024;
const MAX_GEOMETRY_INSTANCES: u32 = 32;
/// Each instance of a phase writes its own patch constant.
const MAX_PHASE_INSTANCES: u32 = 128;
const EARLY_DEPTH: u32 = 1 << 2;
const MAX_THREADS: u32 = 1024;
const MAX_THREADS_DEEP: u32 = 64;

#[derive(Default)]
pub(crate) struct Settings {
    declared: HashSet<Opcode>,
    /// Of the primitive or the patch.
    pub(crate) input_vertices: u32,
    pub(crate) output_control_points: u32,
}

impl Settings {
    pub(crate) fn declare(
        &mut self,
        instruction: &Instruction<'_>,
        stage: Stage,
        phase: Phase,
    ) -> Result<(), ErrorKind> {
        let (opcode, [x, y, z], field) = (
            instruction.opcode(),
            instruction.words,
            instruction.control(11..17),
        );
        let is_first = self.declared.insert(opcode);
        match opcode {
            Opcode::DclForkInstanceCount | Opcode::DclJoinInstanceCount => {
                instruction.allowed_if(matches!(phase, Phase::Fork | Phase::Join))?;
                Quantity::InstanceCount.require((1..=MAX_PHASE_INSTANCES).contains(&x))
            }
            // Each stream has one: points, a line strip or a triangle strip.
            Opcode::DclOutputTopology => {
                Quantity::Primitive.require(matches!(instruction.control(11..18), 1 | 3 | 5))
            }
            Opcode::DclGlobalFlags => {
                instruction.allowed_if(stage == Stage::Pixel || field & EARLY_DEPTH == 0)
            }
            Opcode::DclStream | Opcode::DclMaxTessFactor => Ok(()),
            _ if !is_first => Err(ErrorKind::Repeated(opcode)),
            Opcode::DclInputPrimitive => {
                vertices_of(field).map(|count| self.input_vertices = count)
            }
            Opcode::DclInputControlPointCount => {
                control_points(field).map(|count| self.input_vertices = count)
            }
            Opcode::DclOutputControlPointCount => {
                control_points(field).map(|count| self.output_control_points = count)
            }
            Opcode::DclMaxOutputVertexCount => {
                Quantity::OutputVertexCount.require(x <= MAX_OUTPUT_VERTICES)
            }
            Opcode::DclGsInstanceCount => {
                Quantity::InstanceCount.require((1..=MAX_GEOMETRY_INSTANCES).contains(&x))
            }
            Opcode::DclTessDomain => Quantity::Tessellation.require((1..=3).contains(&field)),
            Opcode::DclThreadGroup => {
                let threads = x.saturating_mul(y).saturating_mul(z);
                Quantity::ThreadGroupSize
                    .require((1..=MAX_THREADS).contains(&threads) && z <= MAX_THREADS_DEEP)
            }
            // There are four kinds of partitioning, and four of output.
            _ => Quantity::Tessellation.require((1..=4).contains(&field)),
        }
    }

    /// The code of a stage cannot be compiled without these.
    pub(crate) fn require_complete(&self, stage: Stage) -> Result<(), ErrorKind> {
        let needed: &[Opcode] = match stage {
            Stage::Vertex | Stage::Pixel => &[],
            Stage::Geometry => &[
                Opcode::DclInputPrimitive,
                Opcode::DclOutputTopology,
                Opcode::DclMaxOutputVertexCount,
            ],
            Stage::Hull => &[
                Opcode::DclInputControlPointCount,
                Opcode::DclOutputControlPointCount,
                Opcode::DclTessDomain,
                Opcode::DclTessPartitioning,
                Opcode::DclTessOutputPrimitive,
            ],
            Stage::Domain => &[Opcode::DclInputControlPointCount, Opcode::DclTessDomain],
            Stage::Compute => &[Opcode::DclThreadGroup],
        };
        needed.iter().try_for_each(|&opcode| {
            ErrorKind::Missing(opcode).unless(self.declared.contains(&opcode))
        })
    }
}

fn control_points(count: u32) -> Result<u32, ErrorKind> {
    Quantity::ControlPointCount
        .require(count <= MAX_CONTROL_POINTS)
        .map(|()| count)
}

pub(crate) fn vertices_of(primitive: u32) -> Result<u32, ErrorKind> {
    match primitive {
        // A point, a line and a triangle.
        1..=3 => Ok(primitive),
        // The last two, with their neighbours.
        6 => Ok(4),
        7 => Ok(6),
        // Patches.
        8..=39 => Ok(primitive - 7),
        _ => Err(ErrorKind::OutOfRange(Quantity::Primitive)),
    }
}
