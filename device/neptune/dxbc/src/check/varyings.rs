//! The rules for varyings, the registers through which values enter and leave a stage.

use std::collections::HashSet;

use super::settings::Settings;
use crate::error::{ErrorKind, Quantity, ensure, ensure_in_range};
use crate::format::instruction::Instruction;
use crate::format::operand::{Index, Operand};
use crate::format::signature::Signatures;
use crate::spec::limits::{COMPONENTS, MAX_CONTROL_POINTS, REGISTERS};
use crate::spec::token::{control, declaration};
use crate::spec::{InterpolationMode, Mask, Opcode, Phase, RegisterFile, Stage, system_value};

const RENDER_TARGETS: u32 = 8;

/// The varyings that a shader has declared so far.
pub(super) struct Varyings {
    stage: Stage,
    // How many registers each signature spans.
    input_extent: u32,
    output_extent: u32,
    patch_extent: u32,
    // The components that are declared, in any phase or stream.
    inputs: [Mask; REGISTERS as usize],
    outputs: [Mask; REGISTERS as usize],
    /// The number of vertices in the inputs' declarations, which may come before the primitive's.
    input_vertices: Option<u32>,
    /// The special registers that this phase has declared.
    special_registers: HashSet<RegisterFile>,
}

/// How a stage addresses a file of numbered varyings, and how many registers that file has.
enum Layout {
    /// By the register, as in `v3`.
    Flat(u32),
    /// By the vertex and then the register, as in `v[0][3]`.
    PerVertex(u32),
}

/// The numbered varying that an operand names.
struct Location {
    vertex: Option<Index>,
    register: Index,
    /// How many registers its file has.
    register_count: u32,
}

impl Varyings {
    pub(super) fn new(stage: Stage, signatures: &Signatures<'_>) -> Self {
        Self {
            stage,
            input_extent: signatures.inputs.extent(),
            output_extent: signatures.outputs.extent(),
            patch_extent: signatures.patch_constants.extent(),
            inputs: Default::default(),
            outputs: Default::default(),
            input_vertices: None,
            special_registers: HashSet::new(),
        }
    }

    pub(super) fn begin_phase(&mut self) {
        self.special_registers.clear();
    }

    /// Returns `None` for a file that this stage or phase lacks. DXVK sizes the arrays of the
    /// tessellation stages by their signatures, and the others by their declarations.
    fn layout(&self, file: RegisterFile, phase: Phase) -> Option<Layout> {
        use Layout::{Flat, PerVertex};
        use RegisterFile::{Input, InputControlPoint, Output, OutputControlPoint, PatchConstant};

        Some(match (file, self.stage) {
            (Input, Stage::Vertex | Stage::Pixel) => Flat(REGISTERS),
            (Input, Stage::Geometry | Stage::Hull) => PerVertex(REGISTERS),
            (InputControlPoint, Stage::Hull) => PerVertex(REGISTERS),
            (InputControlPoint, Stage::Domain) => PerVertex(self.input_extent),
            (OutputControlPoint, Stage::Hull) => PerVertex(self.output_extent),
            (PatchConstant, Stage::Hull | Stage::Domain) => Flat(self.patch_extent),
            (Output, Stage::Hull) if phase == Phase::ControlPoint => Flat(self.output_extent),
            (Output, Stage::Hull) if phase.writes_patch_constants() => Flat(self.patch_extent),
            (Output, Stage::Vertex | Stage::Geometry | Stage::Domain) => Flat(REGISTERS),
            (Output, Stage::Pixel) => Flat(RENDER_TARGETS),
            _ => return None,
        })
    }

    /// Finds the numbered varying that an operand names, which must exist.
    fn locate(&self, operand: &Operand, phase: Phase) -> Result<Location, ErrorKind> {
        let location = match self.layout(operand.file, phase) {
            None => return Err(ErrorKind::WrongOperand(operand.file)),
            Some(Layout::Flat(register_count)) => {
                let [register] = operand.indices()?;
                Location {
                    vertex: None,
                    register,
                    register_count,
                }
            }
            Some(Layout::PerVertex(register_count)) => {
                let [vertex, register] = operand.indices()?;
                Location {
                    vertex: Some(vertex),
                    register,
                    register_count,
                }
            }
        };

        let exists = location.register.fixed_or_zero() < location.register_count;
        let error = ErrorKind::NoSuchRegister(operand.file, location.register.offset);
        ensure(exists, error)?;
        Ok(location)
    }

    /// Requires that an operand names a special register of this stage and phase.
    fn require_special(&self, operand: &Operand, phase: Phase) -> Result<(), ErrorKind> {
        use RegisterFile::*;

        let exists = match operand.file {
            Depth | DepthGreaterEqual | DepthLessEqual | StencilRef => self.stage == Stage::Pixel,
            InputCoverage | InnerCoverage | OutputCoverage => self.stage == Stage::Pixel,
            PrimitiveId => matches!(self.stage, Stage::Geometry | Stage::Hull | Stage::Domain),
            GsInstanceId => self.stage == Stage::Geometry,
            ControlPointId => self.stage == Stage::Hull,
            ForkInstanceId | JoinInstanceId => phase.writes_patch_constants(),
            DomainPoint => self.stage == Stage::Domain,
            ThreadId | GroupId | ThreadIdInGroup | ThreadIndexInGroup => {
                self.stage == Stage::Compute
            }
            _ => false,
        };
        ensure(exists, ErrorKind::WrongOperand(operand.file))?;
        operand.require_no_indices()
    }

    pub(super) fn declare(
        &mut self,
        instruction: &Instruction<'_>,
        phase: Phase,
    ) -> Result<(), ErrorKind> {
        let operand = &instruction.operands[0];
        let file = operand.file;
        if instruction.opcode() == Opcode::DclIndexRange {
            return self.check_range(operand, instruction.words[0], phase);
        }

        let declares_output = matches!(
            instruction.opcode(),
            Opcode::DclOutput | Opcode::DclOutputSgv | Opcode::DclOutputSiv
        );
        let suits_opcode = file.is_output() == declares_output;
        ensure(suits_opcode, ErrorKind::WrongOperand(file))?;

        if file.is_numbered_varying() {
            return self.declare_numbered(instruction, phase);
        }
        self.require_special(operand, phase)?;
        let is_new = self.special_registers.insert(file);
        ensure(is_new, ErrorKind::Redeclared(file, 0))
    }

    /// Checks a range of registers that the code may index.
    fn check_range(&self, first: &Operand, count: u32, phase: Phase) -> Result<(), ErrorKind> {
        let location = self.locate(first, phase)?;
        let available = location.register_count - first.fixed(location.register)?;
        ensure_in_range((1..=available).contains(&count), Quantity::IndexRange)
    }

    fn declare_numbered(
        &mut self,
        instruction: &Instruction<'_>,
        phase: Phase,
    ) -> Result<(), ErrorKind> {
        let operand = &instruction.operands[0];
        let location = self.locate(operand, phase)?;
        let register = operand.fixed(location.register)? as usize;

        let system_value = declaration::SYSTEM_VALUE.get(instruction.words[0]);
        ensure_in_range(system_value <= system_value::LAST, Quantity::SystemValue)?;
        let mode = InterpolationMode(instruction.control(control::INTERPOLATION_MODE));
        ensure_in_range(mode.exists(), Quantity::Interpolation)?;
        let most_components = if system_value::is_scalar(system_value) {
            1
        } else {
            COMPONENTS
        };
        let mask_suits = (1..=most_components).contains(&operand.mask.count());
        ensure(mask_suits, ErrorKind::WrongComponents(operand.file))?;

        let is_input = matches!(
            operand.file,
            RegisterFile::Input | RegisterFile::InputControlPoint
        );
        if is_input {
            self.inputs[register] |= operand.mask;
        } else if operand.file == RegisterFile::Output {
            self.outputs[register] |= operand.mask;
        }

        // In a declaration, the vertex's index gives the number of vertices.
        let Some(vertices) = location.vertex else {
            return Ok(());
        };
        let count = operand.fixed(vertices)?;
        let count_suits = if is_input {
            count == *self.input_vertices.get_or_insert(count)
        } else {
            count <= MAX_CONTROL_POINTS
        };
        ensure_in_range(count > 0 && count_suits, Quantity::VertexCount)
    }

    pub(super) fn check_access(
        &self,
        operand: &Operand,
        phase: Phase,
        settings: &Settings,
    ) -> Result<(), ErrorKind> {
        let file = operand.file;
        if !file.is_numbered_varying() {
            self.require_special(operand, phase)?;
            let is_declared = self.special_registers.contains(&file);
            return ensure(is_declared, ErrorKind::Undeclared(file, 0));
        }

        let location = self.locate(operand, phase)?;
        if let Some(vertex) = location.vertex {
            let count = if file == RegisterFile::OutputControlPoint {
                settings.output_control_points
            } else {
                settings.input_vertices
            };
            ensure_in_range(vertex.fixed_or_zero() < count, Quantity::VertexIndex)?;
        }

        let number = location.register.offset;
        let exists = match file {
            RegisterFile::Input | RegisterFile::InputControlPoint => {
                location.register.is_relative
                    || number < self.input_extent
                    || is_declared(&self.inputs, number)
            }
            // Outside a hull shader, DXVK 2 writes to the base of a relative index.
            RegisterFile::Output => self.stage == Stage::Hull || is_declared(&self.outputs, number),
            _ => true,
        };
        ensure(exists, ErrorKind::Undeclared(file, number))
    }

    /// Checks that the inputs have as many vertices as the primitive or the patch.
    pub(super) fn finish(&self, settings: &Settings) -> Result<(), ErrorKind> {
        match self.input_vertices {
            Some(count) => ensure_in_range(count == settings.input_vertices, Quantity::VertexCount),
            None => Ok(()),
        }
    }
}

fn is_declared(masks: &[Mask], register: u32) -> bool {
    masks
        .get(register as usize)
        .is_some_and(|mask| !mask.is_empty())
}
