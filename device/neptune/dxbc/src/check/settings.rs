//! The rules for the declarations that set a stage up: its primitives, its control points and its
//! threads.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use crate::error::{ErrorKind, Quantity, ensure, ensure_in_range};
use crate::format::instruction::Instruction;
use crate::spec::limits::MAX_CONTROL_POINTS;
use crate::spec::token::control;
use crate::spec::{Opcode, Phase, Stage, primitive};

const MAX_OUTPUT_VERTICES: u32 = 1024;
const GEOMETRY_INSTANCES: RangeInclusive<u32> = 1..=32;
/// Each instance of a phase writes a component of its own among the patch constants.
const PHASE_INSTANCES: RangeInclusive<u32> = 1..=128;
const THREADS_IN_GROUP: RangeInclusive<u32> = 1..=1024;
const MAX_THREADS_IN_Z: u32 = 64;

/// Isolines, triangles and quads.
const TESSELLATOR_DOMAINS: RangeInclusive<u32> = 1..=3;
/// Integers, powers of two, odd fractions and even fractions.
const TESSELLATOR_PARTITIONINGS: RangeInclusive<u32> = 1..=4;
/// Points, lines, and triangles of either winding.
const TESSELLATOR_OUTPUTS: RangeInclusive<u32> = 1..=4;

/// The settings that a shader has declared so far.
#[derive(Default)]
pub(super) struct Settings {
    declared: HashSet<Opcode>,
    /// The vertices of the input primitive, or the control points of the input patch.
    pub(super) input_vertices: u32,
    pub(super) output_control_points: u32,
}

impl Settings {
    pub(super) fn declare(
        &mut self,
        instruction: &Instruction<'_>,
        stage: Stage,
        phase: Phase,
    ) -> Result<(), ErrorKind> {
        let opcode = instruction.opcode();
        let is_first = self.declared.insert(opcode);

        // These may be repeated, some of them for each phase or each stream.
        match opcode {
            Opcode::DclForkInstanceCount | Opcode::DclJoinInstanceCount => {
                instruction.allowed_if(phase.writes_patch_constants())?;
                let count = instruction.words[0];
                ensure_in_range(PHASE_INSTANCES.contains(&count), Quantity::InstanceCount)
            }
            Opcode::DclOutputTopology => {
                let topology = instruction.control(control::OUTPUT_TOPOLOGY);
                ensure_in_range(primitive::is_output_topology(topology), Quantity::Primitive)
            }
            Opcode::DclGlobalFlags => {
                let tests_early = instruction.control(control::EARLY_DEPTH_STENCIL) != 0;
                instruction.allowed_if(stage == Stage::Pixel || !tests_early)
            }
            Opcode::DclStream | Opcode::DclMaxTessFactor => Ok(()),
            _ => {
                ensure(is_first, ErrorKind::Repeated(opcode))?;
                self.declare_once(instruction)
            }
        }
    }

    /// Checks a setting that a shader has only one of.
    fn declare_once(&mut self, instruction: &Instruction<'_>) -> Result<(), ErrorKind> {
        // A setting has its value in the opcode token, or else in the words that follow.
        let setting = instruction.control(control::SETTING);
        let count = instruction.words[0];
        let check_tessellator = |valid: RangeInclusive<u32>| {
            ensure_in_range(valid.contains(&setting), Quantity::Tessellation)
        };
        match instruction.opcode() {
            Opcode::DclInputPrimitive => {
                self.input_vertices = primitive::vertex_count(setting)
                    .ok_or(ErrorKind::OutOfRange(Quantity::Primitive))?;
                Ok(())
            }
            Opcode::DclInputControlPointCount => {
                self.input_vertices = setting;
                ensure_in_range(setting <= MAX_CONTROL_POINTS, Quantity::ControlPointCount)
            }
            Opcode::DclOutputControlPointCount => {
                self.output_control_points = setting;
                ensure_in_range(setting <= MAX_CONTROL_POINTS, Quantity::ControlPointCount)
            }
            Opcode::DclMaxOutputVertexCount => {
                ensure_in_range(count <= MAX_OUTPUT_VERTICES, Quantity::OutputVertexCount)
            }
            Opcode::DclGsInstanceCount => {
                ensure_in_range(GEOMETRY_INSTANCES.contains(&count), Quantity::InstanceCount)
            }
            Opcode::DclThreadGroup => {
                let [x, y, z] = instruction.words;
                let threads = x.saturating_mul(y).saturating_mul(z);
                let fits = THREADS_IN_GROUP.contains(&threads) && z <= MAX_THREADS_IN_Z;
                ensure_in_range(fits, Quantity::ThreadGroupSize)
            }
            Opcode::DclTessDomain => check_tessellator(TESSELLATOR_DOMAINS),
            Opcode::DclTessPartitioning => check_tessellator(TESSELLATOR_PARTITIONINGS),
            // Only `DclTessOutputPrimitive` is left.
            _ => check_tessellator(TESSELLATOR_OUTPUTS),
        }
    }

    /// Requires the settings without which a stage's code cannot be compiled.
    pub(super) fn require_complete(&self, stage: Stage) -> Result<(), ErrorKind> {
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
        for &opcode in needed {
            ensure(self.declared.contains(&opcode), ErrorKind::Missing(opcode))?;
        }
        Ok(())
    }
}
