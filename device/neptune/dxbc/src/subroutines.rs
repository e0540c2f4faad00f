//! Each call has a body to go to, and drivers can inline them all.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::error::{ErrorKind, Quantity};
use super::instruction::Instruction;
use super::opcode::Opcode;
use super::operand::{File, Operand};
use super::reader::bits;

/// The specification's limit. It also rules out recursion.
const MAX_CALL_DEPTH: u32 = 32;
/// The instructions that inlining may add. A few dozen subroutines that each call the next twice
/// would add billions.
const MAX_INLINED: u64 = 1 << 20;
/// For labels, bodies and tables alike. DXVK 3 keeps arrays that reach to the highest.
const MAX_NUMBER: u32 = 1 << 16;
pub(crate) const INTERFACE_SLOTS: u32 = 253;

/// A label, or the body of a class's method.
type Name = (File, u32);

#[derive(Default)]
struct Routine {
    length: u64,
    /// How many calls it has to each.
    calls: BTreeMap<Name, u64>,
}

#[derive(Clone, Copy, Default)]
struct Inlined {
    length: u64,
    depth: u32,
}

#[derive(Default)]
pub(crate) struct Subroutines {
    /// The main program, with all its phases, has no name.
    routines: BTreeMap<Option<Name>, Routine>,
    current: Option<Name>,
    bodies: HashSet<u32>,
    /// A class's bodies, in the order of the places that call them.
    tables: HashMap<u32, Vec<u32>>,
    /// The tables that each slot may hold.
    interfaces: HashMap<u32, Vec<u32>>,
}

impl Subroutines {
    pub(crate) fn begin_phase(&mut self) {
        self.current = None;
    }

    pub(crate) fn count_instruction(&mut self) {
        self.routines.entry(self.current).or_default().length += 1;
    }

    pub(crate) fn declare(&mut self, instruction: &Instruction<'_>) -> Result<(), ErrorKind> {
        let ([number, length, counts], table) = (instruction.words, instruction.tail.words());
        match instruction.opcode() {
            Opcode::DclFunctionBody => {
                ErrorKind::NoSuchRegister(File::FunctionBody, number)
                    .unless(number < MAX_NUMBER)?;
                ErrorKind::Redeclared(File::FunctionBody, number).unless(self.bodies.insert(number))
            }
            Opcode::DclFunctionTable => {
                ErrorKind::NoSuchRegister(File::FunctionTable, number)
                    .unless(number < MAX_NUMBER)?;
                let bodies = table
                    .get(..length as usize)
                    .ok_or(ErrorKind::Truncated)?
                    .to_vec();
                bodies
                    .iter()
                    .try_for_each(|&body| self.require_body(body))?;
                ErrorKind::Redeclared(File::FunctionTable, number)
                    .unless(self.tables.insert(number, bodies).is_none())
            }
            _ => {
                let tables = table
                    .get(..bits(counts, 0..16) as usize)
                    .ok_or(ErrorKind::Truncated)?;
                Quantity::Length.require(length < MAX_NUMBER)?;
                tables.iter().try_for_each(|table| {
                    let is_whole = self
                        .tables
                        .get(table)
                        .is_some_and(|bodies| bodies.len() >= length as usize);
                    ErrorKind::Undeclared(File::FunctionTable, *table).unless(is_whole)
                })?;
                (number..number.saturating_add(bits(counts, 16..32))).try_for_each(|slot| {
                    ErrorKind::NoSuchRegister(File::Interface, slot)
                        .unless(slot < INTERFACE_SLOTS)?;
                    let is_new = self.interfaces.insert(slot, tables.to_vec()).is_none();
                    ErrorKind::Redeclared(File::Interface, slot).unless(is_new)
                })
            }
        }
    }

    fn require_body(&self, number: u32) -> Result<(), ErrorKind> {
        ErrorKind::Undeclared(File::FunctionBody, number).unless(self.bodies.contains(&number))
    }

    pub(crate) fn follow(&mut self, instruction: &Instruction<'_>) -> Result<(), ErrorKind> {
        let operand = &instruction.operands[instruction.operands.len() - 1];
        let callees = match instruction.opcode() {
            Opcode::Label => {
                operand.require_file(&[File::Label, File::FunctionBody])?;
                let (file, number) = (operand.file, operand.number(MAX_NUMBER)?);
                if file == File::FunctionBody {
                    self.require_body(number)?;
                }
                self.current = Some((file, number));
                let is_new = self
                    .routines
                    .insert(self.current, Routine::default())
                    .is_none();
                return ErrorKind::Redeclared(file, number).unless(is_new);
            }
            Opcode::InterfaceCall => self.reach(operand, instruction.words[0])?,
            _ => operand
                .require_file(&[File::Label])
                .and(operand.number(MAX_NUMBER))
                .map(|n| vec![(File::Label, n)])?,
        };
        let calls = &mut self.routines.entry(self.current).or_default().calls;
        callees
            .into_iter()
            .for_each(|callee| *calls.entry(callee).or_default() += 1);
        Ok(())
    }

    /// All that a call through an interface may reach.
    fn reach(&self, interface: &Operand, call_site: u32) -> Result<Vec<Name>, ErrorKind> {
        interface.require_file(&[File::Interface])?;
        let [slot, _element] = interface.indices()?;
        let slot = interface.fixed(slot)?;
        let body = |table: &u32| {
            let body = self
                .tables
                .get(table)
                .and_then(|bodies| bodies.get(call_site as usize));
            body.map(|&body| (File::FunctionBody, body))
                .ok_or(ErrorKind::Undeclared(File::FunctionTable, *table))
        };
        self.interfaces
            .get(&slot)
            .ok_or(ErrorKind::Undeclared(File::Interface, slot))?
            .iter()
            .map(body)
            .collect()
    }

    pub(crate) fn finish(&self) -> Result<(), ErrorKind> {
        let mut known = HashMap::new();
        let own_length: u64 = self.routines.values().map(|routine| routine.length).sum();
        self.routines.values().try_for_each(|routine| {
            Quantity::InlinedSize
                .require(self.inline(routine, 0, &mut known)?.length <= own_length + MAX_INLINED)
        })
    }

    /// `depth` is that of the calls that led here.
    fn inline(
        &self,
        routine: &Routine,
        depth: u32,
        known: &mut HashMap<Name, Inlined>,
    ) -> Result<Inlined, ErrorKind> {
        let mut whole = Inlined {
            length: routine.length,
            depth: 0,
        };
        for (&name, &count) in &routine.calls {
            let callee = match known.get(&name) {
                Some(&callee) => callee,
                None => {
                    Quantity::CallDepth.require(depth < MAX_CALL_DEPTH)?;
                    let callee = self
                        .routines
                        .get(&Some(name))
                        .ok_or(ErrorKind::Undeclared(name.0, name.1))?;
                    self.inline(callee, depth + 1, known)?
                }
            };
            known.insert(name, callee);
            whole.length = whole
                .length
                .saturating_add(callee.length.saturating_mul(count));
            whole.depth = whole.depth.max(callee.depth + 1);
        }
        Quantity::CallDepth
            .require(whole.depth <= MAX_CALL_DEPTH)
            .map(|()| whole)
    }
}
