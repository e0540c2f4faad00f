//! Generates the bindings to DXVK and the checked calls, and compiles the stand-in for SDL.

use std::env;
use std::io;
use std::path::Path;
use std::process::Command;

const SDL_STAND_IN_SOURCE: &str = "sdl-stand-in/lib.rs";

fn main() -> io::Result<()> {
    despina_idl::generate::host()?;
    build_sdl_stand_in()
}

/// Compiles the library that `dxvk::libraries` embeds. Cargo cannot yet give a crate another
/// crate's shared library, so this runs the compiler itself.
fn build_sdl_stand_in() -> io::Result<()> {
    println!("cargo::rerun-if-changed={SDL_STAND_IN_SOURCE}");
    let variable = |name| env::var(name).map_err(io::Error::other);
    let output = Path::new(&variable("OUT_DIR")?).join("sdl-stand-in.so");

    let mut rustc = Command::new(variable("RUSTC")?);
    rustc.arg(SDL_STAND_IN_SOURCE).arg("-o").arg(output);
    rustc.args(["--crate-type=cdylib", "--edition=2024", "-Dwarnings"]);
    rustc.arg("--target").arg(variable("TARGET")?);
    if let Ok(linker) = variable("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }

    // The library is embedded in the binary, so it is kept small.
    rustc.args(["-Copt-level=s", "-Cpanic=abort", "-Clto", "-Cstrip=symbols"]);
    rustc.arg("-Clink-arg=-nostartfiles");
    // DXVK asks for SDL by this name, and gets the loaded library that has it.
    rustc.arg("-Clink-arg=-Wl,-soname,libSDL2-2.0.so.0");

    if !rustc.status()?.success() {
        return Err(io::Error::other("the SDL stand-in did not compile"));
    }
    Ok(())
}
