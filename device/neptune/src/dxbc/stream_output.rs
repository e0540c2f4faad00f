//! What stream output takes from a shader lies within its registers.

use super::flaw::{Flaw, Malformed};
use super::signature::{Element, Signature};

/// An entry of a stream output declaration that is not a gap.
pub(crate) struct Capture<'a> {
    pub(crate) stream: u32,
    pub(crate) name: &'a [u8],
    pub(crate) index: u32,
    /// Counted from the element's own first component.
    pub(crate) first_component: u8,
    pub(crate) component_count: u8,
}

impl Capture<'_> {
    fn names(&self, element: &Element<'_>) -> bool {
        (element.stream, element.index) == (self.stream, self.index) && element.name.eq_ignore_ascii_case(self.name)
    }

    /// One of Triton's may run on into the next element of the register.
    fn fits(&self, element: &Element<'_>, outputs: &Signature<'_>) -> bool {
        let register = element.register.and_then(|register| outputs.masks()[register as usize]).unwrap_or_default();
        element.mask.0.trailing_zeros() + u32::from(self.first_component) + u32::from(self.component_count)
            <= register.width()
    }
}

/// Those that are captured. DXVK leaves a gap for a name that the signature lacks.
pub(super) fn elements<'a>(
    captures: &[Capture<'_>],
    outputs: &'a Signature<'a>,
) -> Result<Vec<&'a Element<'a>>, Malformed> {
    let find = |capture: &Capture<'_>| {
        let element = outputs.0.iter().find(|element| capture.names(element))?;
        Some(if capture.fits(element, outputs) {
            Ok(element)
        } else {
            Err(Flaw::CapturePastRegister.at(element.offset))
        })
    };
    captures.iter().filter_map(find).collect()
}
