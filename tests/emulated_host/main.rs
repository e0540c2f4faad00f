//! ARM64 KVM, on the emulated host. These take minutes, so only `scripts/test` runs them.

mod firmware;
mod linux;
mod renderers;

use std::path::{Path, PathBuf};
use std::process::Command;

use despina_test_support::read_png;
use tempfile::TempDir;

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Returns the exit status and the output.
fn capture(command: &mut Command) -> (Option<i32>, String) {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).replace('\r', "");
    println!("{}", text.replace('\x1b', "^["));
    (output.status.code(), text)
}

/// The folder that the emulated host shares.
struct Share(TempDir);

impl Share {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn with_linux(job: &str) -> Self {
        let share = Self::new();
        assert_eq!(capture(Command::new(source("tests/linux-guest/prepare")).arg(share.0.path()).arg(job)).0, Some(0));
        share
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs a shell command on this machine, which must succeed.
    fn here(&self, command: &str) -> String {
        let (status, text) = capture(Command::new("sh").args(["-ec", command]).current_dir(self.0.path()));
        assert_eq!(status, Some(0));
        text
    }

    fn try_there(&self, command: &[&str]) -> (Option<i32>, String) {
        capture(
            Command::new(source("scripts/bed")).args(["arm64", "--share"]).arg(self.0.path()).arg("--").args(command),
        )
    }

    /// Runs a shell command on the emulated host. It must succeed, and so must the checks that it prints.
    fn there(&self, command: &str) -> String {
        let (status, text) = self.try_there(&["sh", "-ec", command]);
        assert!(status == Some(0) && !text.contains("FAILED"));
        text
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "the output lacks {part:?}"));
}

#[test]
#[ignore = "needs the emulated ARM64 host"]
fn arguments_output_and_exit_status_cross_unchanged() {
    let (status, text) =
        Share::new().try_there(&["sh", "-c", "uname -m; ls /usr/share/AAVMF; echo \"$0\" >&2; exit 7", "it's a $word"]);
    assert_eq!(status, Some(7));
    assert_has(&text, &["aarch64\n", "AAVMF_CODE.fd\n", "it's a $word\n"]);
}

#[test]
#[ignore = "needs the emulated ARM64 host"]
fn both_scenes_pass() {
    let share = Share::new();
    share.there("despina smoke; despina smoke --scene desktop --png desktop.png");
    assert_eq!(read_png(&share.path("desktop.png")).size, [1440, 810]);
}
