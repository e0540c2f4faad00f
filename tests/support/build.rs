//! Compiles the libraries that `stand_ins` embeds.

use std::path::Path;
use std::process::Command;
use std::{env, io};

fn main() -> io::Result<()> {
    for name in ["no_op", "sandbox_probe", "faulty_gpu"] {
        compile(name)?;
    }
    Ok(())
}

fn compile(name: &str) -> io::Result<()> {
    let source = format!("stand-ins/{name}.rs");
    println!("cargo::rerun-if-changed={source}");
    let variable = |name| env::var(name).map_err(io::Error::other);
    let mut rustc = Command::new(variable("RUSTC")?);
    rustc.args([
        &source,
        "--crate-type=cdylib",
        "--edition=2024",
        "--target",
        &variable("TARGET")?,
    ]);
    rustc.args(["-O", "-Cpanic=abort", "-Cstrip=symbols", "-Dwarnings"]);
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
