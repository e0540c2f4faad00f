//! The wire formats of xHCI, with no behaviour. Section numbers throughout the `xhci` folder refer
//! to revision 1.2 of that specification.

pub(super) mod context;
pub(super) mod registers;
pub(super) mod trb;
