//! Refuses a shader that is malformed in a way that DXVK or a Vulkan driver relies on.
//!
//! One pass over the code takes each instruction and each operand to the rules that concern it.
//! Each module here has the rules for one subject, and remembers what the code has declared of it.

mod bindings;
mod flow;
mod settings;
mod subroutines;
mod temporaries;
mod varyings;

use bindings::Bindings;
use flow::Blocks;
use settings::Settings;
use subroutines::Subroutines;
use temporaries::Temporaries;
use varyings::Varyings;

use crate::error::{ErrorKind, Quantity, ShaderError, ensure, ensure_in_range};
use crate::format::code::Code;
use crate::format::instruction::Instruction;
use crate::format::operand::Operand;
use crate::format::signature::Signatures;
use crate::spec::limits::{REGISTERS, STREAMS};
use crate::spec::token::control;
use crate::spec::{Access, Class, Mask, Opcode, Phase, RegisterFile, Slot, Stage};

/// Returns the first thing that is wrong with a shader, if anything is.
pub(crate) fn check(code: &Code<'_>, signatures: &Signatures<'_>) -> Result<(), ShaderError> {
    check_room_for_control_points(code.stage, signatures).map_err(|kind| kind.at(code.offset))?;

    let mut checker = Checker::new(code.stage, signatures);
    let mut reader = code.instructions;
    while !reader.is_empty() {
        reader.item(|reader| checker.check_instruction(&Instruction::read(reader)?))?;
    }
    checker.finish().map_err(|kind| kind.at(reader.offset))
}

/// DXVK puts control points after the patch constants. Vulkan has no location past the 32nd, and
/// lavapipe crashes on one.
fn check_room_for_control_points(
    stage: Stage,
    signatures: &Signatures<'_>,
) -> Result<(), ErrorKind> {
    let control_points = match stage {
        Stage::Hull => &signatures.outputs,
        Stage::Domain => &signatures.inputs,
        _ => return Ok(()),
    };
    let has_room = signatures.patch_constants.extent() < REGISTERS || control_points.extent() == 0;
    ensure_in_range(has_room, Quantity::PatchConstantCount)
}

/// What the pass has learned from the instructions so far.
struct Checker {
    stage: Stage,
    phase: Phase,
    /// Whether the code is past a `ret` that is in no block. It is then in no function, until the
    /// next label or phase.
    has_returned: bool,
    has_control_point_phase: bool,
    bindings: Bindings,
    blocks: Blocks,
    settings: Settings,
    subroutines: Subroutines,
    temporaries: Temporaries,
    varyings: Varyings,
}

impl Checker {
    fn new(stage: Stage, signatures: &Signatures<'_>) -> Self {
        Self {
            stage,
            phase: Phase::Only,
            has_returned: false,
            has_control_point_phase: false,
            bindings: Bindings::default(),
            blocks: Blocks::default(),
            settings: Settings::default(),
            subroutines: Subroutines::default(),
            temporaries: Temporaries::default(),
            varyings: Varyings::new(stage, signatures),
        }
    }

    fn check_instruction(&mut self, instruction: &Instruction<'_>) -> Result<(), ErrorKind> {
        instruction.allowed_if(instruction.form.stages.contains(&self.stage))?;
        self.check_position(instruction)?;

        for address in &instruction.addresses {
            self.check_read(address)?;
        }
        for (slot, operand) in instruction.slots() {
            self.check_operand(slot, operand)?;
        }

        match instruction.form.class {
            Class::Inert if instruction.opcode() == Opcode::CustomData => {
                self.bindings.declare_custom_data(instruction)
            }
            Class::Operation if instruction.opcode() == Opcode::Sync => {
                let concerns_group = instruction.control(control::SYNC_GROUP) != 0;
                instruction.allowed_if(self.stage == Stage::Compute || !concerns_group)
            }
            Class::Inert | Class::Operation => Ok(()),
            Class::Flow => self.blocks.follow(instruction),
            Class::Call => self.subroutines.follow(instruction),
            Class::Phase => self.begin_phase(instruction),
            Class::Binding => self.bindings.declare(instruction),
            Class::Function => self.subroutines.declare(instruction),
            Class::Setting => self.settings.declare(instruction, self.stage, self.phase),
            Class::Temporary => self.temporaries.declare(instruction),
            Class::Varying => self.varyings.declare(instruction, self.phase),
        }
    }

    /// An instruction must be within a function. The format also has declarations first, but
    /// Windows takes edited shaders with later ones, and so do we.
    fn check_position(&mut self, instruction: &Instruction<'_>) -> Result<(), ErrorKind> {
        if matches!(instruction.form.class, Class::Inert | Class::Phase) {
            return Ok(());
        }
        if !instruction.is_executable() {
            return instruction.allowed_if(!self.has_returned);
        }

        instruction.allowed_if(self.stage != Stage::Hull || self.phase > Phase::Declarations)?;
        self.subroutines.count_instruction();
        match instruction.opcode() {
            Opcode::Label => {
                self.has_returned = false;
                self.blocks.require_closed()
            }
            Opcode::Ret => {
                self.has_returned = self.blocks.are_closed();
                Ok(())
            }
            _ => instruction.allowed_if(!self.has_returned),
        }
    }

    fn begin_phase(&mut self, instruction: &Instruction<'_>) -> Result<(), ErrorKind> {
        let phase = Phase::begun_by(instruction.opcode());
        let is_repeat = phase == self.phase && phase.writes_patch_constants();
        instruction.allowed_if(phase > self.phase || is_repeat)?;
        self.blocks.require_closed()?;
        if phase > Phase::Declarations {
            self.settings.require_complete(self.stage)?;
        }

        self.phase = phase;
        self.has_returned = false;
        self.has_control_point_phase |= phase == Phase::ControlPoint;
        self.subroutines.begin_phase();
        self.temporaries.begin_phase();
        self.varyings.begin_phase();
        Ok(())
    }

    fn check_operand(&mut self, slot: Slot, operand: &Operand) -> Result<(), ErrorKind> {
        let is_rasterizer = operand.file == RegisterFile::Rasterizer && self.stage == Stage::Pixel;
        match slot {
            Slot::Word | Slot::Own => Ok(()),
            Slot::OutOrNull if operand.file == RegisterFile::Null => operand.require_no_indices(),
            Slot::Out | Slot::OutOrNull | Slot::OutDoubles | Slot::OutPerDouble => {
                self.check_write(slot, operand)
            }
            Slot::In => self.check_read(operand),
            // Rewriting has replaced every interpolation that it could make sense of.
            Slot::Interpolant => Err(ErrorKind::WrongOperand(operand.file)),
            Slot::Bound(Access::Samples) if is_rasterizer => Ok(()),
            Slot::Bound(access) => self.bindings.check_access(operand, access),
            Slot::Stream => {
                operand.require_file(&[RegisterFile::Stream])?;
                operand.number(STREAMS)?;
                Ok(())
            }
        }
    }

    fn check_read(&mut self, operand: &Operand) -> Result<(), ErrorKind> {
        match operand.file {
            RegisterFile::Immediate32 | RegisterFile::Immediate64 => operand.require_no_indices(),
            RegisterFile::Temp | RegisterFile::IndexableTemp => {
                self.temporaries.check_access(operand)
            }
            RegisterFile::ConstantBuffer
            | RegisterFile::ImmediateConstants
            | RegisterFile::This => self.bindings.check_constant(operand),
            _ => self.check_varying(operand),
        }
    }

    fn check_write(&self, slot: Slot, operand: &Operand) -> Result<(), ErrorKind> {
        let Operand { file, mask, .. } = *operand;
        let is_temporary = matches!(file, RegisterFile::Temp | RegisterFile::IndexableTemp);
        if is_temporary {
            self.temporaries.check_access(operand)?;
        } else {
            ensure(file.is_output(), ErrorKind::WrongOperand(file))?;
            self.check_varying(operand)?;
        }

        let suits_result = match slot {
            Slot::OutDoubles => matches!(mask, Mask::XY | Mask::ZW | Mask::ALL),
            Slot::OutPerDouble => matches!(mask.count(), 1 | 2),
            _ => !mask.is_empty(),
        };
        let suits_register = is_temporary || file == RegisterFile::Output || mask == Mask::X;
        ensure(
            suits_result && suits_register,
            ErrorKind::WrongComponents(file),
        )
    }

    fn check_varying(&self, operand: &Operand) -> Result<(), ErrorKind> {
        self.varyings
            .check_access(operand, self.phase, &self.settings)
    }

    /// Applies the rules that need the whole shader.
    fn finish(&self) -> Result<(), ErrorKind> {
        self.blocks.require_closed()?;
        self.settings.require_complete(self.stage)?;
        if self.stage == Stage::Hull && !self.has_control_point_phase {
            // Each output control point is then a copy of an input.
            let has_enough = self.settings.output_control_points <= self.settings.input_vertices;
            ensure_in_range(has_enough, Quantity::ControlPointCount)?;
        }
        self.varyings.finish(&self.settings)?;
        self.subroutines.finish()
    }
}
