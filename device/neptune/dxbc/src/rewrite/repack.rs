//! Puts a shader's new code and signatures into a container.

use crate::error::ShaderError;
use crate::format::code::{self, Code};
use crate::format::container::{self, Container, NewChunk};
use crate::format::signature::Signatures;
use crate::spec::token::WORD;
use crate::spec::{Part, Stage};

/// How many words a pass may add. One instruction can become a hundred.
const MAX_GROWTH: usize = 1 << 20;

/// How many words the instructions may reach in one pass over `code`.
pub(super) fn max_length(code: &Code<'_>) -> usize {
    code.instructions.rest.len() / WORD + MAX_GROWTH
}

/// Makes a container that keeps only the original's version and classes.
pub(super) fn write_container(
    original: &Container<'_>,
    code: &Code<'_>,
    signatures: &Signatures<'_>,
    instructions: &[u32],
) -> Result<Vec<u8>, ShaderError> {
    let mut chunks = vec![signatures.inputs.to_chunk(), signatures.outputs.to_chunk()];
    if matches!(code.stage, Stage::Hull | Stage::Domain) {
        chunks.push(signatures.patch_constants.to_chunk());
    }
    if let Some(classes) = original.get(Part::Classes) {
        chunks.push(NewChunk {
            tag: classes.tag,
            body: classes.body.words(),
        });
    }
    chunks.push(NewChunk {
        tag: original.require(Part::Code)?.tag,
        body: code::write(code.version, instructions),
    });
    Ok(container::write(&chunks))
}
