use std::env;
use std::io;
use std::path::Path;
use std::process::Command;

fn main() -> io::Result<()> {
    despina_idl::generate::host()?;
    build_sdl_stand_in()
}

/// Compiles the library that `dxvk::libraries` embeds.
fn build_sdl_stand_in() -> io::Result<()> {
    const SOURCE: &str = "sdl-stand-in/lib.rs";
    println!("cargo::rerun-if-changed={SOURCE}");
    let variable = |name| env::var(name).map_err(io::Error::other);
    let mut rustc = Command::new(variable("RUSTC")?);
    rustc.args([
        SOURCE,
        "--crate-type=cdylib",
        "--edition=2024",
        "--target",
        &variable("TARGET")?,
    ]);
    rustc.args([
        "-Copt-level=s",
        "-Cpanic=abort",
        "-Clto",
        "-Cstrip=symbols",
        "-Dwarnings",
    ]);
    rustc.args([
        "-Clink-arg=-Wl,-soname,libSDL2-2.0.so.0",
        "-Clink-arg=-nostartfiles",
    ]);
    rustc.args(variable("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc
        .arg("-o")
        .arg(Path::new(&variable("OUT_DIR")?).join("sdl-stand-in.so"));
    if rustc.status()?.success() {
        Ok(())
    } else {
        Err(io::Error::other("the SDL stand-in did not compile"))
    }
}
