//! Fuzz targets for the configuration file and the flags.

use std::fs;
use std::path::Path;

use anyhow::Result;
use clap::CommandFactory;
use despina_fuzz::{Rng, fuzz, mutate_bytes, mutate_text};

use super::{Destination, Settings};

/// Each is a line of a file.
const KEYS: [&str; 26] = [
    "cpus = 0x3",
    "memory = '1.5 GiB'",
    "RTC = \"localtime\" # As Windows has it",
    "uuid = '6ba7b810-9dad-11d1-80b4-00c04fd430c8'",
    "its = false",
    "disk = ['a,b.qcow2,size=64G,serial=ONE', '/dev/b,format=raw,read-only']",
    "disk = [{ Path = 'c.img,read-only', size = '8G', trust_backing = true }]",
    "cdrom = [\"~/setup.iso\"]",
    "firmware = 'none'",
    "secure_boot = 'on'",
    "tpm-state = '../tpm'",
    "kernel = 'Image'",
    "cmdline = \"\"\"console=ttyAMA0 \\u00e9\"\"\"",
    "mac = '02:00:00:ab:cd:ef'",
    "forward = ['3390:3389', 'udp:[::1]:5353:53']",
    "resolution = '1280x720'",
    "full-screen = 'yes'",
    "vnc = ':1'",
    "vnc = 'unix:vnc.socket'",
    "audio = 'out.wav'",
    "serial = 'stdio'",
    "timeout = 60.0",
    "renderer = 'process'",
    "hostmem = '256M'",
    "gpu = 'llvmpipe'",
    "neptune-wire-version = 2",
];

const FLAGS: [&str; 12] = [
    "--cpus 4",
    "--memory=4096",
    "--disk a.qcow2,size=1.25T,serial=A,read-only=off",
    "--cdrom ~/a.iso",
    "--firmware auto --tpm on",
    "--forward tcp:localhost:2222:22",
    "--mac 52-54-00-12-34-56",
    "--vnc 127.0.0.1:5901",
    "--vnc --full-screen",
    "--resolution 2560×1440",
    "--hostmem 16G",
    "--capture folder --venus",
];

const VOCABULARY: &[&str] = &[
    "on", "off", "true", "none", "auto", "disk", "size", "serial", "path", "unix", "~", "/", ".",
    " ", "'", "K", "T",
];

/// What `despina run --dry-run` prints for this text in the file, and these flags.
pub(crate) fn resolve(file: &Path, text: &[u8], flags: &[&str]) -> Result<String> {
    fs::write(file, text).unwrap();
    let settings = Settings::resolve(
        Some(file),
        &Settings::command().try_get_matches_from(flags)?,
    )?;
    settings.to_toml(&Destination::FileIn(file.parent().unwrap().to_owned()), &[])
}

/// What is printed must be a file for the same machine.
fn check(file: &Path, text: &[u8], flags: &[&str]) {
    let Ok(printed) = resolve(file, text, flags) else {
        return;
    };
    let again = resolve(file, printed.as_bytes(), &[]).map_err(|error| error.to_string());
    assert_eq!(
        again,
        Ok(printed),
        "from {:?} and {flags:?}",
        String::from_utf8_lossy(text)
    );
}

fn some_of(rng: &mut Rng, parts: &[&str], separator: &str) -> String {
    let text = rng
        .choose_multiple(parts.iter().copied(), 2)
        .join(separator);
    mutate_text(rng, &text, VOCABULARY)
}

#[test]
fn the_seeds_are_valid() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (text, flags) in KEYS.into_iter().zip(FLAGS.into_iter().cycle()) {
        resolve(
            file.path(),
            text.as_bytes(),
            &Vec::from_iter(flags.split(' ')),
        )
        .unwrap();
    }
}

#[test]
fn fuzz_configuration_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fuzz(300, |rng| {
        let mut text = some_of(rng, &KEYS, "\n").into_bytes();
        if rng.u8(..8) == 0 {
            mutate_bytes(rng, &mut text);
        }
        check(file.path(), &text, &[]);
    });
}

#[test]
fn fuzz_flags() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fuzz(200, |rng| {
        let text = rng.choice(KEYS).unwrap();
        let flags = some_of(rng, &FLAGS, " ");
        // No argument can hold a zero byte.
        check(
            file.path(),
            text.as_bytes(),
            &Vec::from_iter(flags.split([' ', '\0'])),
        );
    });
}
