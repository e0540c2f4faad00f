//! `save`, `resume`, `clones` and `resume-large`: a Linux guest that has filled a part of its
//! memory. QEMU migrates the same guest to a file and back.

use std::env::consts::ARCH;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::figure::{Figure, time};
use crate::launch::Running;
use crate::settings::{MissingPrerequisite, Settings, program, require_kvm};

/// The guest's memory, and how much of that it fills, in MiB.
#[derive(Clone, Copy)]
struct Size {
    ram: u32,
    data: u32,
}

/// A save and a resume of one guest.
struct Round {
    /// From the request until the process had ended.
    save: Duration,
    /// From the launch until the guest's first tick.
    resume: Duration,
}

/// One guest, and the folder for its saved machines.
struct Guest {
    despina: PathBuf,
    size: Size,
    folder: TempDir,
}

impl Guest {
    fn new(settings: &Settings, size: Size) -> Result<Self> {
        let parts = settings.guest.as_deref().filter(|_| ARCH == "aarch64");
        let parts = parts
            .ok_or_else(|| MissingPrerequisite("it needs an ARM64 host, and --guest".to_owned()))?;
        require_kvm()?;
        let folder = TempDir::new()?;
        std::fs::write(folder.path().join("vm.toml"), "cpus = 1")?;
        for name in ["kernel", "initrd"] {
            std::fs::copy(parts.join(name), folder.path().join(name))?;
        }
        Ok(Self {
            despina: settings.despina()?,
            size,
            folder,
        })
    }

    fn cmdline(&self) -> String {
        let data = self.size.data;
        format!("console=ttyAMA0 quiet job=fill mebibytes={data}")
    }

    fn command(&self, program: &Path, words: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.folder)
            .args(words.split_whitespace());
        command
    }

    /// Boots the guest, or resumes it if it is suspended.
    fn run_ours(&self, flags: &str) -> Result<Running> {
        let words = format!(
            "run vm.toml --firmware=none --memory={}M --renderer=none --display=none \
             --network=off --audio=none --guest-agent=off {flags}",
            self.size.ram
        );
        let mut command = self.command(&self.despina, &words);
        command.args(["--kernel", "kernel", "--initrd", "initrd"]);
        Running::launch(command.arg("--cmdline").arg(self.cmdline()))
    }

    fn run_qemu(&self, flags: &str) -> Result<Running> {
        let words = format!(
            "-accel kvm -machine virt,gic-version=3 -cpu host -m {} -nodefaults -display none \
             -serial stdio -monitor unix:monitor,server,nowait {flags}",
            self.size.ram
        );
        let mut command = self.command(&program("qemu-system-aarch64")?, &words);
        command.args(["-kernel", "kernel", "-initrd", "initrd"]);
        Running::launch(command.arg("-append").arg(self.cmdline()))
    }

    fn ctl(&self, words: &str) -> Result<()> {
        let output = self
            .command(&self.despina, &format!("ctl {words}"))
            .output()?;
        ensure!(output.status.success(), "{}", output.stderr.escape_ascii());
        Ok(())
    }

    fn suspend(&self, mut running: Running) -> Result<Duration> {
        time(|| {
            self.ctl("control suspend")?;
            running.await_success()
        })
    }

    /// Boots the guest, and suspends it once it has filled its memory.
    fn suspended(settings: &Settings, size: Size) -> Result<Self> {
        let guest = Self::new(settings, size)?;
        let mut running = guest.run_ours("--control=control")?;
        running.await_line("the memory is filled")?;
        guest.suspend(running)?;
        Ok(guest)
    }

    /// Resumes the guest, and suspends it again.
    fn round_of_ours(&self) -> Result<Round> {
        let mut running = self.run_ours("--control=control")?;
        let (resume, _) = running.await_line("tick")?;
        // A guest that has been running has all of its memory mapped.
        self.read_data(&mut running, "control")?;
        let save = self.suspend(running)?;
        Ok(Round { save, resume })
    }

    fn rounds_of_qemu(&self, count: u32) -> Result<Vec<Round>> {
        let mut running = self.run_qemu("")?;
        running.await_line("the memory is filled")?;

        let mut rounds = Vec::new();
        for _ in 0..count {
            let save = time(|| {
                let mut monitor = UnixStream::connect(self.folder.path().join("monitor"))?;
                monitor.write_all(
                    b"migrate_set_parameter max-bandwidth 100G\nmigrate file:state\nquit\n",
                )?;
                running.await_success()
            })?;
            running = self.run_qemu("-incoming file:state")?;
            let (resume, _) = running.await_line("tick")?;
            rounds.push(Round { save, resume });
        }
        Ok(rounds)
    }

    fn read_data(&self, running: &mut Running, socket: &str) -> Result<()> {
        self.ctl(&format!("{socket} send-serial read --enter"))?;
        running.await_line("ok: the data is right").map(drop)
    }

    /// The MiB that so many ephemeral guests take, and that the first takes alone. Each has read
    /// all of its data.
    fn memory_of_clones(&self, count: u32) -> Result<[f64; 2]> {
        let mut clones = Vec::new();
        let mut totals = Vec::new();
        for index in 0..count {
            let socket = format!("clone-{index}");
            let mut clone = self.run_ours(&format!("--ephemeral --control={socket}"))?;
            clone.await_line("tick")?;
            self.read_data(&mut clone, &socket)?;
            self.ctl(&format!("{socket} pause"))?;
            clones.push(clone);

            let shares: Result<u32> = clones.iter().map(Running::share_of_memory).sum();
            totals.push(f64::from(shares?) / 1024.0);
        }
        Ok([totals[totals.len() - 1], totals[0]])
    }
}

/// Compares the medians of one of the times in each pair of rounds.
fn compare(pairs: &[[Round; 2]], time: fn(&Round) -> Duration) -> Figure {
    let seconds = |pair: &[Round; 2]| pair.each_ref().map(|round| time(round).as_secs_f64());
    Figure::of_pairs(&Vec::from_iter(pairs.iter().map(seconds)), 0.5, "s")
}

pub(crate) fn against_qemu(settings: &Settings) -> Result<Vec<Figure>> {
    let size = Size {
        ram: 1024,
        data: settings.count(640, 8),
    };
    let rounds = settings.count(3, 1);
    let theirs = Guest::new(settings, size)?
        .rounds_of_qemu(rounds)
        .context("in QEMU")?;

    let guest = Guest::suspended(settings, size)?;
    let mut pairs = Vec::new();
    for round in theirs {
        pairs.push([guest.round_of_ours()?, round]);
    }
    let [many, one] = guest.memory_of_clones(settings.count(10, 2))?;
    Ok(vec![
        compare(&pairs, |round| round.save),
        compare(&pairs, |round| round.resume),
        Figure::new(many, one, "MiB"),
    ])
}

pub(crate) fn with_more_memory(settings: &Settings) -> Result<Vec<Figure>> {
    let size = |factor| Size {
        ram: 400 * factor,
        data: settings.count(100, 1) * factor,
    };
    let large = Guest::suspended(settings, size(10))?;
    let small = Guest::suspended(settings, size(1))?;

    // They take turns, so that a change in the host's speed meets both.
    let mut pairs = Vec::new();
    for _ in 0..settings.count(9, 1) {
        pairs.push([large.round_of_ours()?, small.round_of_ours()?]);
    }
    Ok(vec![compare(&pairs, |round| round.resume)])
}
