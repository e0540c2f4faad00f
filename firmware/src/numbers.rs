//! Conversions between Rust's integers and the narrow fields of the firmware's tables.

use std::fmt::Debug;
use std::ops::Range;

pub(crate) fn range_size(range: &Range<u64>) -> u64 {
    range.end - range.start
}

/// Converts a size or an address that depends on the machine, and stops at the field's limit.
pub(crate) fn saturating_u32(value: impl TryInto<u32>) -> u32 {
    value.try_into().unwrap_or(u32::MAX)
}

/// Converts a constant of ours, such as a structure's size, to the width of its field.
pub(crate) fn narrow<T>(constant: impl TryInto<T, Error: Debug>) -> T {
    constant.try_into().expect("the constant fits its field")
}
