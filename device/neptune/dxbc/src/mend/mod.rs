//! Rewrites what Direct3D takes but DXVK refuses, or turns into SPIR-V that brings the host down.
//!
//! Each phase of a shader is read twice: for its [`Usage`], and to be rewritten. What is malformed
//! is copied as it is, for the checks to refuse.

mod arrays;
mod declarations;
mod interpolation;
mod outputs;
mod planes;
mod results;
mod signatures;
mod usage;
mod walk;

use std::collections::HashSet;

use super::Stage;
use super::container::{self, Container, Part};
use super::encode::{self, Words, op};
use super::error::{ErrorKind, Quantity, ShaderError};
use super::instruction::Instruction;
use super::opcode::{Class, Opcode};
use super::operand::File;
use super::program::{Code, Phase};
use super::reader::{Reader, WORD};
use super::signature::{Element, Signatures};
use super::stream_output::{self, Capture};
use declarations::VertexCounts;
use usage::Usage;
use walk::walk_phase;

/// How many words mending may add. One instruction can become a hundred.
const MAX_GROWTH: usize = 1 << 20;

/// Returns a new container, unless nothing needs mending.
pub(super) fn mend(
    original: &Container<'_>,
    code: &Code<'_>,
    captures: &[Capture<'_>],
) -> Result<Option<Vec<u8>>, ShaderError> {
    let given = Signatures::read(original)?;
    let mut mender = Mender::new(code, given.clone(), captures)?;
    let mut rest = code.instructions;
    // Even a shader with no instructions has a phase.
    mender.mend_phase(&mut rest)?;
    while !rest.rest.is_empty() {
        mender.mend_phase(&mut rest)?;
    }
    mender.finish();
    let Mender {
        stage,
        signatures,
        instructions,
        ..
    } = mender;

    let has = |part| original.part(part).is_ok();
    let has_signatures = stage == Stage::Compute || has(Part::Inputs) && has(Part::Outputs);
    if has_signatures && signatures == given && instructions == code.instructions.words() {
        return Ok(None);
    }
    let mut chunks = vec![signatures.inputs.to_chunk(), signatures.outputs.to_chunk()];
    if matches!(stage, Stage::Hull | Stage::Domain) {
        chunks.push(signatures.patch_constants.to_chunk());
    }
    chunks.extend(
        original
            .part(Part::Classes)
            .map(|chunk| (chunk.tag, chunk.body.words())),
    );
    chunks.push((
        original.part(Part::Code)?.tag,
        encode::program(code.version, &instructions),
    ));
    Ok(Some(container::write(&chunks)))
}

struct Mender<'a> {
    stage: Stage,
    signatures: Signatures<'a>,
    /// The outputs that DXVK reads whether or not the code has them.
    needed_outputs: Vec<Element<'a>>,
    counts: VertexCounts,
    has_control_point_phase: bool,
    /// The bindings and settings so far, as they are encoded.
    declared: HashSet<&'a [u8]>,
    /// The length that each array had in the last phase that declared it.
    array_lengths: arrays::Lengths,
    instructions: Words,
    max_length: usize,
}

impl<'a> Mender<'a> {
    fn new(
        code: &Code<'a>,
        mut signatures: Signatures<'a>,
        captures: &[Capture<'_>],
    ) -> Result<Self, ShaderError> {
        signatures.tidy(code.stage);
        let mut needed_outputs = Vec::new();
        if matches!(code.stage, Stage::Vertex | Stage::Domain | Stage::Geometry) {
            needed_outputs.extend(
                signatures
                    .outputs
                    .elements
                    .iter()
                    .filter(|element| element.is_distance()),
            );
            needed_outputs.extend(stream_output::captured(captures, &signatures.outputs)?);
        }
        Ok(Self {
            stage: code.stage,
            signatures,
            needed_outputs,
            counts: VertexCounts::default(),
            has_control_point_phase: false,
            declared: HashSet::new(),
            array_lengths: arrays::Lengths::new(),
            instructions: Words::new(),
            max_length: code.instructions.rest.len() / WORD + MAX_GROWTH,
        })
    }

    fn mend_phase(&mut self, code: &mut Reader<'a>) -> Result<(), ShaderError> {
        let mut usage = Usage::new(self.stage);
        walk_phase(&mut { *code }, |instruction| {
            instruction.allowed_if(instruction.form.stages.contains(&self.stage))?;
            self.counts.note(instruction);
            usage.note(instruction);
            Ok(())
        })?;
        match usage.phase {
            Phase::Only | Phase::Declarations => {}
            Phase::ControlPoint => self.has_control_point_phase = true,
            Phase::Fork | Phase::Join => self.keep_from_copying_to_no_outputs(),
        }

        let mut prologue = Some(self.prologue(&mut usage));
        self.signatures.fit(&usage);
        let mut lone_registers = HashSet::new();
        walk_phase(code, |instruction| {
            if is_code(instruction) {
                self.instructions
                    .extend(prologue.take().unwrap_or_default());
            }
            let replacement = self.replacement(instruction, &usage, &mut lone_registers);
            self.instructions
                .extend(replacement.unwrap_or_else(|| instruction.encoding.words()));
            ErrorKind::OutOfRange(Quantity::Length)
                .unless(self.instructions.len() <= self.max_length)
        })?;
        self.instructions.extend(prologue.unwrap_or_default());
        Ok(())
    }

    /// What goes before a phase's first operation: the declarations that it lacks, and then zeros
    /// for what it reads.
    fn prologue(&mut self, usage: &mut Usage) -> Words {
        let mut prologue = Prologue::default();
        usage
            .arrays
            .complete(&mut self.array_lengths, &mut prologue);
        if self.stage != Stage::Hull {
            outputs::complete(usage, &self.needed_outputs, &mut prologue);
        }
        interpolation::prepare(usage, &mut self.signatures.inputs, &mut prologue);
        for &file in usage
            .used_lone_registers
            .difference(&usage.declared_lone_registers)
        {
            prologue
                .declarations
                .extend(declarations::of_lone_register(file));
        }
        if usage.needs_scratch() {
            let count = usage.temporaries.saturating_add(planes::TEMPORARIES);
            prologue
                .declarations
                .extend(op(Opcode::DclTemps, &[vec![count]]));
        }
        [prologue.declarations, prologue.operations].concat()
    }

    /// Returns nothing for an instruction that stays as it is, and no words for one that goes.
    fn replacement(
        &mut self,
        instruction: &Instruction<'a>,
        usage: &Usage,
        lone_registers: &mut HashSet<File>,
    ) -> Option<Words> {
        let dropped = Some(Words::new());
        if declarations::is_for_whole_shader(instruction)
            && !self.declared.insert(instruction.encoding.rest)
        {
            return dropped;
        }
        if declarations::lone_register_of(instruction)
            .is_some_and(|file| !lone_registers.insert(file))
        {
            return dropped;
        }
        match instruction.opcode() {
            Opcode::DclTemps if usage.needs_scratch() => dropped,
            Opcode::DclIndexableTemp if usage.arrays.is_replaced(instruction.words[0]) => dropped,
            _ if results::is_diverted(instruction, self.stage) => {
                Some(results::divert(instruction, usage))
            }
            _ if is_code(instruction) => interpolation::mend(instruction, usage),
            _ => declarations::mend(instruction, usage, self.counts),
        }
    }

    /// With no phase for a hull shader's control points, DXVK copies each input register to that
    /// output register.
    fn copies_control_points(&self) -> bool {
        self.stage == Stage::Hull && !self.has_control_point_phase
    }

    /// A patch of no control points is given one, and an empty phase leaves that unwritten.
    fn keep_from_copying_to_no_outputs(&mut self) {
        if self.copies_control_points() && self.counts.outputs == Some(0) {
            self.instructions
                .extend([op(Opcode::HsControlPointPhase, &[]), op(Opcode::Ret, &[])].concat());
            self.has_control_point_phase = true;
        }
    }

    fn finish(&mut self) {
        self.keep_from_copying_to_no_outputs();
        if self.copies_control_points() {
            self.signatures.inputs.keep_registers_only();
            self.signatures
                .outputs
                .extend_to(self.signatures.inputs.extent());
        }
    }
}

#[derive(Default)]
struct Prologue {
    declarations: Words,
    operations: Words,
}

fn is_code(instruction: &Instruction<'_>) -> bool {
    matches!(
        instruction.form.class,
        Class::Operation | Class::Flow | Class::Call
    )
}
