//! The options that take either a file or one of a few words, as in `--serial stdout`.

use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use serde::{Serialize, Serializer};

use super::serialize::OsText;

/// The value of such an option. A file that has a word's name is written as `./none`.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum WordOrPath {
    Word(&'static str),
    File(PathBuf),
}

impl WordOrPath {
    pub(crate) const NONE: Self = Self::Word("none");

    /// Returns a parser that knows these words. Their synonyms have been replaced before it runs,
    /// in `settings/words.rs`.
    pub(crate) fn parser(words: &'static [&'static str]) -> impl TypedValueParser<Value = Self> {
        PathBufValueParser::new().map(|path| {
            match words.iter().find(|word| path.as_os_str() == **word) {
                Some(word) => Self::Word(word),
                None => Self::File(path),
            }
        })
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            Self::Word(_) => None,
        }
    }

    pub(crate) fn path_mut(&mut self) -> Option<&mut PathBuf> {
        match self {
            Self::File(path) => Some(path),
            Self::Word(_) => None,
        }
    }
}

impl Serialize for WordOrPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Word(word) => serializer.serialize_str(word),
            Self::File(path) => OsText(path.as_os_str()).serialize(serializer),
        }
    }
}
