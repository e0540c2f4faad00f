//! The entry points, one for each way in which a Direct3D call takes a shader.

use std::borrow::Cow;

use crate::check::check;
use crate::error::ShaderError;
use crate::format::code::Code;
use crate::format::container::{self, Container};
use crate::format::signature::{Signature, Signatures};
use crate::rewrite::{bound_indices, rewrite};
use crate::spec::{Part, Stage};
use crate::stream_output::{self, Capture};

/// What will run a shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Processor {
    /// A GPU, which keeps an index that is out of range away from the host's memory.
    Gpu,
    /// The CPU, within the renderer's process. The shader must then bound its own indices.
    Cpu,
}

/// Returns what to give DXVK for a shader of `stage`: the same bytes, unless they need rewriting.
pub fn prepare_shader(
    bytes: &[u8],
    stage: Stage,
    processor: Processor,
) -> Result<Cow<'_, [u8]>, ShaderError> {
    prepare(bytes, stage, &[], processor)
}

/// Returns a container with nothing but a shader's input signature. An input layout needs no more,
/// and DXVK would parse every other chunk too.
pub fn prepare_input_signature(bytes: &[u8]) -> Result<Vec<u8>, ShaderError> {
    let container = Container::read(bytes)?;
    let mut inputs = Signature::read(container.require(Part::Inputs)?)?;
    inputs.keep_registers_only();
    Ok(container::write(&[inputs.to_chunk()]))
}

/// Returns what to give DXVK for a geometry shader with stream output. In place of a geometry
/// shader, Direct3D also takes a vertex or a domain shader, or only an output signature.
pub fn prepare_stream_output<'a>(
    bytes: &'a [u8],
    captures: &[Capture<'_>],
    processor: Processor,
) -> Result<Cow<'a, [u8]>, ShaderError> {
    let container = Container::read(bytes)?;
    if container.get(Part::Code).is_some() {
        let code = Code::read(&container)?;
        if code.stage == Stage::Geometry {
            return prepare(bytes, Stage::Geometry, captures, processor);
        }
        code.require_stage(&[Stage::Vertex, Stage::Domain])?;
    }

    let outputs = Signature::read(container.require(Part::Outputs)?)?;
    let shader = stream_output::pass_through(outputs, captures)?;
    Ok(Cow::Owned(shader))
}

fn prepare<'a>(
    bytes: &'a [u8],
    stage: Stage,
    captures: &[Capture<'_>],
    processor: Processor,
) -> Result<Cow<'a, [u8]>, ShaderError> {
    let original = Container::read(bytes)?;
    let code = Code::read(&original)?;
    code.require_stage(&[stage])?;
    let bytes = match rewrite(&original, &code, captures)? {
        Some(rewritten) => Cow::Owned(rewritten),
        None => Cow::Borrowed(bytes),
    };
    check_container(&bytes)?;

    if processor == Processor::Cpu {
        let container = Container::read(&bytes)?;
        if let Some(bounded) = bound_indices(&container, &Code::read(&container)?)? {
            check_container(&bounded)?;
            return Ok(Cow::Owned(bounded));
        }
    }
    Ok(bytes)
}

/// The checks follow each pass, so that they are of the very bytes that DXVK reads.
fn check_container(bytes: &[u8]) -> Result<(), ShaderError> {
    let container = Container::read(bytes)?;
    let code = Code::read(&container)?;
    check(&code, &Signatures::read(&container)?)
}
