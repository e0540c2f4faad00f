//! A guest's folder as an earlier release left it. `tests/stored/README.md` says what it holds.

use std::env::consts::ARCH;
use std::path::Path;
use std::process::Command;

use toml::Table;

use crate::idle_guest::Folder;
use crate::{despina, run};

fn stored_guest() -> Option<Folder> {
    let folder = Folder::new()?;
    let archive = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/7b2ded8.tar.xz");
    let mut tar = Command::new("tar");
    run(tar.arg("-xf").arg(archive).current_dir(folder.path(""))).assert_passed();

    folder.rename(&format!("{ARCH}.vars.fd"), "windows.qcow2.vars.fd");

    // That release printed absolute paths.
    let text = String::from_utf8(folder.read("windows.toml")).unwrap();
    folder.write(
        "windows.toml",
        text.replace("/vm/", folder.path("").to_str().unwrap()),
    );
    Some(folder)
}

#[test]
fn every_key_of_the_first_releases_configuration_keeps_its_value() {
    let Some(folder) = stored_guest() else { return };
    let stored: Table = toml::from_slice(&folder.read("windows.toml")).unwrap();
    assert!(stored.len() > 25, "{stored}");

    let outcome = run(despina(["run", "--dry-run"]).arg(folder.path("windows.toml")));
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    let printed: Table = outcome.stdout.parse().unwrap();
    for (key, value) in &stored {
        assert_eq!(printed.get(key), Some(value), "{key}");
    }
}

#[test]
fn a_guest_of_the_first_release_starts_with_its_own_variables_and_tpm() {
    let Some(folder) = stored_guest() else { return };
    let state = ["windows.qcow2.vars.fd", "windows.qcow2.tpm/tpm2-00.permall"];
    let before = state.map(|name| folder.read(name));

    let log = folder.boot("--disk=windows.qcow2");
    assert!(!log.contains("new TPM"), "{log}");
    assert!(state.map(|name| folder.read(name)) == before);
}
