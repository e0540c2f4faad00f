//! Checks compiled shaders, which DXVK takes on trust.
//!
//! The rules are those of shader models 4 and 5, from Microsoft's `d3d11TokenizedProgramFormat.hpp` and the
//! Direct3D 11.3 functional specification. A refusal breaks a game, so a rule that DXVK does not rely on is left out.
//! Triton makes up its own signatures, which may hold more or less than the code declares.

// Reading.
mod container;
mod instruction;
mod opcode;
mod operand;
mod reader;
mod signature;

// Rules. `program` takes each instruction to those that it concerns.
mod bindings;
mod classes;
mod flow;
mod program;
mod settings;
mod stream_output;
mod subroutines;
mod temporaries;
mod varyings;

mod flaw;
mod stage;
#[cfg(test)]
mod tests;

use container::{Container, Part};
pub(crate) use flaw::Malformed;
use program::Code;
use signature::{Signature, Signatures};
pub(crate) use stage::Stage;
pub(crate) use stream_output::Capture;

pub(crate) fn check_shader(bytes: &[u8], stage: Stage) -> Result<(), Malformed> {
    let container = Container::read(bytes)?;
    let code = Code::read(&container)?;
    code.check(stage, &Signatures::read(&container, code.stage)?).map(drop)
}

/// An input layout needs only a signature, and Triton sends no more.
pub(crate) fn check_input_signature(bytes: &[u8]) -> Result<(), Malformed> {
    Signature::read(Container::read(bytes)?.part(Part::Inputs)?)?.require_registers()
}

pub(crate) fn check_stream_output(bytes: &[u8], captures: &[Capture<'_>]) -> Result<(), Malformed> {
    let container = Container::read(bytes)?;
    let code = Code::read(&container)?;
    let signatures = Signatures::read(&container, code.stage)?;
    let captured = stream_output::elements(captures, &signatures.outputs)?;
    // The code of an earlier stage stands for a shader that passes that stage's outputs on.
    if matches!(code.stage, Stage::Vertex | Stage::Domain) {
        return code.check_bindings();
    }
    let varyings = code.check(Stage::Geometry, &signatures)?;
    captured.into_iter().try_for_each(|element| varyings.require_output(element))
}
