//! What can be wrong with a shader, and the helpers with which the rules say so.

use crate::spec::{Opcode, Part, RegisterFile, Stage};

/// Why a shader is refused. The message continues a sentence about the call that took the shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("its shader is malformed at byte {offset}: {kind}")]
pub struct ShaderError {
    /// Where the header, chunk, signature element or instruction starts. For an error that the
    /// checks find, this is an offset in the rewritten container.
    pub(crate) offset: usize,
    pub(crate) kind: ErrorKind,
}

/// What is wrong, without the place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ErrorKind {
    #[error("it is not a DXBC container")]
    NotDxbc,
    #[error("it runs past the end of what holds it")]
    Truncated,
    #[error("there is no chunk of {0:?}")]
    MissingPart(Part),
    #[error("there is a second chunk of {0:?}")]
    RepeatedPart(Part),
    #[error("a name does not end")]
    EndlessName,
    #[error("{0:?} is out of range")]
    OutOfRange(Quantity),
    #[error("it is a {0:?} shader, which this call does not take")]
    WrongStage(Stage),
    #[error("opcode {0} is unknown")]
    UnknownOpcode(u32),
    #[error("{0:?} is for tiled resources, which a software GPU does not have")]
    NoTiles(Opcode),
    #[error("{0:?} is not allowed at this place, or in this stage")]
    Misplaced(Opcode),
    #[error("{0:?} is missing")]
    Missing(Opcode),
    #[error("{0:?} is repeated")]
    Repeated(Opcode),
    #[error("an operand's encoding is unknown")]
    UnknownOperand,
    #[error("an operand of the kind {0:?} is not allowed here")]
    WrongOperand(RegisterFile),
    #[error("an operand of the kind {0:?} has the wrong sort or number of indices")]
    WrongIndices(RegisterFile),
    #[error("an operand of the kind {0:?} has the wrong components")]
    WrongComponents(RegisterFile),
    #[error("there is no {0:?} {1}")]
    NoSuchRegister(RegisterFile, u32),
    #[error("{0:?} {1} is not declared")]
    Undeclared(RegisterFile, u32),
    #[error("{0:?} {1} is declared twice")]
    Redeclared(RegisterFile, u32),
    #[error("{0:?} {1} is declared as another kind of resource than this needs")]
    WrongResource(RegisterFile, u32),
    #[error("a block is still open")]
    OpenBlock,
    #[error("stream output takes components past the end of a register")]
    CapturePastRegister,
}

/// A number that the format limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Quantity {
    CallDepth,
    ClassCount,
    ClipAndCullDistances,
    ComponentType,
    ConstantBufferSize,
    ControlPointCount,
    ElementCount,
    ElementRegister,
    IndexRange,
    IndexableTempIndex,
    IndexableTempSize,
    InlinedSize,
    InstanceCount,
    Interpolation,
    Length,
    NestingDepth,
    OutputVertexCount,
    PatchConstantCount,
    Primitive,
    RelativeIndexCount,
    ResourceDimension,
    ReturnType,
    ShaderModel,
    SharedMemorySize,
    Stream,
    Stride,
    SystemValue,
    Tessellation,
    ThreadGroupSize,
    VertexCount,
    VertexIndex,
}

impl ErrorKind {
    pub(crate) fn at(self, offset: usize) -> ShaderError {
        ShaderError { offset, kind: self }
    }
}

/// Fails with `error` unless a rule holds.
pub(crate) fn ensure(holds: bool, error: ErrorKind) -> Result<(), ErrorKind> {
    if holds { Ok(()) } else { Err(error) }
}

/// Fails unless a quantity is in its range.
pub(crate) fn ensure_in_range(is_in_range: bool, quantity: Quantity) -> Result<(), ErrorKind> {
    ensure(is_in_range, ErrorKind::OutOfRange(quantity))
}
