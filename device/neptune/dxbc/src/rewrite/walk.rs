//! Goes through the instructions of a phase that matter to its results.

use crate::error::{ErrorKind, ShaderError};
use crate::format::instruction::Instruction;
use crate::format::reader::Reader;
use crate::spec::{Class, Opcode};

/// Visits the instructions up to the next phase, and leaves `code` there. Those that DXVK must not
/// see are skipped: code that follows the last `ret` of its function, instructions for debuggers,
/// and empty blocks of data.
pub(super) fn walk_phase<'a>(
    code: &mut Reader<'a>,
    mut visit: impl FnMut(&Instruction<'a>) -> Result<(), ErrorKind>,
) -> Result<(), ShaderError> {
    let phase_start = code.offset;
    let mut reachability = Reachability::default();
    while !code.is_empty() {
        let offset = code.offset;
        let mut ahead = *code;
        let instruction = ahead.item(Instruction::read)?;
        if instruction.form.class == Class::Phase && offset != phase_start {
            break;
        }
        *code = ahead;

        let is_reachable = reachability.follow(&instruction);
        let is_useless = match instruction.opcode() {
            Opcode::Abort | Opcode::DebugBreak => true,
            Opcode::CustomData => instruction.tail.is_empty(),
            _ => false,
        };
        if is_reachable && !is_useless {
            visit(&instruction).map_err(|kind| kind.at(offset))?;
        }
    }
    Ok(())
}

/// Tracks whether the current function has ended.
#[derive(Default)]
struct Reachability {
    open_blocks: usize,
    has_returned: bool,
}

impl Reachability {
    /// Returns false for code after the end of its function. Declarations always count, and so does
    /// each `ret` that is in no block.
    fn follow(&mut self, instruction: &Instruction<'_>) -> bool {
        match instruction.opcode() {
            Opcode::If | Opcode::Loop | Opcode::Switch => self.open_blocks += 1,
            Opcode::EndIf | Opcode::EndLoop | Opcode::EndSwitch => {
                self.open_blocks = self.open_blocks.saturating_sub(1);
            }
            Opcode::Label => self.has_returned = false,
            Opcode::Ret if self.open_blocks == 0 => {
                self.has_returned = true;
                return true;
            }
            _ => {}
        }
        !(self.has_returned && instruction.is_executable())
    }
}
