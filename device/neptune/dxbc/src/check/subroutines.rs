//! The rules for calls: each has a body to go to, and a driver can inline them all.
//!
//! A `call` names a label. An `fcall` goes through an interface slot, which holds one of several
//! function tables, each of which has a function body for every call site.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::error::{ErrorKind, Quantity, ensure, ensure_in_range};
use crate::format::instruction::Instruction;
use crate::format::operand::Operand;
use crate::spec::limits::INTERFACE_SLOTS;
use crate::spec::token::declaration;
use crate::spec::{Opcode, RegisterFile};

/// The specification's limit, which also rules out recursion.
const MAX_CALL_DEPTH: u32 = 32;
/// The instructions that inlining may add. A few dozen subroutines that each call the next twice
/// would add billions.
const MAX_INLINED: u64 = 1 << 20;
/// The limit on the numbers of labels, bodies and tables. DXVK 3 keeps arrays that reach to the
/// highest.
const MAX_NUMBER: u32 = 1 << 16;

/// A label, or the body of a class's method.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Name {
    file: RegisterFile,
    number: u32,
}

#[derive(Default)]
struct Routine {
    /// How many instructions the routine has.
    length: u64,
    /// How many calls the routine has to each other one.
    calls: BTreeMap<Name, u64>,
}

/// A routine's size once all its calls have been inlined.
#[derive(Clone, Copy)]
struct Inlined {
    length: u64,
    /// The longest chain of calls from the routine.
    depth: u32,
}

/// A shader's routines and the calls between them, so far.
#[derive(Default)]
pub(super) struct Subroutines {
    /// The routines by name. The main program, with all its phases, has none.
    routines: BTreeMap<Option<Name>, Routine>,
    current: Option<Name>,
    bodies: HashSet<u32>,
    /// Each function table's bodies, in the order of their call sites.
    tables: HashMap<u32, Vec<u32>>,
    /// The tables that each interface slot may hold.
    interfaces: HashMap<u32, Vec<u32>>,
}

impl Subroutines {
    pub(super) fn begin_phase(&mut self) {
        self.current = None;
    }

    pub(super) fn count_instruction(&mut self) {
        self.current_routine().length += 1;
    }

    fn current_routine(&mut self) -> &mut Routine {
        self.routines.entry(self.current).or_default()
    }

    pub(super) fn declare(&mut self, instruction: &Instruction<'_>) -> Result<(), ErrorKind> {
        match instruction.opcode() {
            Opcode::DclFunctionBody => self.declare_body(instruction.words[0]),
            Opcode::DclFunctionTable => self.declare_table(instruction),
            _ => self.declare_interface(instruction),
        }
    }

    fn declare_body(&mut self, number: u32) -> Result<(), ErrorKind> {
        let file = RegisterFile::FunctionBody;
        ensure(number < MAX_NUMBER, ErrorKind::NoSuchRegister(file, number))?;
        let is_new = self.bodies.insert(number);
        ensure(is_new, ErrorKind::Redeclared(file, number))
    }

    fn declare_table(&mut self, instruction: &Instruction<'_>) -> Result<(), ErrorKind> {
        let file = RegisterFile::FunctionTable;
        let [number, body_count, _] = instruction.words;
        ensure(number < MAX_NUMBER, ErrorKind::NoSuchRegister(file, number))?;

        let bodies = list_in(instruction, body_count)?;
        for &body in &bodies {
            self.require_body(body)?;
        }
        let is_new = self.tables.insert(number, bodies).is_none();
        ensure(is_new, ErrorKind::Redeclared(file, number))
    }

    fn declare_interface(&mut self, instruction: &Instruction<'_>) -> Result<(), ErrorKind> {
        let [first_slot, call_sites, counts] = instruction.words;
        let tables = list_in(instruction, declaration::TABLE_COUNT.get(counts))?;
        ensure_in_range(call_sites < MAX_NUMBER, Quantity::Length)?;
        for table in &tables {
            let bodies = self.tables.get(table);
            if bodies.is_none_or(|bodies| bodies.len() < call_sites as usize) {
                return Err(ErrorKind::Undeclared(RegisterFile::FunctionTable, *table));
            }
        }

        let file = RegisterFile::Interface;
        let end = first_slot.saturating_add(declaration::ARRAY_LENGTH.get(counts));
        for slot in first_slot..end {
            let exists = slot < INTERFACE_SLOTS;
            ensure(exists, ErrorKind::NoSuchRegister(file, slot))?;
            let is_new = self.interfaces.insert(slot, tables.clone()).is_none();
            ensure(is_new, ErrorKind::Redeclared(file, slot))?;
        }
        Ok(())
    }

    fn require_body(&self, number: u32) -> Result<(), ErrorKind> {
        let error = ErrorKind::Undeclared(RegisterFile::FunctionBody, number);
        ensure(self.bodies.contains(&number), error)
    }

    /// Starts a routine at a label, or records a call.
    pub(super) fn follow(&mut self, instruction: &Instruction<'_>) -> Result<(), ErrorKind> {
        // A conditional call has its condition first.
        let target = &instruction.operands[instruction.operands.len() - 1];
        let callees = match instruction.opcode() {
            Opcode::Label => return self.begin_routine(target),
            Opcode::InterfaceCall => self.possible_callees(target, instruction.words[0])?,
            _ => vec![name_of(target, &[RegisterFile::Label])?],
        };

        let calls = &mut self.current_routine().calls;
        for callee in callees {
            *calls.entry(callee).or_default() += 1;
        }
        Ok(())
    }

    fn begin_routine(&mut self, label: &Operand) -> Result<(), ErrorKind> {
        let name = name_of(label, &[RegisterFile::Label, RegisterFile::FunctionBody])?;
        if name.file == RegisterFile::FunctionBody {
            self.require_body(name.number)?;
        }
        self.current = Some(name);
        let earlier = self.routines.insert(self.current, Routine::default());
        let error = ErrorKind::Redeclared(name.file, name.number);
        ensure(earlier.is_none(), error)
    }

    /// Every body that a call through an interface may reach.
    fn possible_callees(
        &self,
        interface: &Operand,
        call_site: u32,
    ) -> Result<Vec<Name>, ErrorKind> {
        interface.require_file(&[RegisterFile::Interface])?;
        let [slot, _element] = interface.indices()?;
        let slot = interface.fixed(slot)?;
        let Some(tables) = self.interfaces.get(&slot) else {
            return Err(ErrorKind::Undeclared(RegisterFile::Interface, slot));
        };

        let mut callees = Vec::new();
        for table in tables {
            let bodies = self.tables.get(table);
            let Some(&number) = bodies.and_then(|bodies| bodies.get(call_site as usize)) else {
                return Err(ErrorKind::Undeclared(RegisterFile::FunctionTable, *table));
            };
            callees.push(Name {
                file: RegisterFile::FunctionBody,
                number,
            });
        }
        Ok(callees)
    }

    /// Checks that every call has a routine to go to, and that inlining stays within the limits.
    pub(super) fn finish(&self) -> Result<(), ErrorKind> {
        let own_length: u64 = self.routines.values().map(|routine| routine.length).sum();
        let mut measured = HashMap::new();
        for routine in self.routines.values() {
            let inlined = self.measure(routine, 0, &mut measured)?;
            let fits = inlined.length <= own_length + MAX_INLINED;
            ensure_in_range(fits, Quantity::InlinedSize)?;
        }
        Ok(())
    }

    /// Measures a routine that `depth` calls have led to. `measured` remembers the results, so that
    /// the time does not grow as the inlined size does.
    fn measure(
        &self,
        routine: &Routine,
        depth: u32,
        measured: &mut HashMap<Name, Inlined>,
    ) -> Result<Inlined, ErrorKind> {
        let mut whole = Inlined {
            length: routine.length,
            depth: 0,
        };
        for (&name, &count) in &routine.calls {
            if !measured.contains_key(&name) {
                ensure_in_range(depth < MAX_CALL_DEPTH, Quantity::CallDepth)?;
                let Some(callee) = self.routines.get(&Some(name)) else {
                    return Err(ErrorKind::Undeclared(name.file, name.number));
                };
                let inlined = self.measure(callee, depth + 1, measured)?;
                measured.insert(name, inlined);
            }

            let callee = measured[&name];
            let added = callee.length.saturating_mul(count);
            whole.length = whole.length.saturating_add(added);
            whole.depth = whole.depth.max(callee.depth + 1);
        }
        ensure_in_range(whole.depth <= MAX_CALL_DEPTH, Quantity::CallDepth)?;
        Ok(whole)
    }
}

/// The routine that an operand names, which must be in one of `files`.
fn name_of(operand: &Operand, files: &[RegisterFile]) -> Result<Name, ErrorKind> {
    operand.require_file(files)?;
    Ok(Name {
        file: operand.file,
        number: operand.number(MAX_NUMBER)?,
    })
}

/// The `count` numbers that follow a declaration's own words.
fn list_in(instruction: &Instruction<'_>, count: u32) -> Result<Vec<u32>, ErrorKind> {
    let mut numbers = instruction.tail.words();
    ensure(numbers.len() >= count as usize, ErrorKind::Truncated)?;
    numbers.truncate(count as usize);
    Ok(numbers)
}
