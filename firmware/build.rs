//! Builds the test image, for the same CPU and with the same toolchain.

use std::path::Path;
use std::process::Command;
use std::{env, io};

/// What the image is built from, besides other people's crates.
const SOURCES: [&str; 5] = [
    "../guest/test-image",
    "../guest/driver",
    "../device/wire",
    "../device/idl",
    "../Cargo.lock",
];

/// The outer build's choices, such as clippy or instrumentation, do not suit a program with no
/// runtime.
const NOT_INHERITED: [&str; 4] = [
    "CARGO_ENCODED_RUSTFLAGS",
    "RUSTFLAGS",
    "RUSTC_WORKSPACE_WRAPPER",
    "CARGO_BUILD_BUILD_DIR",
];

fn main() -> io::Result<()> {
    SOURCES
        .iter()
        .for_each(|source| println!("cargo::rerun-if-changed={source}"));
    let variable = |name| env::var(name).map_err(io::Error::other);
    let (target, folder) = (
        variable("TARGET")?,
        Path::new(&variable("OUT_DIR")?).join("image"),
    );
    // Two megabytes into RAM.
    let address = if target.starts_with("aarch64") {
        "0x40200000"
    } else {
        "0x200000"
    };

    let mut cargo = Command::new(variable("CARGO")?);
    cargo.args([
        "rustc",
        "--locked",
        "--package=despina-test-image",
        "--example=test-image",
        "--features=image",
    ]);
    cargo
        .args(["--profile=image", "--target", &target, "--target-dir"])
        .arg(&folder);
    cargo.args([
        "--",
        "-Crelocation-model=static",
        "-Clink-arg=-Tguest/test-image/image.ld",
    ]);
    cargo.arg(format!("-Clink-arg=-Wl,--defsym=load_address={address}"));
    cargo.args([
        "-Clink-arg=-nostartfiles",
        "-Clink-arg=-nostdlib",
        "-Clink-arg=-static",
    ]);
    for name in NOT_INHERITED {
        cargo.env_remove(name);
    }
    if !cargo.status()?.success() {
        return Err(io::Error::other("the test image did not build"));
    }
    println!(
        "cargo::rustc-env=TEST_IMAGE={}",
        folder
            .join(target)
            .join("image/examples/test-image")
            .display()
    );
    Ok(())
}
