//! The rules for control flow: blocks open and close in pairs, and jumps have somewhere to go.

use std::collections::HashSet;

use crate::error::{ErrorKind, Quantity, ensure, ensure_in_range};
use crate::format::instruction::Instruction;
use crate::spec::{Opcode, RegisterFile};

/// Drivers' compilers recurse over blocks. This is four times the specification's limit.
const MAX_DEPTH: usize = 256;

#[derive(PartialEq, Eq)]
enum Block {
    If,
    Else,
    Loop,
    /// A switch, with the values of its cases so far. `None` stands for the default.
    Switch(HashSet<Option<u32>>),
}

/// The blocks that are open, with the innermost last.
#[derive(Default)]
pub(super) struct Blocks(Vec<Block>);

impl Blocks {
    pub(super) fn are_closed(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn require_closed(&self) -> Result<(), ErrorKind> {
        ensure(self.are_closed(), ErrorKind::OpenBlock)
    }

    /// Opens or closes a block, or checks that a jump is within one.
    pub(super) fn follow(&mut self, instruction: &Instruction<'_>) -> Result<(), ErrorKind> {
        match instruction.opcode() {
            Opcode::If => self.open(Block::If),
            Opcode::Loop => self.open(Block::Loop),
            Opcode::Switch => self.open(Block::Switch(HashSet::new())),
            Opcode::Else => {
                let closed = self.0.pop();
                instruction.allowed_if(closed == Some(Block::If))?;
                self.open(Block::Else)
            }
            Opcode::EndIf => {
                let closed = self.0.pop();
                instruction.allowed_if(matches!(closed, Some(Block::If | Block::Else)))
            }
            Opcode::EndLoop => {
                let closed = self.0.pop();
                instruction.allowed_if(closed == Some(Block::Loop))
            }
            Opcode::EndSwitch => {
                let closed = self.0.pop();
                instruction.allowed_if(matches!(closed, Some(Block::Switch(_))))
            }
            Opcode::Break | Opcode::Breakc => {
                let can_be_left = |block| matches!(block, &Block::Loop | &Block::Switch(_));
                instruction.allowed_if(self.0.iter().any(can_be_left))
            }
            Opcode::Continue | Opcode::Continuec => {
                instruction.allowed_if(self.0.contains(&Block::Loop))
            }
            Opcode::Case | Opcode::Default => self.add_case(instruction),
            _ => Ok(()),
        }
    }

    fn open(&mut self, block: Block) -> Result<(), ErrorKind> {
        self.0.push(block);
        ensure_in_range(self.0.len() <= MAX_DEPTH, Quantity::NestingDepth)
    }

    fn add_case(&mut self, instruction: &Instruction<'_>) -> Result<(), ErrorKind> {
        let opcode = instruction.opcode();
        let Some(Block::Switch(cases)) = self.0.last_mut() else {
            return Err(ErrorKind::Misplaced(opcode));
        };

        let mut value = None;
        if let Some(operand) = instruction.operands.first() {
            operand.require_file(&[RegisterFile::Immediate32])?;
            value = Some(operand.value);
        }
        let is_new = cases.insert(value);
        ensure(is_new, ErrorKind::Repeated(opcode))
    }
}
