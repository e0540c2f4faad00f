//! The phases of a hull shader.

use super::opcode::Opcode;

/// A hull shader is several programs in a row, called phases. They come in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    /// The whole of a shader of any other stage.
    Only,
    Declarations,
    ControlPoint,
    Fork,
    Join,
}

impl Phase {
    /// The phase that starts with an opcode of the class `Phase`.
    pub(crate) fn begun_by(opcode: Opcode) -> Self {
        match opcode {
            Opcode::HsDecls => Self::Declarations,
            Opcode::HsControlPointPhase => Self::ControlPoint,
            Opcode::HsForkPhase => Self::Fork,
            _ => Self::Join,
        }
    }

    /// Whether the phase's outputs are patch constants. Only these phases may be repeated.
    pub(crate) fn writes_patch_constants(self) -> bool {
        matches!(self, Self::Fork | Self::Join)
    }
}
