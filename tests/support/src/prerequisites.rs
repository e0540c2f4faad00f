//! Finds what a test needs from its machine, and says so when the test must be skipped.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, thread};

fn say_skipped(reason: &str) {
    let thread = thread::current();
    let test = thread.name().unwrap_or("a test");
    // The test harness would hide `eprintln!` for a test that passes.
    let _ = writeln!(io::stderr(), "SKIPPED {test}: {reason}");
}

/// Whether a test can run. In CI, it must.
#[track_caller]
pub fn needs(prerequisite: &str, is_there: bool) -> bool {
    if !is_there {
        assert!(env::var_os("CI").is_none(), "CI lacks {prerequisite}");
        say_skipped(&format!("it needs {prerequisite}"));
    }
    is_there
}

/// Whether a tool is on the `PATH`. If it is not, the test is reported as skipped.
#[track_caller]
pub fn has_tool(name: &str) -> bool {
    let path = env::var_os("PATH").unwrap();
    let is_installed = env::split_paths(&path).any(|folder| folder.join(name).exists());
    needs(name, is_installed)
}

/// Whether a test can use KVM. On a machine that has none, `scripts/test` collects the tests that
/// ask, and runs them on an emulated host.
pub fn has_kvm() -> bool {
    if let Some(list) = env::var_os("DESPINA_KVM_TESTS") {
        let thread = thread::current();
        let program = env::current_exe().unwrap();
        let line = format!("{} {}\n", thread.name().unwrap(), program.display());
        // One write keeps the lines of several tests apart.
        let mut list = File::options().append(true).open(list).unwrap();
        list.write_all(line.as_bytes()).unwrap();
        say_skipped("it needs KVM, and will run on an emulated host");
        return false;
    }
    let is_usable = File::options()
        .read(true)
        .write(true)
        .open("/dev/kvm")
        .is_ok();
    needs("a usable /dev/kvm", is_usable)
}

/// The folder of conformance data from upstream's own encoder. That data is not ours to
/// distribute, so the tests that use it are extras.
pub fn reference_data() -> Option<PathBuf> {
    let folder = match env::var_os("DESPINA_NEPTUNE_DATA") {
        Some(folder) => Some(PathBuf::from(folder)),
        None => {
            let above_checkout = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(3);
            above_checkout.map(|folder| folder.join("shared/neptune"))
        }
    };
    let folder = folder.filter(|folder| folder.join("vectors.jsonl").exists());
    if folder.is_none() {
        say_skipped(
            "set DESPINA_NEPTUNE_DATA to a folder of upstream's conformance data to run it",
        );
    }
    folder
}

/// Where set-up installs DXVK and its headers.
pub fn installed_dxvk() -> PathBuf {
    let data = match (env::var_os("XDG_DATA_HOME"), env::home_dir()) {
        (Some(data), _) => PathBuf::from(data),
        (None, Some(home)) => home.join(".local/share"),
        (None, None) => PathBuf::new(),
    };
    data.join("despina/dxvk").join(env::consts::ARCH)
}
