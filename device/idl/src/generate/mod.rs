//! Turns the model into Rust source, for the build scripts of three crates.
//!
//! Generated code names no `crate::` paths. It relies on what the module that includes it imports,
//! so those crates can move their own items freely.
//!
//! - `wire` writes the formats that both sides share.
//! - `host` writes the bindings to DXVK and the dispatch tables, and `forward` writes the checked
//!   path from a decoded call to its binding.
//! - `guest` writes the Wine libraries' COM methods, and `vtables` writes their tables. `slots`
//!   adds what keeps bound objects alive.
//! - `call`, `syntax` and `types` are what those have in common.

mod call;
mod forward;
mod guest;
mod host;
mod slots;
mod syntax;
mod types;
mod vtables;
mod wire;

use std::path::Path;
use std::{env, fs, io};

use proc_macro2::TokenStream;

use crate::description;
use crate::model::Api;

/// For `despina-wire`'s build script: types, and a struct with an encoder and a decoder for each
/// call.
pub fn wire() -> io::Result<()> {
    let api = read_description()?;
    write("types.rs", wire::types(&api))?;
    write("interfaces.rs", wire::interfaces(&api))?;
    write("calls.rs", wire::calls(&api))
}

/// For the renderer's build script: bindings to DXVK, and the checked path from a command to each
/// of them.
pub fn host() -> io::Result<()> {
    let api = read_description()?;
    write("methods.rs", host::methods(&api))?;

    let mut dispatch = host::dispatch(&api);
    dispatch.extend(host::dispatch_fast(&api));
    dispatch.extend(forward::implementations(&api));
    write("dispatch.rs", dispatch)
}

/// For the build script of the Wine libraries: a COM method that sends each call, and the tables of
/// those methods.
pub fn guest() -> io::Result<()> {
    let api = read_description()?;
    write("forward.rs", guest::methods(&api))?;
    write("vtables.rs", vtables::tables(&api))
}

/// Reads the description. Cargo shows a mistake in it as it would a compiler's error.
fn read_description() -> io::Result<Api> {
    description::read().map_err(|error| {
        for line in error.to_string().lines() {
            println!("cargo::error={line}");
        }
        io::Error::other("the description of the calls has a mistake")
    })
}

/// Writes a file into the build script's output folder, formatted for a person to read.
fn write(name: &str, items: TokenStream) -> io::Result<()> {
    let Some(folder) = env::var_os("OUT_DIR") else {
        return Err(io::Error::other("this must run in a build script"));
    };
    let file = syn::parse2(items).map_err(io::Error::other)?;

    // Tokens cannot hold a plain comment, so the templates write these as documentation.
    let source = prettyplease::unparse(&file).replace("/// SAFETY:", "// SAFETY:");
    fs::write(Path::new(&folder).join(name), source)
}
