//! Runs the built-in guest that does nothing, to see what `despina run` does around it.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use despina_test_support::{has_kvm, has_tool};
use tempfile::TempDir;

use crate::{Outcome, Server, despina, run};

const FLAGS: &str = "run --idle-guest --kernel=/dev/null --cpus=1 --display=none --network=off";
/// A test can replace these.
const USUAL_FLAGS: [&str; 4] = [
    "--firmware=code.fd",
    "--memory=256M",
    "--renderer=none",
    "--audio=none",
];

/// A folder to run guests in. It is their home too, and has a file that passes for firmware.
pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Option<Self> {
        if !has_kvm() || !has_tool("swtpm") {
            return None;
        }
        let folder = Self(TempDir::new().unwrap());
        folder.write("code.fd", vec![0; 0x37_c000]);
        Some(folder)
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn rename(&self, from: &str, to: &str) {
        fs::create_dir_all(self.path(to).parent().unwrap()).unwrap();
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    /// All below it, in order.
    pub(crate) fn files(&self) -> Vec<String> {
        let entries = walkdir::WalkDir::new(&self.0)
            .min_depth(1)
            .sort_by_file_name()
            .into_iter();
        entries
            .map(|entry| {
                entry
                    .unwrap()
                    .path()
                    .strip_prefix(&self.0)
                    .unwrap()
                    .display()
                    .to_string()
            })
            .collect()
    }

    pub(crate) fn command(&self, flags: &str) -> Command {
        let mut command = despina(FLAGS.split(' '));
        for usual in USUAL_FLAGS {
            if !flags.contains(usual.split('=').next().unwrap()) {
                command.arg(usual);
            }
        }
        command
            .args(flags.split_whitespace())
            .current_dir(&self.0)
            .env("XDG_CONFIG_HOME", self.0.path());
        command
    }

    /// Runs a guest that, if it starts, is stopped at once.
    pub(crate) fn attempt(&self, flags: &str) -> Outcome {
        run(self.command(flags).arg("--timeout=0"))
    }

    /// Returns the log.
    #[track_caller]
    pub(crate) fn boot(&self, flags: &str) -> String {
        let outcome = self.attempt(flags);
        assert!(
            outcome.stderr.contains("its time ran out"),
            "{flags}: {}",
            outcome.stderr
        );
        outcome.stderr
    }

    /// The run must also leave no file behind.
    #[track_caller]
    pub(crate) fn assert_refused(&self, flags: &str, parts: &[&str]) {
        let before = self.files();
        self.attempt(flags).assert_failed(parts);
        assert_eq!(self.files(), before, "{flags}");
    }

    /// Leaves a guest paused, with its control socket at this path.
    pub(crate) fn start(&self, flags: &str, socket: impl AsRef<OsStr>) -> Server {
        let mut command = self.command(flags);
        let guest = Server(
            command
                .arg("--control")
                .arg(&socket)
                .stdout(Stdio::null())
                .spawn()
                .unwrap(),
        );
        // The empty text waits only for the socket. On x86-64's machine with firmware, the guest
        // finds no serial port.
        self.ctl(&socket, "wait-serial ").assert_passed();
        self.ctl(&socket, "pause").assert_passed();
        guest
    }

    pub(crate) fn ctl(&self, socket: impl AsRef<OsStr>, request: &str) -> Outcome {
        run(despina(["ctl"])
            .arg(socket)
            .args(request.split(' '))
            .current_dir(&self.0))
    }
}

/// Four MiB with a GUID partition table, and one partition of this type whose first block starts
/// so.
pub(crate) fn partitioned_disk(kind: uuid::Uuid, boot_sector: &[u8]) -> Vec<u8> {
    const FIRST_BLOCK: u64 = 2048;
    let mut disk = vec![0; 4 << 20];
    let mut put =
        |offset: usize, bytes: &[u8]| disk[offset..][..bytes.len()].copy_from_slice(bytes);
    put(510, b"\x55\xaaEFI PART");
    // The table's block, and its entries' count and size.
    put(
        512 + 72,
        &[2, 0, 0, 0, 0, 0, 0, 0, 128, 0, 0, 0, 128, 0, 0, 0],
    );
    put(1024, &kind.to_bytes_le());
    put(1024 + 32, &FIRST_BLOCK.to_le_bytes());
    put(1 << 20, boot_sector);
    disk
}

pub(crate) fn bootable_disk() -> Vec<u8> {
    partitioned_disk(uuid::uuid!("c12a7328-f81f-11d2-ba4b-00a0c93ec93b"), b"")
}
