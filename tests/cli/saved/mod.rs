//! Suspending, resuming and snapshots, with the test image as the guest.

mod busy;
mod kills;
mod snapshots;
mod suspend;

use std::fs;
use std::process::{Command, Stdio};

use despina_test_support::eventually;

use crate::idle_guest::Folder;
use crate::{Outcome, Server, despina, run};

const CONFIGURATION: &str = "
kernel = '/dev/null'
cpus = 2
memory = '256M'
display = 'none'
network = 'off'
audio = 'none'
serial = 'none'
disk = 'disk.qcow2,size=1G'
";
/// A guest with UEFI variables and a TPM, which does nothing.
const IDLE: &str = "firmware = '../code.fd'\nrenderer = 'none'";
/// On x86-64, the test image only finds a serial port where there is no firmware.
const DRAWING: &str = "firmware = 'none'";

/// A folder that has the guest `vm` in it.
struct Guest {
    folder: Folder,
    flag: &'static str,
}

impl Guest {
    fn idle() -> Option<Self> {
        Self::new(IDLE, "--idle-guest")
    }

    fn drawing() -> Option<Self> {
        Self::new(DRAWING, "--drawing-guest")
    }

    fn new(keys: &str, flag: &'static str) -> Option<Self> {
        let folder = Folder::new()?;
        folder.write("vm/despina.toml", format!("{CONFIGURATION}{keys}"));
        Some(Self { folder, flag })
    }

    fn command(&self, words: &str) -> Command {
        let mut command = despina(words.split_whitespace());
        let folder = self.folder.path("");
        command.current_dir(&folder).env("XDG_CONFIG_HOME", &folder);
        command
    }

    fn run_command(&self, flags: &str) -> Command {
        self.command(&format!("run vm --kernel=/dev/null {} {flags}", self.flag))
    }

    fn attempt(&self, words: &str) -> Outcome {
        run(&mut self.command(words))
    }

    /// Returns the output of a command that must succeed.
    #[track_caller]
    fn must(&self, words: &str) -> String {
        let outcome = self.attempt(words);
        assert_eq!(outcome.status, Some(0), "{words}: {}", outcome.stderr);
        outcome.stdout
    }

    /// Opens the guest, and stops before it has run.
    fn open(&self, flags: &str) -> Outcome {
        run(self.run_command(flags).arg("--timeout=0"))
    }

    #[track_caller]
    fn assert_opens(&self, flags: &str) {
        let log = self.open(flags).stderr;
        assert!(log.contains("its time ran out"), "{log}");
    }

    /// Returns once the guest runs.
    #[track_caller]
    fn start(&self) -> Server {
        self.start_with(&mut self.run_command(""), "vm")
    }

    #[track_caller]
    fn start_with(&self, command: &mut Command, socket: &str) -> Server {
        let mut process = Server(command.stdin(Stdio::null()).spawn().unwrap());
        eventually("the guest runs", || {
            assert_eq!(process.0.try_wait().unwrap(), None);
            self.attempt(&format!("ctl {socket} resume")).status == Some(0)
        });
        process
    }

    #[track_caller]
    fn suspend(&self, mut process: Server, file: &str) {
        self.must(&format!("ctl vm suspend {file}"));
        assert_eq!(process.0.wait().unwrap().code(), Some(0));
    }

    fn is_suspended(&self) -> bool {
        self.folder.path("vm/disk.qcow2.saved/suspended").exists()
    }

    /// Changes the disk as a guest would.
    fn fill_disk(&self, byte: u8, size: &str) {
        let write = format!("write -P {byte} 0 {size}");
        assert!(self.qemu_io(&["-c", &write]));
    }

    /// This also works while the guest runs.
    fn disk_starts_with(&self, byte: u8) -> bool {
        fs::copy(self.folder.path("vm/disk.qcow2"), self.folder.path("copy")).unwrap();
        let mut read = Command::new("qemu-io");
        read.args(["-r", "-c", &format!("read -P {byte} 0 64k")]);
        run(read.arg(self.folder.path("copy"))).status == Some(0)
    }

    fn qemu_io(&self, flags: &[&str]) -> bool {
        let mut command = Command::new("qemu-io");
        command.args(flags).arg(self.folder.path("vm/disk.qcow2"));
        run(&mut command).status == Some(0)
    }

    /// Starts the drawing guest for the first time, and returns when it draws.
    fn start_drawing(&self, command: &mut Command) -> Server {
        let process = self.start_with(command, "vm");
        self.must("ctl vm wait-serial RESIZE --timeout=60");
        self.must("ctl vm resize 1024x768");
        self.must("ctl vm wait-serial FAULT --timeout=60");
        process
    }

    /// The guest has found its devices removed, and has checked a frame from new ones. It counts
    /// those times.
    #[track_caller]
    fn assert_draws_again(&self, socket: &str, count: u32) {
        let output = self.must(&format!("ctl {socket} wait-serial FAULT --timeout=60"));
        assert!(output.contains(&format!("DRAWN {count}\n")), "{output}");
    }
}
