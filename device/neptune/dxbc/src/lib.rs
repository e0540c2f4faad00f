//! Mends and checks compiled shaders, which DXVK takes on trust.
//!
//! The rules are those of shader models 4 and 5, from Microsoft's `d3d11TokenizedProgramFormat.hpp`
//! and the Direct3D 11.3 functional specification. A refusal breaks a game, so a rule that DXVK
//! does not rely on is left out. Triton makes up its own signatures, which may hold more or less
//! than the code declares.

#![forbid(unsafe_code)]

// Reading and writing.
mod container;
mod encode;
mod hash;
mod instruction;
mod opcode;
mod operand;
mod reader;
mod signature;
mod system_value;

// Rules. `program` takes each instruction to those that it concerns.
mod bindings;
mod classes;
mod flow;
mod program;
mod settings;
mod subroutines;
mod temporaries;
mod varyings;

mod error;
mod mend;
mod stage;
mod stream_output;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use container::{Container, Part};
pub use error::ShaderError;
pub use hash::seal;
use program::Code;
use signature::{Signature, Signatures};
pub use stage::Stage;
pub use stream_output::{Capture, Outputs};

/// What to give DXVK: the same bytes, unless they need mending.
pub fn prepare_shader(bytes: &[u8], stage: Stage) -> Result<Cow<'_, [u8]>, ShaderError> {
    prepare(bytes, stage, &[])
}

/// An input layout needs only a signature, but DXVK would parse every other chunk too.
pub fn prepare_input_signature(bytes: &[u8]) -> Result<Vec<u8>, ShaderError> {
    let mut inputs = Signature::read(Container::read(bytes)?.part(Part::Inputs)?)?;
    inputs.keep_registers_only();
    Ok(container::write(&[inputs.to_chunk()]))
}

/// In place of a geometry shader, it takes an earlier stage or only its output signature.
pub fn prepare_stream_output<'a>(
    bytes: &'a [u8],
    captures: &[Capture<'_>],
) -> Result<Cow<'a, [u8]>, ShaderError> {
    let container = Container::read(bytes)?;
    if container.part(Part::Code).is_ok() {
        let code = Code::read(&container)?;
        if code.stage == Stage::Geometry {
            return prepare(bytes, Stage::Geometry, captures);
        }
        code.require_stage(&[Stage::Vertex, Stage::Domain])?;
    }
    stream_output::pass_through(Signature::read(container.part(Part::Outputs)?)?, captures)
        .map(Cow::Owned)
}

/// The checks come last, so that they are of the very bytes that DXVK reads.
fn prepare<'a>(
    bytes: &'a [u8],
    stage: Stage,
    captures: &[Capture<'_>],
) -> Result<Cow<'a, [u8]>, ShaderError> {
    let original = Container::read(bytes)?;
    let code = Code::read(&original)?;
    code.require_stage(&[stage])?;
    let bytes = mend::mend(&original, &code, captures)?.map_or(Cow::Borrowed(bytes), Cow::Owned);

    let container = Container::read(&bytes)?;
    Code::read(&container)?.check(&Signatures::read(&container)?)?;
    Ok(bytes)
}
