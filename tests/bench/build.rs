//! Compiles the library that `no_op` embeds.

use std::path::Path;
use std::process::Command;
use std::{env, io};

const SOURCE: &str = "src/no_op/library.rs";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let variable = |name| env::var(name).map_err(io::Error::other);
    let mut rustc = Command::new(variable("RUSTC")?);
    rustc.args([SOURCE, "--crate-type=cdylib", "--edition=2024", "--target", &variable("TARGET")?]);
    rustc.args(["-O", "-Cpanic=abort", "-Cstrip=symbols", "-Dwarnings"]);
    rustc.args(variable("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg("-o").arg(Path::new(&variable("OUT_DIR")?).join("no-op.so"));
    if rustc.status()?.success() { Ok(()) } else { Err(io::Error::other("the no-op library did not compile")) }
}
