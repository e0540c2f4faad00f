//! Compiles the libraries that `stand_ins` embeds.

use std::path::Path;
use std::process::Command;
use std::{env, io};

fn main() -> io::Result<()> {
    ["no_op", "nosy", "faulty_gpu"]
        .into_iter()
        .try_for_each(compile)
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
    rustc.args(variable("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc
        .arg("-o")
        .arg(Path::new(&variable("OUT_DIR")?).join(format!("{name}.so")));
    if rustc.status()?.success() {
        Ok(())
    } else {
        Err(io::Error::other(format!("{source} did not compile")))
    }
}
