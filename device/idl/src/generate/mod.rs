//! Turns the model into Rust source.

mod forward;
mod guest;
mod host;
mod types;
mod vtables;
mod wire;

use std::path::PathBuf;
use std::{env, fs, io};

use crate::model::{Api, Interface, Method};

/// For `despina-wire`'s build script: types, and a struct with an encoder and a decoder for each
/// call.
pub fn wire() -> io::Result<()> {
    let api = crate::api();
    write("types.rs", &wire::types(&api))?;
    write("interfaces.rs", &wire::interfaces(&api))?;
    write("calls.rs", &wire::calls(&api))
}

/// For `despina-neptune`'s build script: bindings to DXVK, and the checked way from a command to
/// each of them.
pub fn host() -> io::Result<()> {
    let api = crate::api();
    write("methods.rs", &host::methods(&api))?;
    write(
        "dispatch.rs",
        &(host::dispatch(&api) + &host::dispatch_plain(&api) + &forward::all(&api)),
    )
}

/// For the build script of the Wine libraries: a COM method that sends each call, and the tables of
/// those methods.
pub fn guest() -> io::Result<()> {
    let api = crate::api();
    write("forward.rs", &guest::all(&api))?;
    write("vtables.rs", &vtables::all(&api))
}

fn write(name: &str, source: &str) -> io::Result<()> {
    let folder = env::var_os("OUT_DIR")
        .ok_or_else(|| io::Error::other("this must run in a build script"))?;
    fs::write(PathBuf::from(folder).join(name), source)
}

/// `VSSetShader` becomes `vs_set_shader`, and `CreateTexture2D` becomes `create_texture2d`.
fn snake_case(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let mut snake = String::new();
    for (index, letter) in letters.iter().enumerate() {
        let follows_lower = index > 0 && letters[index - 1].is_ascii_lowercase();
        let precedes_lower =
            index > 0 && letters.get(index + 1).is_some_and(char::is_ascii_lowercase);
        if letter.is_ascii_uppercase() && (follows_lower || precedes_lower) {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

/// The path of a call's struct, below `calls`.
fn call_path(interface: &Interface, method: &Method) -> String {
    format!("{}::{}", snake_case(&interface.name), method.name)
}

/// The calls that have a signature.
fn described(api: &Api) -> impl Iterator<Item = (&Interface, &Method, &crate::model::Signature)> {
    api.calls()
        .filter_map(|(interface, method)| Some((interface, method, method.signature.as_ref()?)))
}

fn each<T>(items: impl IntoIterator<Item = T>, text: impl FnMut(T) -> String) -> String {
    items.into_iter().map(text).collect()
}
