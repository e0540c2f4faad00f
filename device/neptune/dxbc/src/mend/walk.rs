//! Goes through the instructions of a phase that matter to its results.

use super::super::error::{ErrorKind, ShaderError};
use super::super::instruction::Instruction;
use super::super::opcode::{Class, Opcode};
use super::super::reader::Reader;

/// Visits the instructions up to the next phase, but for those that DXVK must not see: code that
/// follows the last `ret` of its function, instructions for debuggers, and empty blocks of data.
pub(super) fn walk_phase<'a>(
    code: &mut Reader<'a>,
    mut visit: impl FnMut(&Instruction<'a>) -> Result<(), ErrorKind>,
) -> Result<(), ShaderError> {
    let (start, mut depth, mut has_returned) = (code.offset, 0_usize, false);
    while !code.rest.is_empty() {
        let (offset, mut ahead) = (code.offset, *code);
        let instruction = ahead.item(Instruction::read)?;
        if instruction.form.class == Class::Phase && offset != start {
            break;
        }
        *code = ahead;

        match instruction.opcode() {
            Opcode::If | Opcode::Loop | Opcode::Switch => depth += 1,
            Opcode::EndIf | Opcode::EndLoop | Opcode::EndSwitch => depth = depth.saturating_sub(1),
            Opcode::Label => has_returned = false,
            _ => {}
        }
        let is_wanted = match (instruction.opcode(), instruction.form.class) {
            (Opcode::Abort | Opcode::DebugBreak, _) => false,
            (Opcode::CustomData, _) => !instruction.tail.rest.is_empty(),
            (Opcode::Ret, _) if depth == 0 => {
                has_returned = true;
                true
            }
            (_, Class::Operation | Class::Flow | Class::Call) => !has_returned,
            _ => true,
        };
        if is_wanted {
            visit(&instruction).map_err(|kind| kind.at(offset))?;
        }
    }
    Ok(())
}
