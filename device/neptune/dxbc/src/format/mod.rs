//! Reads and writes DXBC. Reading refuses what cannot be decoded safely, and no more.
//!
//! A [`container`] holds chunks under a [`hash`]. The chunks are the [`signature`]s, the
//! [`classes`] and the [`code`], which is a list of [`instruction`]s with their [`operand`]s.
//! [`reader`] keeps every read within bounds, and [`encode`] assembles new instructions.

mod classes;
pub(crate) mod code;
pub(crate) mod container;
pub(crate) mod encode;
pub(crate) mod hash;
pub(crate) mod instruction;
pub(crate) mod operand;
pub(crate) mod reader;
pub(crate) mod signature;
