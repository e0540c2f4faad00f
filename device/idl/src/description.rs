//! The files in `api/`, which are compiled into this crate so that build scripts need no paths.

use crate::error::Result;
use crate::model::Api;
use crate::parse::parse_file;
use crate::validate::validate;

/// Each file's name and text. `refused.idl` comes last, as it names calls from the others.
const FILES: [(&str, &str); 7] = [
    ("enums.idl", include_str!("../api/enums.idl")),
    ("structs.idl", include_str!("../api/structs.idl")),
    ("dxgi.idl", include_str!("../api/dxgi.idl")),
    ("objects.idl", include_str!("../api/objects.idl")),
    ("device.idl", include_str!("../api/device.idl")),
    ("context.idl", include_str!("../api/context.idl")),
    ("refused.idl", include_str!("../api/refused.idl")),
];

/// Reads the description, for tests that compare it with other sources or make calls from it.
///
/// # Panics
/// With the file and the line, if the description has a mistake.
pub fn api() -> Api {
    read().unwrap_or_else(|error| panic!("{error}"))
}

/// Reads the description, or returns its first mistake.
pub(crate) fn read() -> Result<Api> {
    read_files(&FILES)
}

/// Parses and validates files, each given by its name and its text.
pub(crate) fn read_files(files: &[(&'static str, &str)]) -> Result<Api> {
    let mut api = Api::default();
    for (name, text) in files {
        parse_file(name, text, &mut api)?;
    }
    validate(&api)?;
    Ok(api)
}
