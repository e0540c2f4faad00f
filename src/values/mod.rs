//! The kinds of value that options take: how each is read from a flag, and how it is written back
//! into a configuration file.

pub(crate) mod address;
pub(crate) mod choices;
pub(crate) mod serialize;
pub(crate) mod size;
pub(crate) mod word_or_path;
