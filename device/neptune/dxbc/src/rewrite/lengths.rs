//! Finds how long DXVK 2 makes each array that a shader can index while it runs.

use std::collections::{HashMap, HashSet};

use super::declarations::VertexCounts;
use super::usage::register_number;
use super::varying::Varying;
use crate::format::instruction::Instruction;
use crate::format::operand::Operand;
use crate::format::signature::Signatures;
use crate::spec::{Opcode, Phase, RegisterFile, system_value};

/// One piece of a thread group's shared memory, `g#`.
#[derive(Clone, Copy)]
pub(super) struct SharedMemory {
    pub(super) bytes: u32,
    /// The size of a structure in bytes. Raw memory has none.
    pub(super) stride: Option<u32>,
}

/// The lengths of the arrays of a shader that has passed the checks.
pub(super) struct Lengths {
    vertices: VertexCounts,
    /// How many registers the input signature spans.
    signature_inputs: u32,
    /// How many registers the declarations of inputs span.
    declared_inputs: u32,
    /// The inputs that have been declared with no system value.
    ordinary_inputs: HashSet<u32>,
    outputs: u32,
    patch_constants: u32,
    shared_memory: HashMap<u32, SharedMemory>,
}

impl Lengths {
    pub(super) fn new(signatures: &Signatures<'_>) -> Self {
        Self {
            vertices: VertexCounts::default(),
            signature_inputs: signatures.inputs.extent(),
            declared_inputs: 0,
            ordinary_inputs: HashSet::new(),
            outputs: signatures.outputs.extent(),
            patch_constants: signatures.patch_constants.extent(),
            shared_memory: HashMap::new(),
        }
    }

    pub(super) fn note(&mut self, instruction: &Instruction<'_>) {
        self.vertices.note(instruction);

        let [size, count, _] = instruction.words;
        match instruction.opcode() {
            // DXVK makes its array of inputs here, and forgets the declarations so far.
            Opcode::DclInputPrimitive | Opcode::DclInputControlPointCount => {
                self.declared_inputs = 0;
            }
            Opcode::DclSharedRaw => self.note_shared_memory(instruction, size, None),
            Opcode::DclSharedStructured => {
                self.note_shared_memory(instruction, size * count, Some(size));
            }
            _ => {
                if let Some(varying) = Varying::declared_by(instruction) {
                    self.note_varying(varying);
                }
            }
        }
    }

    /// DXVK makes room for an input when that is first declared with no system value.
    fn note_varying(&mut self, varying: Varying) {
        let is_input = matches!(
            varying.file,
            RegisterFile::Input | RegisterFile::InputControlPoint
        );
        let is_ordinary = varying.system_value == system_value::NONE;
        if is_input && is_ordinary && self.ordinary_inputs.insert(varying.register) {
            self.declared_inputs = self.declared_inputs.max(varying.register + 1);
        }
    }

    fn note_shared_memory(
        &mut self,
        declaration: &Instruction<'_>,
        bytes: u32,
        stride: Option<u32>,
    ) {
        let number = register_number(&declaration.operands[0]);
        let memory = SharedMemory { bytes, stride };
        self.shared_memory.insert(number, memory);
    }

    /// The shared memory that an operand names, if it does.
    pub(super) fn shared_memory(&self, operand: &Operand) -> Option<SharedMemory> {
        if operand.file != RegisterFile::SharedMemory {
            return None;
        }
        self.shared_memory.get(&register_number(operand)).copied()
    }

    /// How many values the index at `position` of an operand may take. Returns `None` for an index
    /// that needs no bound from us.
    pub(super) fn of_index(&self, operand: &Operand, position: usize, phase: Phase) -> Option<u32> {
        let is_per_vertex = operand.indices::<2>().is_ok();
        if operand.file.is_numbered_varying() && is_per_vertex && position == 0 {
            return self.vertices.of(operand.file);
        }

        match operand.file {
            RegisterFile::Input | RegisterFile::InputControlPoint => {
                Some(self.signature_inputs.max(self.declared_inputs))
            }
            RegisterFile::OutputControlPoint => Some(self.outputs),
            RegisterFile::PatchConstant => Some(self.patch_constants),
            RegisterFile::Output if phase == Phase::ControlPoint => Some(self.outputs),
            RegisterFile::Output if phase.writes_patch_constants() => Some(self.patch_constants),
            // DXVK bounds the indices of indexable temporaries, and ignores those of other stages'
            // outputs. Constants are in robust buffers, or in an array whose index DXVK bounds.
            _ => None,
        }
    }
}
