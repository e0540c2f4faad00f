//! What a phase declares, reads and writes. The first pass over the phase finds this out.

use std::collections::BTreeSet;

use super::arrays::Arrays;
use super::interpolants::Interpolants;
use super::varying::{self, Varying};
use crate::format::instruction::Instruction;
use crate::format::operand::Operand;
use crate::spec::limits::REGISTERS;
use crate::spec::{Class, Mask, Opcode, Phase, RegisterFile, Slot, Stage, system_value};

/// Some components of each register of a file.
type Masks = [Mask; REGISTERS as usize];

/// Adds components to a register's. A register that does not exist is left for the checks.
fn add(masks: &mut Masks, register: u32, mask: Mask) {
    if let Some(components) = masks.get_mut(register as usize) {
        *components |= mask;
    }
}

/// What a phase does with one file of numbered varyings.
#[derive(Default)]
pub(super) struct Registers {
    pub(super) declared: Masks,
    pub(super) read: Masks,
    pub(super) written: Masks,
}

impl Registers {
    /// The components of a register that are declared, read or written.
    pub(super) fn touched(&self, register: u32) -> Mask {
        let register = register as usize;
        self.declared[register] | self.read[register] | self.written[register]
    }

    pub(super) fn is_touched(&self, register: u32) -> bool {
        !self.touched(register).is_empty()
    }

    /// One more than the highest register that is touched, or zero if none is.
    pub(super) fn extent(&self) -> u32 {
        let highest = (0..REGISTERS).rfind(|&register| self.is_touched(register));
        highest.map_or(0, |highest| highest + 1)
    }
}

/// What one phase declares, reads and writes.
pub(super) struct Usage {
    pub(super) stage: Stage,
    pub(super) phase: Phase,
    pub(super) inputs: Registers,
    pub(super) outputs: Registers,
    pub(super) patch_constants: Registers,
    /// The components of inputs that are declared with no system value.
    pub(super) ordinary_inputs: Masks,
    /// The outputs that are in a declared index range.
    pub(super) indexed_outputs: BTreeSet<u32>,
    pub(super) interpolants: Interpolants,
    pub(super) declared_special_registers: BTreeSet<RegisterFile>,
    pub(super) used_special_registers: BTreeSet<RegisterFile>,
    /// The stream that was declared last.
    pub(super) stream: u32,
    pub(super) arrays: Arrays,
    /// How many plain temporaries the phase has, which is also the number of the first free one.
    pub(super) temporaries: u32,
    diverts_results: bool,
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
            interpolants: Interpolants::default(),
            declared_special_registers: BTreeSet::new(),
            used_special_registers: BTreeSet::new(),
            stream: 0,
            arrays: Arrays::default(),
            temporaries: 0,
            diverts_results: false,
        }
    }

    /// Whether the code that rewriting adds needs temporaries of its own.
    pub(super) fn needs_scratch(&self) -> bool {
        self.diverts_results || self.interpolants.is_any_evaluated()
    }

    /// Whether an instruction's result must go to a temporary first. DXVK 2 takes the null register
    /// only from instructions with two results, and outside a hull shader it ignores the relative
    /// index of an output.
    pub(super) fn diverts_result_of(&self, instruction: &Instruction<'_>) -> bool {
        let Some((Slot::Out, result)) = instruction.slots().next() else {
            return false;
        };
        match result.file {
            RegisterFile::Null => true,
            RegisterFile::Output => {
                let is_indexed = result.indices().is_ok_and(|[index]| index.is_relative);
                is_indexed && self.stage.can_feed_rasterizer()
            }
            _ => false,
        }
    }

    pub(super) fn note(&mut self, instruction: &Instruction<'_>) {
        match instruction.opcode() {
            Opcode::DclTemps => self.temporaries = self.temporaries.max(instruction.words[0]),
            Opcode::DclIndexableTemp => {
                let [number, length, _components] = instruction.words;
                self.arrays.note_declaration(number, length);
            }
            Opcode::DclStream => self.stream = register_number(&instruction.operands[0]),
            Opcode::DclIndexRange => {
                self.note_range(&instruction.operands[0], instruction.words[0]);
            }
            opcode => match instruction.form.class {
                Class::Phase => self.phase = Phase::begun_by(opcode),
                Class::Varying => self.note_declaration(instruction),
                _ => self.note_operands(instruction),
            },
        }
    }

    /// The record for a file of numbered varyings, or `None` for any other file.
    fn registers(&mut self, file: RegisterFile) -> Option<&mut Registers> {
        match file {
            RegisterFile::Input | RegisterFile::InputControlPoint => Some(&mut self.inputs),
            RegisterFile::Output if self.phase.writes_patch_constants() => {
                Some(&mut self.patch_constants)
            }
            RegisterFile::Output | RegisterFile::OutputControlPoint => Some(&mut self.outputs),
            RegisterFile::PatchConstant => Some(&mut self.patch_constants),
            _ => None,
        }
    }

    /// DXVK lets a relative index reach all of a range, so its last register counts as read.
    fn note_range(&mut self, first: &Operand, count: u32) {
        let start = register_number(first);
        let last = start.wrapping_add(count).wrapping_sub(1);
        if first.file == RegisterFile::Output {
            self.indexed_outputs.extend(start..=last.min(REGISTERS - 1));
        }
        if let Some(registers) = self.registers(first.file) {
            add(&mut registers.read, last, Mask::X);
        }
    }

    fn note_declaration(&mut self, instruction: &Instruction<'_>) {
        if let Some(file) = varying::declared_special_register(instruction) {
            self.declared_special_registers.insert(file);
        }
        let Some(varying) = Varying::declared_by(instruction) else {
            return;
        };

        let varying = varying.normalized(self.stage, self.phase);
        if let Some(registers) = self.registers(varying.file) {
            add(&mut registers.declared, varying.register, varying.mask);
        }
        if varying.file == RegisterFile::Input && varying.system_value == system_value::NONE {
            add(&mut self.ordinary_inputs, varying.register, varying.mask);
        }
        self.interpolants.note_declaration(varying);
    }

    fn note_operands(&mut self, instruction: &Instruction<'_>) {
        let is_diverted = self.diverts_result_of(instruction);
        self.diverts_results |= is_diverted;
        self.interpolants.note_operation(instruction);

        for address in &instruction.addresses {
            self.note_read(address, address.components_read(Mask::X));
        }

        // A move reads only what it writes. For any other instruction, all of a swizzle counts.
        let result_mask = if instruction.opcode() == Opcode::Mov {
            instruction.operands[0].mask
        } else {
            Mask::ALL
        };
        // DXVK 2 skips these instructions when it looks for writes.
        let hides_writes = matches!(instruction.opcode(), Opcode::UAddc | Opcode::USubb);
        for (slot, operand) in instruction.slots() {
            match slot {
                Slot::In | Slot::Interpolant => {
                    self.note_read(operand, operand.components_read(result_mask));
                }
                Slot::Out if is_diverted => {}
                Slot::Out | Slot::OutOrNull | Slot::OutDoubles | Slot::OutPerDouble => {
                    if hides_writes {
                        self.note_read(operand, operand.mask);
                    } else {
                        self.note_access(operand, Mask::NONE, operand.mask);
                    }
                }
                Slot::Word | Slot::Bound(_) | Slot::Stream | Slot::Own => {}
            }
        }
    }

    fn note_read(&mut self, operand: &Operand, read: Mask) {
        self.note_access(operand, read, Mask::NONE);
    }

    fn note_access(&mut self, operand: &Operand, read: Mask, written: Mask) {
        let number = register_number(operand);
        match operand.file {
            RegisterFile::Temp => self.temporaries = self.temporaries.max(number.saturating_add(1)),
            RegisterFile::IndexableTemp => self.arrays.note_access(operand, read, written),
            file if file.is_special_varying() => {
                self.used_special_registers.insert(file);
            }
            file => {
                if let Some(registers) = self.registers(file) {
                    add(&mut registers.read, number, read);
                    add(&mut registers.written, number, written);
                }
            }
        }
    }
}

/// The number of an operand's register, or the base of a relative index. An operand that has no
/// index gives zero.
pub(super) fn register_number(operand: &Operand) -> u32 {
    operand.last_index().unwrap_or_default().offset
}
