//! Walks a shader's code, and takes each instruction and operand to its rules.

use super::Stage;
use super::bindings::{Access, Bindings};
use super::classes;
use super::container::{Container, Part};
use super::error::{ErrorKind, Quantity, ShaderError};
use super::flow::Blocks;
use super::instruction::Instruction;
use super::opcode::{Class, Opcode, Slot};
use super::operand::{File, Mask, Operand};
use super::reader::{Reader, WORD, bits};
use super::settings::Settings;
use super::signature::{REGISTERS, STREAMS, Signatures};
use super::subroutines::Subroutines;
use super::temporaries::Temporaries;
use super::varyings::{self, Varyings};

/// 4.0, 4.1 and 5.0. Direct3D 12's 5.1 lays its operands out differently.
const SHADER_MODELS: [u32; 3] = [0x40, 0x41, 0x50];
/// The version and the length, which counts them.
const HEADER_WORDS: u32 = 2;

pub(crate) struct Code<'a> {
    pub(crate) stage: Stage,
    pub(crate) version: u32,
    offset: usize,
    pub(crate) instructions: Reader<'a>,
}

impl<'a> Code<'a> {
    pub(crate) fn read(container: &Container<'a>) -> Result<Self, ShaderError> {
        container
            .part(Part::Classes)
            .map_or(Ok(()), |chunk| classes::check(chunk.body))?;
        container.part(Part::Code)?.body.item(|reader| {
            let (offset, version, length) = (reader.offset, reader.word()?, reader.word()?);
            let stage = Stage::ALL.get(bits(version, 16..32) as usize);
            let stage = stage.filter(|_| SHADER_MODELS.contains(&bits(version, 0..8)));
            let stage = *stage.ok_or(ErrorKind::OutOfRange(Quantity::ShaderModel))?;
            let length = length
                .checked_sub(HEADER_WORDS)
                .ok_or(ErrorKind::OutOfRange(Quantity::Length))?;
            Ok(Self {
                stage,
                version,
                offset,
                instructions: reader.take(length as usize * WORD)?,
            })
        })
    }

    pub(crate) fn require_stage(&self, stages: &[Stage]) -> Result<(), ShaderError> {
        ErrorKind::WrongStage(self.stage)
            .unless(stages.contains(&self.stage))
            .map_err(|kind| kind.at(self.offset))
    }

    pub(crate) fn check(&self, signatures: &Signatures<'_>) -> Result<(), ShaderError> {
        self.require_room_for_control_points(signatures)?;
        let (mut program, mut code) = (Program::new(self.stage, signatures), self.instructions);
        while !code.rest.is_empty() {
            code.item(|code| program.follow(&Instruction::read(code)?))?;
        }
        code.item(|_| program.finish())
    }

    /// DXVK puts control points after the patch constants. Vulkan has no place after 32, and
    /// lavapipe crashes.
    fn require_room_for_control_points(
        &self,
        signatures: &Signatures<'_>,
    ) -> Result<(), ShaderError> {
        let control_points = match self.stage {
            Stage::Hull => &signatures.outputs,
            Stage::Domain => &signatures.inputs,
            _ => return Ok(()),
        };
        let has_room =
            signatures.patch_constants.extent() < REGISTERS || control_points.extent() == 0;
        Quantity::PatchConstantCount
            .require(has_room)
            .map_err(|kind| kind.at(self.offset))
    }
}

/// A hull shader is several programs in a row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    /// All of any other shader.
    Only,
    Declarations,
    ControlPoint,
    Fork,
    Join,
}

impl Phase {
    pub(crate) fn begun_by(opcode: Opcode) -> Self {
        match opcode {
            Opcode::HsDecls => Self::Declarations,
            Opcode::HsControlPointPhase => Self::ControlPoint,
            Opcode::HsForkPhase => Self::Fork,
            _ => Self::Join,
        }
    }
}

struct Program {
    stage: Stage,
    phase: Phase,
    /// Past a `ret` that is in no block, and so in no function until the next label or phase.
    has_returned: bool,
    has_control_point_phase: bool,
    bindings: Bindings,
    blocks: Blocks,
    settings: Settings,
    subroutines: Subroutines,
    temporaries: Temporaries,
    varyings: Varyings,
}

impl Program {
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

    fn follow(&mut self, instruction: &Instruction<'_>) -> Result<(), ErrorKind> {
        instruction.allowed_if(instruction.form.stages.contains(&self.stage))?;
        self.advance(instruction)?;
        instruction
            .addresses
            .iter()
            .try_for_each(|address| self.read(address))?;
        instruction
            .slots()
            .try_for_each(|(slot, operand)| self.check_operand(slot, operand))?;
        match instruction.form.class {
            Class::Inert if instruction.opcode() == Opcode::CustomData => {
                self.bindings.take_custom_data(instruction)
            }
            Class::Operation if instruction.opcode() == Opcode::Sync => {
                let concerns_group = instruction.control(11..13) != 0;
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

    /// The format has declarations first, but Windows takes edited shaders with later ones, and so
    /// do we.
    fn advance(&mut self, instruction: &Instruction<'_>) -> Result<(), ErrorKind> {
        match instruction.form.class {
            Class::Inert | Class::Phase => return Ok(()),
            Class::Operation | Class::Flow | Class::Call => {}
            _ => return instruction.allowed_if(!self.has_returned),
        }
        instruction.allowed_if(self.stage != Stage::Hull || self.phase > Phase::Declarations)?;
        self.subroutines.count_instruction();
        match instruction.opcode() {
            Opcode::Label => {
                self.has_returned = false;
                ErrorKind::OpenBlock.unless(self.blocks.are_closed())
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
        instruction
            .allowed_if(phase > self.phase || phase == self.phase && phase >= Phase::Fork)?;
        ErrorKind::OpenBlock.unless(self.blocks.are_closed())?;
        if phase > Phase::Declarations {
            self.settings.require_complete(self.stage)?;
        }
        (self.phase, self.has_returned) = (phase, false);
        self.has_control_point_phase |= phase == Phase::ControlPoint;
        self.subroutines.begin_phase();
        self.temporaries.begin_phase();
        self.varyings.begin_phase();
        Ok(())
    }

    fn check_operand(&mut self, slot: Slot, operand: &Operand) -> Result<(), ErrorKind> {
        let (file, mask) = (operand.file, operand.mask);
        match slot {
            Slot::Word | Slot::Own => Ok(()),
            Slot::OutOrNull if file == File::Null => operand.indices().map(|[]| ()),
            Slot::Out | Slot::OutOrNull => self.write(operand, mask.count() > 0),
            Slot::OutDoubles => self.write(operand, matches!(mask, Mask(0b0011 | 0b1100 | 0b1111))),
            Slot::OutPerDouble => self.write(operand, matches!(mask.count(), 1 | 2)),
            Slot::In => self.read(operand),
            // Mending leaves only an interpolation that it cannot make sense of.
            Slot::Interpolant => Err(ErrorKind::WrongOperand(file)),
            Slot::Bound(Access::Samples)
                if file == File::Rasterizer && self.stage == Stage::Pixel =>
            {
                Ok(())
            }
            Slot::Bound(access) => self.bindings.access(operand, access),
            Slot::Stream => operand
                .require_file(&[File::Stream])
                .and(operand.number(STREAMS))
                .map(drop),
        }
    }

    fn read(&mut self, operand: &Operand) -> Result<(), ErrorKind> {
        match operand.file {
            File::Immediate32 | File::Immediate64 => operand.indices().map(|[]| ()),
            File::Temp | File::IndexableTemp => self.temporaries.access(operand),
            File::ConstantBuffer | File::ImmediateConstants | File::This => {
                self.bindings.read_constant(operand)
            }
            _ => self.varyings.access(operand, self.phase, &self.settings),
        }
    }

    fn write(&mut self, operand: &Operand, mask_suits: bool) -> Result<(), ErrorKind> {
        let file = operand.file;
        match file {
            File::Temp | File::IndexableTemp => self.temporaries.access(operand)?,
            _ if varyings::is_output(file) => {
                self.varyings.access(operand, self.phase, &self.settings)?
            }
            _ => return Err(ErrorKind::WrongOperand(file)),
        }
        let is_vector = matches!(file, File::Temp | File::IndexableTemp | File::Output);
        ErrorKind::WrongComponents(file)
            .unless(mask_suits && (is_vector || operand.mask == Mask::X))
    }

    fn finish(&self) -> Result<(), ErrorKind> {
        ErrorKind::OpenBlock.unless(self.blocks.are_closed())?;
        self.settings.require_complete(self.stage)?;
        if self.stage == Stage::Hull && !self.has_control_point_phase {
            // Each control point is then copied.
            Quantity::ControlPointCount
                .require(self.settings.output_control_points <= self.settings.input_vertices)?;
        }
        self.varyings.finish(&self.settings)?;
        self.subroutines.finish()
    }
}
