//! What the whole-product tests share.

mod canvas;
mod pictures;
pub mod processes;
mod rig;
pub mod shaders;
pub mod stand_ins;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

pub use canvas::{Canvas, bgra};
pub use pictures::{Png, read_png};
pub use rig::{Rig, machine};

/// Pixels that have blue first, as `0xRRGGBB`.
pub fn colours(bytes: &[u8]) -> Vec<u32> {
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|pixel| u32::from_le_bytes(*pixel) & 0xff_ffff)
        .collect()
}

/// Waits for something that another thread will do. The limit only keeps a failure from being a
/// hang.
#[track_caller]
pub fn eventually(what: &str, mut has_happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    let mut pause = Duration::from_micros(10);
    while !has_happened() {
        assert!(
            Instant::now() < deadline,
            "it never came to pass that {what}"
        );
        thread::sleep(pause);
        pause = Duration::from_millis(1).min(2 * pause);
    }
}

/// Starts the calling test again, alone in a process, where it runs `test`. Here, returns what that
/// process logged.
#[track_caller]
pub fn in_own_process<T>(
    prepare: impl FnOnce(&mut Command) -> T,
    test: impl FnOnce(),
) -> Option<String> {
    const IS_CHILD: &str = "DESPINA_TEST_IS_ALONE";
    if env::var_os(IS_CHILD).is_some() {
        test();
        return None;
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args(["--exact", "--nocapture", thread::current().name().unwrap()])
        .env(IS_CHILD, "1");
    let _prepared = prepare(&mut command);
    let output = command.output().unwrap();
    let [printed, logged] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(
        output.status.success() && printed.contains(" 1 passed"),
        "{}:\n{printed}{logged}",
        output.status
    );
    print!("{printed}");
    Some(logged)
}

/// Gives other threads the time to do something that they must not.
pub fn linger() {
    thread::sleep(Duration::from_millis(100));
}

/// The test harness would hide `eprintln!` for a test that passes.
fn say_skipped(reason: &str) {
    let _ = writeln!(
        std::io::stderr(),
        "SKIPPED {}: {reason}",
        thread::current().name().unwrap_or("a test")
    );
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

/// On a machine with none, `scripts/test` collects the tests that ask, and runs them on an emulated
/// host.
pub fn has_kvm() -> bool {
    if let Some(list) = env::var_os("DESPINA_KVM_TESTS") {
        let line = format!(
            "{} {}\n",
            thread::current().name().unwrap(),
            env::current_exe().unwrap().display()
        );
        fs::File::options()
            .append(true)
            .open(list)
            .unwrap()
            .write_all(line.as_bytes())
            .unwrap();
        say_skipped("it needs KVM, and will run on an emulated host");
        return false;
    }
    needs(
        "a usable /dev/kvm",
        fs::File::options()
            .read(true)
            .write(true)
            .open("/dev/kvm")
            .is_ok(),
    )
}

/// Conformance data from upstream's own encoder. It is not ours to distribute, so the tests that
/// use it are extras.
pub fn reference_data() -> Option<PathBuf> {
    let beside_checkout = || {
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .ancestors()
            .nth(3)
            .map(|up| up.join("shared/neptune"))
    };
    let folder = env::var_os("DESPINA_NEPTUNE_DATA")
        .map(PathBuf::from)
        .or_else(beside_checkout);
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
    let data = env::var_os("XDG_DATA_HOME")
        .map(PathBuf::from)
        .or(env::home_dir().map(|home| home.join(".local/share")));
    data.unwrap_or_default()
        .join("despina/dxvk")
        .join(env::consts::ARCH)
}

pub fn from_hex(text: &str) -> Vec<u8> {
    (0..text.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap())
        .collect()
}

/// Bytes as the words that decoders read.
pub fn to_words(bytes: &[u8]) -> Vec<u32> {
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|word| u32::from_le_bytes(*word))
        .collect()
}
