//! A mistake in the description, and where to find it.

use std::fmt;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// A line of a file in `api/`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Location {
    pub(crate) file: &'static str,
    pub(crate) line: usize,
}

impl Location {
    pub(crate) fn error(self, message: impl Into<String>) -> Error {
        Error {
            location: self,
            message: message.into(),
        }
    }
}

/// A mistake in the description. The message says how to correct it, and may have several lines.
#[derive(Debug)]
pub(crate) struct Error {
    location: Location,
    message: String,
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Location { file, line } = self.location;
        write!(formatter, "device/idl/api/{file}:{line}: {}", self.message)
    }
}
