//! The wire formats of High Definition Audio 1.0a, with no behaviour. Section numbers throughout
//! the `sound` folder refer to that specification.

pub(super) mod codec;
pub(super) mod registers;
