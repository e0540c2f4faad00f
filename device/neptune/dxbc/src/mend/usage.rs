//! What a phase declares, reads and writes.

use std::collections::BTreeSet;

use super::super::instruction::Instruction;
use super::super::opcode::{Class, Opcode, Slot};
use super::super::operand::{File, Mask, Operand};
use super::super::program::Phase;
use super::super::signature::{Masks, REGISTERS};
use super::super::{Stage, system_value};
use super::arrays::Arrays;
use super::declarations::{self, Declaration};
use super::interpolation::Interpolation;
use super::results;

/// The components of one kind of numbered register.
#[derive(Default)]
pub(super) struct Registers {
    pub(super) declared: Masks,
    pub(super) read: Masks,
    pub(super) written: Masks,
}

impl Registers {
    pub(super) fn touched(&self, register: u32) -> Mask {
        let register = register as usize;
        self.declared[register] | self.read[register] | self.written[register]
    }

    /// One more than the highest register that is touched.
    pub(super) fn extent(&self) -> u32 {
        (0..REGISTERS)
            .rfind(|&register| !self.touched(register).is_empty())
            .map_or(0, |highest| highest + 1)
    }
}

pub(super) struct Usage {
    pub(super) stage: Stage,
    pub(super) phase: Phase,
    pub(super) inputs: Registers,
    pub(super) outputs: Registers,
    pub(super) patch_constants: Registers,
    /// The components of inputs that are declared with no system value.
    pub(super) ordinary_inputs: Masks,
    /// Those in a declared range.
    pub(super) indexed_outputs: BTreeSet<u32>,
    pub(super) interpolation: Interpolation,
    pub(super) declared_lone_registers: BTreeSet<File>,
    pub(super) used_lone_registers: BTreeSet<File>,
    /// The stream that was declared last.
    pub(super) stream: u32,
    pub(super) arrays: Arrays,
    /// How many plain ones there are, and so the number of the first that is free.
    pub(super) temporaries: u32,
    diverts_results: bool,
}

/// A register that does not exist is left for the checks.
fn add(masks: &mut Masks, register: u32, mask: Mask) {
    if let Some(components) = masks.get_mut(register as usize) {
        *components |= mask;
    }
}

impl Usage {
    pub(super) fn new(stage: Stage) -> Self {
        Self {
            stage,
            phase: Phase::Only,
            inputs: Registers::default(),
            outputs: Registers::default(),
            patch_constants: Registers::default(),
            ordinary_inputs: Masks::default(),
            indexed_outputs: BTreeSet::new(),
            interpolation: Interpolation::default(),
            declared_lone_registers: BTreeSet::new(),
            used_lone_registers: BTreeSet::new(),
            stream: 0,
            arrays: Arrays::default(),
            temporaries: 0,
            diverts_results: false,
        }
    }

    pub(super) fn needs_scratch(&self) -> bool {
        self.diverts_results || self.interpolation.is_used()
    }

    pub(super) fn note(&mut self, instruction: &Instruction<'_>) {
        let [first_word, second_word, _] = instruction.words;
        match (instruction.opcode(), instruction.form.class) {
            (opcode, Class::Phase) => self.phase = Phase::begun_by(opcode),
            (Opcode::DclTemps, _) => self.temporaries = self.temporaries.max(first_word),
            (Opcode::DclIndexableTemp, _) => self.arrays.declare(first_word, second_word),
            (Opcode::DclStream, _) => {
                self.stream = instruction.operands[0]
                    .last_index()
                    .unwrap_or_default()
                    .offset
            }
            (Opcode::DclIndexRange, _) => self.note_range(&instruction.operands[0], first_word),
            (_, Class::Varying) => self.note_declaration(instruction),
            _ => self.note_operands(instruction),
        }
    }

    fn registers(&mut self, file: File) -> Option<&mut Registers> {
        match file {
            File::Input | File::InputControlPoint => Some(&mut self.inputs),
            File::Output if self.phase >= Phase::Fork => Some(&mut self.patch_constants),
            File::Output | File::OutputControlPoint => Some(&mut self.outputs),
            File::PatchConstant => Some(&mut self.patch_constants),
            _ => None,
        }
    }

    /// DXVK lets a relative index reach all of a range.
    fn note_range(&mut self, first: &Operand, count: u32) {
        let start = first.last_index().unwrap_or_default().offset;
        let last = start.wrapping_add(count).wrapping_sub(1);
        if first.file == File::Output {
            self.indexed_outputs
                .extend((start..=last).take_while(|&register| register < REGISTERS));
        }
        if let Some(registers) = self.registers(first.file) {
            add(&mut registers.read, last, Mask::X);
        }
    }

    fn note_declaration(&mut self, instruction: &Instruction<'_>) {
        self.declared_lone_registers
            .extend(declarations::lone_register_of(instruction));
        let Some(declaration) = Declaration::of(instruction) else {
            return;
        };
        let declaration = declaration.mended(self.stage, self.phase);
        let Declaration {
            file,
            register,
            mask,
            ..
        } = declaration;
        if let Some(registers) = self.registers(file) {
            add(&mut registers.declared, register, mask);
        }
        if file == File::Input && declaration.system_value == system_value::NONE {
            add(&mut self.ordinary_inputs, register, mask);
        }
        self.interpolation.note_declaration(declaration);
    }

    fn note_operands(&mut self, instruction: &Instruction<'_>) {
        let is_diverted = results::is_diverted(instruction, self.stage);
        self.diverts_results |= is_diverted;
        self.interpolation.note_operation(instruction);
        // For any other instruction, take it that all of a swizzle counts.
        let result = if instruction.opcode() == Opcode::Mov {
            instruction.operands[0].mask
        } else {
            Mask::ALL
        };
        // DXVK 2 skips these without a look at their operands.
        let is_compiled = !matches!(instruction.opcode(), Opcode::UAddc | Opcode::USubb);
        let none = Mask::default();
        for address in &instruction.addresses {
            self.note_access(address, address.sources(Mask::X), none);
        }
        for (slot, operand) in instruction.slots().skip(is_diverted.into()) {
            match slot {
                Slot::In | Slot::Interpolant => {
                    self.note_access(operand, operand.sources(result), none)
                }
                Slot::Out | Slot::OutOrNull | Slot::OutDoubles | Slot::OutPerDouble => {
                    match is_compiled {
                        true => self.note_access(operand, none, operand.mask),
                        false => self.note_access(operand, operand.mask, none),
                    }
                }
                Slot::Word | Slot::Bound(_) | Slot::Stream | Slot::Own => {}
            }
        }
    }

    fn note_access(&mut self, operand: &Operand, read: Mask, written: Mask) {
        let index = operand.last_index().unwrap_or_default();
        match operand.file {
            File::Temp => self.temporaries = self.temporaries.max(index.offset.saturating_add(1)),
            File::IndexableTemp => self.arrays.access(operand, read, written),
            file if declarations::is_lone_register(file) => {
                _ = self.used_lone_registers.insert(file)
            }
            file => {
                if let Some(registers) = self.registers(file) {
                    add(&mut registers.read, index.offset, read);
                    add(&mut registers.written, index.offset, written);
                }
            }
        }
    }
}
