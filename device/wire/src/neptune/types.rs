//! Direct3D's enums, flags and structs. Those without text have their C layout.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Bool, DecodeError, Reader, Sink, Text, WideName, Wire};

/// What the descriptions of all kinds of view have in common.
pub trait ViewDesc {
    fn format(&self) -> Format;

    /// A value of this kind of view's own enum.
    fn dimension(&self) -> u32;

    /// The names and values of the numbers that this view's dimension uses. An unknown dimension
    /// has none.
    fn range(&self) -> (&'static [&'static str], &[u32]);

    /// One of the numbers in [`ViewDesc::range`], by its name.
    fn get(&self, name: &str) -> Option<u32> {
        let (names, values) = self.range();
        let index = names.iter().position(|&candidate| candidate == name)?;
        Some(values[index])
    }
}

include!(concat!(env!("OUT_DIR"), "/types.rs"));
