//! Matches the entries of a stream output declaration with the outputs of a shader.

use crate::error::{ErrorKind, ShaderError, ensure};
use crate::format::code;
use crate::format::container::{self, Container, NewChunk};
use crate::format::encode::op;
use crate::format::signature::{Element, Signature};
use crate::spec::limits::COMPONENTS;
use crate::spec::{Mask, Opcode, Part, Stage};

/// An entry of a stream output declaration that is not a gap.
pub struct Capture<'a> {
    /// The geometry shader's stream that the output belongs to.
    pub stream: u32,
    /// The name of the output's semantic, in any case.
    pub name: &'a [u8],
    /// The index of the output's semantic.
    pub index: u32,
    /// The first component to take, counted from the output's own first.
    pub first_component: u8,
    /// How many components to take.
    pub component_count: u8,
}

impl Capture<'_> {
    /// The element that the entry names, if there is one.
    fn find<'a>(&self, outputs: &Signature<'a>) -> Option<Element<'a>> {
        outputs.elements.iter().copied().find(|element| {
            element.stream == self.stream
                && element.index == self.index
                && element.name.eq_ignore_ascii_case(self.name)
        })
    }

    /// The components of the element's register that the entry takes. Triton's entries may run on
    /// past their elements.
    fn mask(&self, element: &Element<'_>) -> Result<Mask, ErrorKind> {
        let first = element.mask.first() + u32::from(self.first_component);
        let end = first + u32::from(self.component_count);
        ensure(end <= COMPONENTS, ErrorKind::CapturePastRegister)?;
        Ok(Mask::leading(end).without(Mask::leading(first)))
    }
}

/// A shader's output signature.
pub struct Outputs<'a>(Signature<'a>);

impl<'a> Outputs<'a> {
    /// Finds the output signature in a container.
    pub fn read(bytes: &'a [u8]) -> Result<Self, ShaderError> {
        let container = Container::read(bytes)?;
        let signature = Signature::read(container.require(Part::Outputs)?)?;
        Ok(Self(signature))
    }

    /// Whether `second` takes the components that follow those of `first` in their register.
    pub fn are_adjacent(&self, first: &Capture<'_>, second: &Capture<'_>) -> bool {
        let (Some(first), Some(second)) = (self.taken_by(first), self.taken_by(second)) else {
            return false;
        };
        first.stream == second.stream
            && first.register == second.register
            && first.mask.width() == second.mask.first()
    }

    /// The element that an entry names, with the mask of what the entry takes.
    fn taken_by(&self, capture: &Capture<'_>) -> Option<Element<'a>> {
        let element = capture.find(&self.0)?;
        let mask = capture.mask(&element).ok()?;
        Some(Element { mask, ..element })
    }
}

/// The elements that are captured, each with the mask of what is taken. An entry that names no
/// element is skipped, as DXVK leaves a gap for it.
pub(crate) fn captured<'a>(
    captures: &[Capture<'_>],
    outputs: &Signature<'a>,
) -> Result<Vec<Element<'a>>, ShaderError> {
    let mut captured = Vec::new();
    for capture in captures {
        let Some(element) = capture.find(outputs) else {
            continue;
        };
        let mask = capture
            .mask(&element)
            .map_err(|kind| kind.at(element.offset))?;
        captured.push(Element { mask, ..element });
    }
    Ok(captured)
}

/// Makes an empty vertex shader with the given outputs. From its signature, DXVK makes a geometry
/// shader that passes those outputs on.
pub(crate) fn pass_through(
    mut outputs: Signature<'_>,
    captures: &[Capture<'_>],
) -> Result<Vec<u8>, ShaderError> {
    outputs.keep_registers_only();
    for element in captured(captures, &outputs)? {
        if let Some(register) = element.register {
            outputs.widen(register, element.mask);
        }
    }

    let inputs = Signature::empty(*b"ISGN");
    let code = NewChunk {
        tag: *b"SHEX",
        body: code::write(code::model_5(Stage::Vertex), &op(Opcode::Ret, &[])),
    };
    let chunks = [inputs.to_chunk(), outputs.to_chunk(), code];
    Ok(container::write(&chunks))
}
