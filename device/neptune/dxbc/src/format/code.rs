//! The chunk that holds a shader's code: a version, a length, and the instructions.

use super::classes;
use super::container::Container;
use super::encode::{Words, length};
use super::reader::Reader;
use crate::error::{ErrorKind, Quantity, ShaderError, ensure_in_range};
use crate::spec::token::{WORD, version};
use crate::spec::{Part, Stage};

/// Direct3D 12's model 5.1 is not among these, as it lays its operands out differently.
const SHADER_MODELS: [u32; 3] = [version::MODEL_4_0, version::MODEL_4_1, version::MODEL_5_0];
/// The version and the length, which counts them too.
const HEADER_WORDS: u32 = 2;

/// A shader's code, of which only the header has been decoded.
pub(crate) struct Code<'a> {
    pub(crate) stage: Stage,
    /// The version token.
    pub(crate) version: u32,
    /// Where the header is in the container.
    pub(crate) offset: usize,
    pub(crate) instructions: Reader<'a>,
}

impl<'a> Code<'a> {
    /// Finds the code. DXVK reads a shader's classes with its code, so those must be whole too.
    pub(crate) fn read(container: &Container<'a>) -> Result<Self, ShaderError> {
        if let Some(chunk) = container.get(Part::Classes) {
            classes::check(chunk.body).map_err(|kind| kind.at(chunk.body.offset))?;
        }
        container.require(Part::Code)?.body.item(Self::read_body)
    }

    fn read_body(reader: &mut Reader<'a>) -> Result<Self, ErrorKind> {
        let offset = reader.offset;
        let version = reader.word()?;
        let length = reader.word()?;

        let Some(stage) = Stage::from_number(version::STAGE.get(version)) else {
            return Err(ErrorKind::OutOfRange(Quantity::ShaderModel));
        };
        let model = version::SHADER_MODEL.get(version);
        ensure_in_range(SHADER_MODELS.contains(&model), Quantity::ShaderModel)?;
        ensure_in_range(length >= HEADER_WORDS, Quantity::Length)?;

        Ok(Self {
            stage,
            version,
            offset,
            instructions: reader.take((length - HEADER_WORDS) as usize * WORD)?,
        })
    }

    pub(crate) fn require_stage(&self, stages: &[Stage]) -> Result<(), ShaderError> {
        if !stages.contains(&self.stage) {
            return Err(ErrorKind::WrongStage(self.stage).at(self.offset));
        }
        Ok(())
    }
}

/// The version token of a shader of model 5.0.
pub(crate) fn model_5(stage: Stage) -> u32 {
    version::STAGE.encode(stage as u32) | version::SHADER_MODEL.encode(version::MODEL_5_0)
}

/// Makes the body of a chunk of code.
pub(crate) fn write(version: u32, instructions: &[u32]) -> Words {
    let mut words = vec![version, length(instructions).saturating_add(HEADER_WORDS)];
    words.extend(instructions);
    words
}
