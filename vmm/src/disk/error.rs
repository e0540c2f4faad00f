//! The error of opening or making an image.

use std::io;
use std::path::{Path, PathBuf};

/// Says which image cannot be used, and why. Each cause is worded to follow "cannot use PATH:".
#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {cause}", path.display())]
pub struct Error {
    path: PathBuf,
    cause: io::Error,
}

impl Error {
    /// Returns a function that adds the path to a cause, for `map_err`.
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self {
            path: path.to_owned(),
            cause,
        }
    }
}
