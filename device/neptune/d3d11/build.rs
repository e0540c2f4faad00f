//! Generates the checked calls, and compiles the stand-ins.

use std::env;
use std::io;
use std::path::Path;
use std::process::Command;

fn main() -> io::Result<()> {
    despina_idl::generate::d3d11()?;
    build_stand_in("sdl", "libSDL2-2.0.so.0")?;
    build_stand_in("vulkan", "libvulkan.so")
}

/// Compiles a library that `dxvk::libraries` embeds. Cargo cannot yet give a crate another crate's
/// shared library, so this runs the compiler itself.
fn build_stand_in(name: &str, soname: &str) -> io::Result<()> {
    let source = format!("stand-ins/{name}.rs");
    println!("cargo::rerun-if-changed={source}");
    let variable = |name| env::var(name).map_err(io::Error::other);
    let output = Path::new(&variable("OUT_DIR")?).join(format!("{name}.so"));

    let mut rustc = Command::new(variable("RUSTC")?);
    rustc.arg(&source).arg("-o").arg(output);
    rustc.args(["--crate-type=cdylib", "--edition=2024", "-Dwarnings"]);
    rustc.arg("--target").arg(variable("TARGET")?);
    if let Ok(linker) = variable("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }

    // The library is embedded in the binary, so it is kept small.
    rustc.args(["-Copt-level=s", "-Cpanic=abort", "-Clto", "-Cstrip=symbols"]);
    rustc.arg("-Clink-arg=-nostartfiles");
    // DXVK asks for a library by this name, and gets the loaded one that has it.
    rustc.arg(format!("-Clink-arg=-Wl,-soname,{soname}"));

    if !rustc.status()?.success() {
        return Err(io::Error::other(format!("{source} did not compile")));
    }
    Ok(())
}
