//! The files in `api/`, which are compiled into this crate so that build scripts need no paths.

use crate::error::Result;
use crate::model::Api;
use crate::parse::parse_file;
use crate::validate::validate;

/// Pairs each file's name with its text.
macro_rules! files {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("../api/", $name))),)*] };
}

/// A `refused.idl` comes after the files whose calls it names.
const FILES: &[(&str, &str)] = files![
    "enums.idl",
    "structs.idl",
    "dxgi.idl",
    "objects.idl",
    "device.idl",
    "context.idl",
    "refused.idl",
    "d3d12/enums.idl",
    "d3d12/resources.idl",
    "d3d12/pipelines.idl",
    "d3d12/objects.idl",
    "d3d12/lists.idl",
    "d3d12/device.idl",
    "d3d12/refused.idl",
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
    read_files(FILES)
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
