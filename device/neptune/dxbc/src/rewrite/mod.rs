//! Rewrites what Direct3D takes but DXVK refuses, or turns into SPIR-V that brings the host down.
//!
//! Each phase of a shader is read twice. The first pass finds its [`Usage`]. The second copies its
//! instructions, replaces some, and inserts a [`Prologue`] before the first that runs. What is
//! malformed is copied as it is, for the checks to refuse.
//!
//! - `walk` makes each pass, and drops what has no effect.
//! - `usage`, with `varying` and `interpolants`, records what a phase declares, reads and writes.
//! - `arrays`, `declarations`, `interpolation` (with `planes`), `outputs`, `results` and
//!   `signatures` each work around one weakness of DXVK's.
//! - `bounds`, with `lengths`, is a later pass of its own, for shaders that will run on the CPU.
//! - `repack` makes the new container.

mod arrays;
mod bounds;
mod declarations;
mod interpolants;
mod interpolation;
mod lengths;
mod outputs;
mod planes;
mod prologue;
mod repack;
mod results;
mod signatures;
mod usage;
mod varying;
mod walk;

use std::collections::HashSet;

pub(crate) use bounds::bound_indices;
use declarations::VertexCounts;
use prologue::Prologue;
use repack::{max_length, write_container};
use usage::Usage;
use walk::walk_phase;

use crate::error::{Quantity, ShaderError, ensure_in_range};
use crate::format::code::Code;
use crate::format::container::Container;
use crate::format::encode::{Words, op};
use crate::format::instruction::Instruction;
use crate::format::reader::Reader;
use crate::format::signature::{Element, Signatures};
use crate::spec::{Opcode, Part, Phase, RegisterFile, Stage};
use crate::stream_output::{self, Capture};

/// Returns a new container, or `None` if DXVK can have the original.
pub(crate) fn rewrite(
    original: &Container<'_>,
    code: &Code<'_>,
    captures: &[Capture<'_>],
) -> Result<Option<Vec<u8>>, ShaderError> {
    let original_signatures = Signatures::read(original)?;
    let mut rewriter = Rewriter::new(code, original_signatures.clone(), captures)?;
    let mut reader = code.instructions;
    // Even a shader with no instructions has a phase.
    rewriter.rewrite_phase(&mut reader)?;
    while !reader.is_empty() {
        rewriter.rewrite_phase(&mut reader)?;
    }
    rewriter.finish();

    let has_signatures =
        original.get(Part::Inputs).is_some() && original.get(Part::Outputs).is_some();
    let is_unchanged = rewriter.signatures == original_signatures
        && rewriter.instructions == code.instructions.words();
    if is_unchanged && (has_signatures || code.stage == Stage::Compute) {
        return Ok(None);
    }

    write_container(original, code, &rewriter.signatures, &rewriter.instructions).map(Some)
}

/// The new shader so far, and what carries over from one phase to the next.
struct Rewriter<'a> {
    stage: Stage,
    signatures: Signatures<'a>,
    instructions: Words,
    /// How many words `instructions` may reach.
    max_length: usize,
    /// The outputs that DXVK reads whether or not the code has them.
    needed_outputs: Vec<Element<'a>>,
    vertex_counts: VertexCounts,
    has_control_point_phase: bool,
    /// The bytes of each declaration so far that holds for the whole shader.
    declared: HashSet<&'a [u8]>,
    /// The special registers that this phase has declared so far.
    declared_special_registers: HashSet<RegisterFile>,
    array_lengths: arrays::Lengths,
}

impl<'a> Rewriter<'a> {
    fn new(
        code: &Code<'a>,
        mut signatures: Signatures<'a>,
        captures: &[Capture<'_>],
    ) -> Result<Self, ShaderError> {
        signatures::normalize(&mut signatures, code.stage);

        let mut needed_outputs = Vec::new();
        if code.stage.can_feed_rasterizer() {
            let outputs = &signatures.outputs;
            needed_outputs.extend(outputs.elements.iter().filter(|it| it.is_distance()));
            needed_outputs.extend(stream_output::captured(captures, outputs)?);
        }
        Ok(Self {
            stage: code.stage,
            signatures,
            instructions: Words::new(),
            max_length: max_length(code),
            needed_outputs,
            vertex_counts: VertexCounts::default(),
            has_control_point_phase: false,
            declared: HashSet::new(),
            declared_special_registers: HashSet::new(),
            array_lengths: arrays::Lengths::new(),
        })
    }

    /// Rewrites the phase at `code`, and moves past it.
    fn rewrite_phase(&mut self, code: &mut Reader<'a>) -> Result<(), ShaderError> {
        let mut usage = self.find_usage(*code)?;
        match usage.phase {
            Phase::Only | Phase::Declarations => {}
            Phase::ControlPoint => self.has_control_point_phase = true,
            Phase::Fork | Phase::Join => self.add_control_point_phase_if_empty_patch(),
        }

        // The prologue is emptied as it is inserted, so it goes in only once.
        let mut prologue = self.prologue(&mut usage).into_words();
        signatures::fit(&mut self.signatures, &usage);

        self.declared_special_registers.clear();
        walk_phase(code, |instruction| {
            if instruction.is_executable() {
                self.instructions.append(&mut prologue);
            }
            self.emit(instruction, &usage);
            ensure_in_range(self.instructions.len() <= self.max_length, Quantity::Length)
        })?;
        self.instructions.append(&mut prologue);
        Ok(())
    }

    /// Makes the first pass over a phase.
    fn find_usage(&mut self, mut code: Reader<'a>) -> Result<Usage, ShaderError> {
        let mut usage = Usage::new(self.stage);
        walk_phase(&mut code, |instruction| {
            instruction.allowed_if(instruction.form.stages.contains(&self.stage))?;
            self.vertex_counts.note(instruction);
            usage.note(instruction);
            Ok(())
        })?;
        Ok(usage)
    }

    /// Makes what a phase lacks before its first operation, and adds that to `usage`.
    fn prologue(&mut self, usage: &mut Usage) -> Prologue {
        let mut prologue = Prologue::default();
        let lengths = &mut self.array_lengths;
        usage.arrays.redeclare(lengths, &mut prologue);
        if self.stage != Stage::Hull {
            outputs::complete(usage, &self.needed_outputs, &mut prologue);
        }
        interpolation::prepare(usage, &mut self.signatures.inputs, &mut prologue);
        declarations::add_special_registers(usage, &mut prologue);
        if usage.needs_scratch() {
            let count = usage.temporaries.saturating_add(planes::TEMPORARIES);
            prologue.declare(op(Opcode::DclTemps, &[vec![count]]));
        }
        prologue
    }

    /// Adds an instruction to the new code, or what replaces it, or nothing.
    fn emit(&mut self, instruction: &Instruction<'a>, usage: &Usage) {
        if self.is_repeated(instruction) {
            return;
        }
        let replacement = match instruction.opcode() {
            // The prologue has a new declaration in place of each of these.
            Opcode::DclTemps if usage.needs_scratch() => return,
            Opcode::DclIndexableTemp if usage.arrays.is_redeclared(instruction.words[0]) => return,
            _ if usage.diverts_result_of(instruction) => Some(results::divert(instruction, usage)),
            _ if instruction.is_executable() => interpolation::replacement(instruction, usage),
            _ => declarations::replacement(instruction, usage, self.vertex_counts),
        };
        let words = replacement.unwrap_or_else(|| instruction.encoding.words());
        self.instructions.extend(words);
    }

    /// Whether a declaration says only what an earlier one has. If not, it is remembered.
    fn is_repeated(&mut self, instruction: &Instruction<'a>) -> bool {
        if declarations::is_for_whole_shader(instruction) {
            return !self.declared.insert(instruction.encoding.rest);
        }
        match varying::declared_special_register(instruction) {
            Some(file) => !self.declared_special_registers.insert(file),
            None => false,
        }
    }

    /// With no phase for a hull shader's control points, DXVK copies each input register to the
    /// output register of the same number.
    fn copies_control_points(&self) -> bool {
        self.stage == Stage::Hull && !self.has_control_point_phase
    }

    /// A patch of no control points is given one, which DXVK must not copy to. An empty phase
    /// leaves it unwritten.
    fn add_control_point_phase_if_empty_patch(&mut self) {
        if self.copies_control_points() && self.vertex_counts.outputs == Some(0) {
            let phase = [op(Opcode::HsControlPointPhase, &[]), op(Opcode::Ret, &[])];
            self.instructions.extend(phase.concat());
            self.has_control_point_phase = true;
        }
    }

    fn finish(&mut self) {
        self.add_control_point_phase_if_empty_patch();
        if self.copies_control_points() {
            self.signatures.inputs.keep_registers_only();
            let extent = self.signatures.inputs.extent();
            self.signatures.outputs.extend_to(extent);
        }
    }
}
