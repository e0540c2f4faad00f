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
    for source in SOURCES {
        println!("cargo::rerun-if-changed={source}");
    }

    let target = variable("TARGET")?;
    let target_dir = Path::new(&variable("OUT_DIR")?).join("image");
    if !build_command(&target, &target_dir)?.status()?.success() {
        return Err(io::Error::other("the test image did not build"));
    }

    let image = target_dir.join(target).join("image/examples/test-image");
    println!("cargo::rustc-env=TEST_IMAGE={}", image.display());
    Ok(())
}

fn variable(name: &str) -> io::Result<String> {
    env::var(name).map_err(io::Error::other)
}

fn build_command(target: &str, target_dir: &Path) -> io::Result<Command> {
    // On either architecture, the image is linked two megabytes into RAM.
    let load_address = if target.starts_with("aarch64") {
        "0x40200000"
    } else {
        "0x200000"
    };

    let mut cargo = Command::new(variable("CARGO")?);
    cargo
        .args(["rustc", "--locked", "--package=despina-test-image"])
        .args(["--example=test-image", "--features=image"])
        .args(["--profile=image", "--target", target, "--target-dir"])
        .arg(target_dir)
        .arg("--")
        .arg("-Crelocation-model=static")
        .arg("-Clink-arg=-Tguest/test-image/image.ld")
        .arg(format!(
            "-Clink-arg=-Wl,--defsym=load_address={load_address}"
        ))
        .arg("-Clink-arg=-nostartfiles")
        .arg("-Clink-arg=-nostdlib")
        .arg("-Clink-arg=-static");
    for name in NOT_INHERITED {
        cargo.env_remove(name);
    }
    Ok(cargo)
}
