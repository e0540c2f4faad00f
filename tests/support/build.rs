//! Compiles the libraries that `stand_ins` embeds.

use std::path::Path;
use std::process::Command;
use std::{env, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=stand-ins");
    for name in ["no_op", "sandbox_probe", "faulty_gpu"] {
        compile(name, &format!("stand-ins/{name}.rs"), None)?;
    }
    let sdl = "../../device/neptune/d3d11/stand-ins/sdl.rs";
    println!("cargo::rerun-if-changed={sdl}");
    compile("sdl", sdl, Some("libSDL2-2.0.so.0"))?;
    Ok(())
}

fn compile(name: &str, source: &str, soname: Option<&str>) -> io::Result<()> {
    let variable = |name| env::var(name).map_err(io::Error::other);
    let mut rustc = Command::new(variable("RUSTC")?);
    rustc.args([
        source,
        "--crate-type=cdylib",
        "--edition=2024",
        "--target",
        &variable("TARGET")?,
    ]);
    rustc.args(["-O", "-Cpanic=abort", "-Cstrip=symbols", "-Dwarnings"]);
    if let Some(soname) = soname {
        rustc.arg(format!("-Clink-arg=-Wl,-soname,{soname}"));
    }
    if let Ok(linker) = variable("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    let library = Path::new(&variable("OUT_DIR")?).join(format!("{name}.so"));
    rustc.arg("-o").arg(library);

    if rustc.status()?.success() {
        Ok(())
    } else {
        Err(io::Error::other(format!("{source} did not compile")))
    }
}
