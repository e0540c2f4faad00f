//! Blocks open and close in pairs, and jumps have somewhere to go.

use std::collections::HashSet;

use super::error::{ErrorKind, Quantity};
use super::instruction::Instruction;
use super::opcode::Opcode;
use super::operand::File;

/// Four times the specification's limit. Drivers' compilers recurse over blocks.
const MAX_DEPTH: usize = 256;

#[derive(PartialEq, Eq)]
enum Block {
    If,
    Else,
    Loop,
    /// Its cases so far, with none for the default.
    Switch(HashSet<Option<u32>>),
}

#[derive(Default)]
pub(crate) struct Blocks(Vec<Block>);

impl Blocks {
    pub(crate) fn are_closed(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn follow(&mut self, instruction: &Instruction<'_>) -> Result<(), ErrorKind> {
        let blocks = &mut self.0;
        match instruction.opcode() {
            Opcode::If => blocks.push(Block::If),
            Opcode::Loop => blocks.push(Block::Loop),
            Opcode::Switch => blocks.push(Block::Switch(HashSet::new())),
            Opcode::Else => {
                instruction.allowed_if(blocks.pop() == Some(Block::If))?;
                blocks.push(Block::Else);
            }
            Opcode::EndIf => {
                instruction.allowed_if(matches!(blocks.pop(), Some(Block::If | Block::Else)))?
            }
            Opcode::EndLoop => instruction.allowed_if(blocks.pop() == Some(Block::Loop))?,
            Opcode::EndSwitch => {
                instruction.allowed_if(matches!(blocks.pop(), Some(Block::Switch(_))))?
            }
            Opcode::Break | Opcode::Breakc => {
                instruction.allowed_if(
                    blocks
                        .iter()
                        .any(|block| matches!(block, Block::Loop | Block::Switch(_))),
                )?;
            }
            Opcode::Continue | Opcode::Continuec => {
                instruction.allowed_if(blocks.contains(&Block::Loop))?
            }
            opcode @ (Opcode::Case | Opcode::Default) => {
                let Some(Block::Switch(cases)) = blocks.last_mut() else {
                    return Err(ErrorKind::Misplaced(opcode));
                };
                let case = instruction.operands.first();
                case.map_or(Ok(()), |case| case.require_file(&[File::Immediate32]))?;
                ErrorKind::Repeated(opcode).unless(cases.insert(case.map(|case| case.value)))?;
            }
            _ => {}
        }
        Quantity::NestingDepth.require(blocks.len() <= MAX_DEPTH)
    }
}
