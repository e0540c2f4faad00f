//! Finds what stream output takes from a shader.

use super::Stage;
use super::container::{self, Container, Part};
use super::encode::{op, program};
use super::error::{ErrorKind, ShaderError};
use super::opcode::Opcode;
use super::operand::Mask;
use super::signature::{Element, Signature};

/// An entry of a stream output declaration that is not a gap.
pub struct Capture<'a> {
    pub stream: u32,
    pub name: &'a [u8],
    pub index: u32,
    /// Counted from the element's own first component.
    pub first_component: u8,
    pub component_count: u8,
}

impl Capture<'_> {
    fn names(&self, element: &Element<'_>) -> bool {
        (element.stream, element.index) == (self.stream, self.index)
            && element.name.eq_ignore_ascii_case(self.name)
    }

    /// One of Triton's may run on past its element.
    fn mask(&self, element: &Element<'_>) -> Result<Mask, ErrorKind> {
        let first = element.mask.0.trailing_zeros() + u32::from(self.first_component);
        let end = first + u32::from(self.component_count);
        ErrorKind::CapturePastRegister
            .unless(end <= 4)
            .map(|()| Mask((1 << end) - (1 << first)))
    }
}

/// A shader's output signature.
pub struct Outputs<'a>(Signature<'a>);

impl<'a> Outputs<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self, ShaderError> {
        Signature::read(Container::read(bytes)?.part(Part::Outputs)?).map(Self)
    }

    /// Whether `second` takes the components that follow those of `first` in their register.
    pub fn are_adjacent(&self, first: &Capture<'_>, second: &Capture<'_>) -> bool {
        let place = |capture: &Capture<'_>| {
            let element = self
                .0
                .elements
                .iter()
                .find(|element| capture.names(element))?;
            Some((
                (element.stream, element.register),
                capture.mask(element).ok()?,
            ))
        };
        place(first).zip(place(second)).is_some_and(
            |((first_register, before), (second_register, after))| {
                first_register == second_register && before.width() == after.0.trailing_zeros()
            },
        )
    }
}

/// The elements that are captured, each with the mask of what is taken. DXVK leaves a gap for a
/// name that none has.
pub(crate) fn captured<'a>(
    captures: &[Capture<'_>],
    outputs: &Signature<'a>,
) -> Result<Vec<Element<'a>>, ShaderError> {
    let mut captured = Vec::new();
    for capture in captures {
        if let Some(element) = outputs
            .elements
            .iter()
            .find(|element| capture.names(element))
        {
            let mask = capture
                .mask(element)
                .map_err(|kind| kind.at(element.offset))?;
            captured.push(Element { mask, ..*element });
        }
    }
    Ok(captured)
}

/// An empty vertex shader, from whose signature DXVK makes a geometry shader that passes the
/// outputs on.
pub(crate) fn pass_through(
    mut outputs: Signature<'_>,
    captures: &[Capture<'_>],
) -> Result<Vec<u8>, ShaderError> {
    const VERSION: u32 = (Stage::Vertex as u32) << 16 | 0x50;
    outputs.keep_registers_only();
    for element in captured(captures, &outputs)? {
        if let Some(register) = element.register {
            outputs.widen(register, element.mask);
        }
    }
    let code = (*b"SHEX", program(VERSION, &op(Opcode::Ret, &[])));
    Ok(container::write(&[
        Signature::empty(*b"ISGN").to_chunk(),
        outputs.to_chunk(),
        code,
    ]))
}
