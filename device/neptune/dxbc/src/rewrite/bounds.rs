//! Keeps the indices and addresses that a shader computes within their arrays.
//!
//! A driver that runs shaders on the CPU, such as lavapipe, turns an index into a pointer into the
//! renderer's own memory. Neither it nor DXVK 2 bounds every index of a varying, or any address in
//! shared memory. So each of those is first clamped into a temporary, which then takes its place.
//!
//! This pass takes a shader that has been rewritten and checked, so it also covers the code that
//! rewriting has added, and it can rely on the declarations.

use super::lengths::{Lengths, SharedMemory};
use super::repack::{max_length, write_container};
use super::usage::Usage;
use super::walk::walk_phase;
use crate::error::{ErrorKind, Quantity, ShaderError, ensure, ensure_in_range};
use crate::format::code::Code;
use crate::format::container::Container;
use crate::format::encode::{Temp, Words, bare, clear, length, literal, op, with_length};
use crate::format::instruction::Instruction;
use crate::format::operand::{MAX_RELATIVE_INDICES, Operand};
use crate::format::reader::Reader;
use crate::format::signature::Signatures;
use crate::spec::token::opcode;
use crate::spec::{Access, Opcode, RegisterFile, Slot};

/// How many temporaries the new code takes, after the phase's own: one for each relative index of
/// an instruction, and one for an address in shared memory.
const TEMPORARIES: u32 = MAX_RELATIVE_INDICES + 1;

/// Shared memory is addressed in bytes, and accessed in words of this size.
const WORD_BYTES: u32 = 4;

/// Returns a new container, or `None` if the shader has nothing to bound.
pub(crate) fn bound_indices(
    original: &Container<'_>,
    code: &Code<'_>,
) -> Result<Option<Vec<u8>>, ShaderError> {
    let signatures = Signatures::read(original)?;
    let mut lengths = Lengths::new(&signatures);
    let mut reader = code.instructions;
    while !reader.is_empty() {
        lengths.note(&reader.item(Instruction::read)?);
    }

    let mut instructions = Words::new();
    let mut reader = code.instructions;
    while !reader.is_empty() {
        bound_phase(code, &lengths, &mut reader, &mut instructions)?;
    }

    if instructions == code.instructions.words() {
        return Ok(None);
    }
    write_container(original, code, &signatures, &instructions).map(Some)
}

/// Adds the phase at `reader` to `instructions`, and moves past it.
fn bound_phase(
    code: &Code<'_>,
    lengths: &Lengths,
    reader: &mut Reader<'_>,
    instructions: &mut Words,
) -> Result<(), ShaderError> {
    let mut usage = Usage::new(code.stage);
    let mut needs_temporaries = false;
    let mut ahead = *reader;
    walk_phase(&mut ahead, |instruction| {
        usage.note(instruction);
        needs_temporaries |= needs_bounds(instruction, lengths, &usage);
        // lavapipe crashes on these.
        let opcode = instruction.opcode();
        ensure(!opcode.is_for_tiles(), ErrorKind::NoTiles(opcode))
    })?;

    // The declaration is emptied as it is inserted, so it goes in only once.
    let mut declaration = Words::new();
    if needs_temporaries {
        declaration = op(Opcode::DclTemps, &[vec![usage.temporaries + TEMPORARIES]]);
    }

    walk_phase(reader, |instruction| {
        if instruction.is_executable() {
            instructions.append(&mut declaration);
        }
        let is_replaced = needs_temporaries && instruction.opcode() == Opcode::DclTemps;
        if needs_bounds(instruction, lengths, &usage) {
            instructions.extend(Bounder::new(instruction, lengths, &usage).finish()?);
        } else if !is_replaced {
            instructions.extend(instruction.encoding.words());
        }
        ensure_in_range(instructions.len() <= max_length(code), Quantity::Length)
    })
}

fn needs_bounds(instruction: &Instruction<'_>, lengths: &Lengths, usage: &Usage) -> bool {
    let is_unbounded = |operand: &Operand| {
        let mut indices = operand.relative_indices();
        lengths.shared_memory(operand).is_some()
            || indices.any(|index| {
                let count = lengths.of_index(operand, index.position, usage.phase);
                count.is_some()
            })
    };
    let mut operands = instruction.operands.iter().chain(&instruction.addresses);
    instruction.is_executable() && operands.any(is_unbounded)
}

/// Where an instruction finds its address in shared memory, and how much it accesses there.
struct SharedAccess {
    memory: SharedMemory,
    /// Which operand is the address, or the first of the two that make it up.
    address: usize,
    /// Whether a structure's index and the offset within it are two operands. An atomic has them in
    /// the x and y of one.
    has_separate_offset: bool,
    /// The distance from the address to the end of the last word that is accessed.
    bytes: u32,
}

impl SharedAccess {
    fn of(instruction: &Instruction<'_>, lengths: &Lengths) -> Option<Self> {
        for (position, (slot, operand)) in instruction.slots().enumerate() {
            let (Slot::Bound(access), Some(memory)) = (slot, lengths.shared_memory(operand)) else {
                continue;
            };

            let words = match access {
                Access::LoadRaw | Access::LoadStructured => {
                    let result = &instruction.operands[0];
                    operand.components_read(result.mask).width()
                }
                Access::StoreRaw | Access::StoreStructured => operand.mask.width(),
                _ => 1,
            };
            // A load names its address after its result, and any other access after the memory.
            let is_load = matches!(access, Access::LoadRaw | Access::LoadStructured);
            return Some(Self {
                memory,
                address: if is_load { 1 } else { position + 1 },
                has_separate_offset: matches!(
                    access,
                    Access::LoadStructured | Access::StoreStructured
                ),
                bytes: words * WORD_BYTES,
            });
        }
        None
    }
}

/// Makes the code that replaces one instruction.
struct Bounder<'a> {
    instruction: &'a Instruction<'a>,
    lengths: &'a Lengths,
    usage: &'a Usage,
    /// The new instructions so far.
    code: Vec<Words>,
}

impl<'a> Bounder<'a> {
    fn new(instruction: &'a Instruction<'a>, lengths: &'a Lengths, usage: &'a Usage) -> Self {
        Self {
            instruction,
            lengths,
            usage,
            code: Vec::new(),
        }
    }

    fn finish(mut self) -> Result<Words, ErrorKind> {
        let mut operands = Vec::new();
        for operand in &self.instruction.operands {
            operands.push(self.bound_operand(operand));
        }

        match SharedAccess::of(self.instruction, self.lengths) {
            None => self.emit_with(operands),
            Some(access) if access.bytes <= access.memory.bytes => {
                self.bound_shared_address(&access, &mut operands);
                self.emit_with(operands);
            }
            // No address suits an access that is larger than the memory. Such a load gives zeros,
            // and such a store is dropped.
            Some(_) => {
                if self.instruction.form.slots[0] == Slot::Out {
                    self.code.push(clear(operands.swap_remove(0)));
                }
            }
        }

        // If a length overflowed its field, the instruction's last words would be read as further
        // instructions, which nothing has bounded.
        let longest = opcode::LENGTH.get(u32::MAX);
        let all_fit = self.code.iter().all(|words| length(words) <= longest);
        ensure_in_range(all_fit, Quantity::Length)?;
        Ok(self.code.concat())
    }

    /// Adds the instruction itself, with new operands.
    fn emit_with(&mut self, operands: Vec<Words>) {
        // An operand that changes its length moves those after it, so the last is replaced first.
        let mut words = self.instruction.encoding.words();
        for (old, new) in self.instruction.operands.iter().zip(operands).rev() {
            words.splice(self.instruction.range_of(old), new);
        }
        self.code.push(with_length(words));
    }

    fn temporary(&self, number: u32) -> Temp {
        Temp(self.usage.temporaries + number)
    }

    /// Adds the code that clamps an operand's indices, and those within its addresses. Returns the
    /// operand that uses the results.
    fn bound_operand(&mut self, operand: &Operand) -> Words {
        let start = self.instruction.range_of(operand).start;
        let mut words = self.instruction.copy_of(operand);
        for index in operand.relative_indices().rev() {
            let address = &self.instruction.addresses[index.address as usize];
            let mut new_address = self.bound_operand(address);

            let phase = self.usage.phase;
            if let Some(count) = self.lengths.of_index(operand, index.position, phase) {
                // Even a shader with no inputs gets an array of one.
                let last = count.saturating_sub(1);
                let clamped = self.temporary(index.address);
                self.clamp(clamped, new_address, index.offset, last);
                new_address = clamped.address();
            }

            let range = self.instruction.range_of(address);
            words.splice(range.start - start..range.end - start, new_address);
        }
        words
    }

    /// Sets the x of `result` to `value`, changed if need be so that adding `offset` to it gives at
    /// most `last`.
    ///
    /// The offset stays in the operand, because DXVK finds the operand's index range by it. Adding
    /// an offset of zero still matters, as DXVK ignores a negation in an unsigned operation.
    fn clamp(&mut self, result: Temp, value: Words, offset: u32, last: u32) {
        self.run(Opcode::IAdd, &[result.set("x"), value, literal(offset)]);
        self.run(
            Opcode::UMin,
            &[result.set("x"), result.get("x"), literal(last)],
        );
        if offset != 0 {
            let back = literal(offset.wrapping_neg());
            self.run(Opcode::IAdd, &[result.set("x"), result.get("x"), back]);
        }
    }

    /// Adds the code that clamps an address in shared memory, and puts the result in `operands`.
    fn bound_shared_address(&mut self, access: &SharedAccess, operands: &mut [Words]) {
        let clamped = self.temporary(TEMPORARIES - 1);
        let last = access.memory.bytes - access.bytes;
        let address = operands[access.address].clone();
        let Some(stride) = access.memory.stride else {
            self.clamp(clamped, address, 0, last);
            operands[access.address] = clamped.get("x");
            return;
        };

        let x = clamped.get("x");
        let y = clamped.get("y");
        let [index, offset] = if access.has_separate_offset {
            let offset = operands[access.address + 1].clone();
            operands[access.address] = x.clone();
            operands[access.address + 1] = y;
            [address, offset]
        } else {
            self.run(Opcode::IAdd, &[clamped.set("xy"), address, literal(0)]);
            operands[access.address] = clamped.get("xy");
            [x.clone(), y]
        };

        // The byte address is clamped and then split again. Clamping its two parts would break the
        // shaders that reach into the next structure, which works on a GPU.
        let stride = literal(stride);
        self.run(
            Opcode::IMad,
            &[clamped.set("x"), index, stride.clone(), offset],
        );
        self.run(Opcode::UMin, &[clamped.set("z"), x, literal(last)]);

        // DXVK 2 skips a division whose two results have different masks, so each gets its own.
        let null = bare(RegisterFile::Null, &[]);
        let quotient = [
            clamped.set("x"),
            null.clone(),
            clamped.get("z"),
            stride.clone(),
        ];
        let remainder = [null, clamped.set("y"), clamped.get("z"), stride];
        self.run(Opcode::UDiv, &quotient);
        self.run(Opcode::UDiv, &remainder);
    }

    fn run(&mut self, opcode: Opcode, operands: &[Words]) {
        self.code.push(op(opcode, operands));
    }
}
