//! The description of Neptune's Direct3D calls, and the code generators that read it.
//!
//! Each call is described once, in `api/`; `api/README.md` explains the notation. Build scripts
//! turn the description into encoders and decoders ([`generate::wire`]), the host's dispatch
//! ([`generate::host`]) and the guest's COM methods ([`generate::guest`]).

pub mod generate;
pub mod model;
mod parse;
mod tokens;

const SOURCES: [(&str, &str); 7] = [
    ("enums.idl", include_str!("../api/enums.idl")),
    ("structs.idl", include_str!("../api/structs.idl")),
    ("dxgi.idl", include_str!("../api/dxgi.idl")),
    ("objects.idl", include_str!("../api/objects.idl")),
    ("device.idl", include_str!("../api/device.idl")),
    ("context.idl", include_str!("../api/context.idl")),
    ("refused.idl", include_str!("../api/refused.idl")),
];

/// Reads the description.
///
/// # Panics
/// With the file and line, if it has a mistake. Only build scripts and tests call this.
pub fn api() -> model::Api {
    parse::parse(&SOURCES)
}
