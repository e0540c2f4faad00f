//! Turns the model into Rust source, for the build scripts of other crates.
//!
//! Generated code names no `crate::` paths. It relies on what the module that includes it imports,
//! so those crates can move their own items freely.
//!
//! - `wire` writes the formats that both sides share, and `c_forms` their forms in C.
//! - `host` writes the bindings to DXVK and the dispatch tables, and `forward` writes the checked
//!   path from a decoded call to its binding.
//! - `guest` writes the Wine libraries' COM methods, and `vtables` writes their tables. `slots`
//!   adds what keeps bound objects alive.
//! - `call`, `syntax` and `types` are what those have in common.

mod c_forms;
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
use crate::model::{Api, Family};

/// For `despina-wire`'s build script: types, and a struct with an encoder and a decoder for each
/// call.
pub fn wire() -> io::Result<()> {
    let api = read_description()?;
    write("types.rs", wire::types(&api, Family::D3d11))?;
    write("d3d12.rs", wire::types(&api, Family::D3d12))?;
    write("c.rs", c_forms::definitions(&api))?;
    write("interfaces.rs", wire::interfaces(&api))?;
    write("calls.rs", wire::calls(&api))
}

/// For `despina-com`'s build script: a binding for each method.
pub fn bindings() -> io::Result<()> {
    write("methods.rs", host::methods(&read_description()?))
}

/// For `despina-d3d12`'s build script: the tables from a command to its handler.
pub fn d3d12() -> io::Result<()> {
    let api = read_description()?;
    write("dispatch.rs", host::dispatch(&api, Family::D3d12))?;
    write("recorded.rs", host::dispatch_recorded(&api))
}

/// For `despina-d3d11`'s build script: the checked path from a command to each of DXVK's methods.
pub fn d3d11() -> io::Result<()> {
    let api = read_description()?;
    let mut dispatch = host::dispatch(&api, Family::D3d11);
    dispatch.extend(host::dispatch_fast(&api));
    dispatch.extend(forward::implementations(&api));
    write("dispatch.rs", dispatch)
}

/// For the build script of the Wine libraries: a COM method that sends each call, and the tables of
/// those methods.
pub fn guest() -> io::Result<()> {
    let api = read_description()?;
    write("from_c.rs", c_forms::readers(&api))?;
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
