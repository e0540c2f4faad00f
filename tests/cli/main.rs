//! The `despina` command, as its users run it.

mod disks;
mod doctor;
mod dry_run;
mod example;
mod idle_guest;
mod import;
mod outputs;
mod replay;
mod replay_versions;
mod running;
mod sandbox;
mod scenes;
mod settings;
mod smoke;
mod state;
mod stopping;
mod stored;
mod vhost_user;
mod viewers;
mod vtest;
mod wrong_files;

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use despina_test_image::{Pixels, cubes};
use despina_test_support::Png;

struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

fn despina<S: AsRef<OsStr>>(arguments: impl IntoIterator<Item = S>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_despina"));
    command.args(arguments).env_remove("RUST_LOG");
    command
}

fn run(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Outcome {
        status: output.status.code(),
        stdout,
        stderr,
    }
}

impl Outcome {
    #[track_caller]
    fn assert_passed(&self) {
        assert_eq!((self.status, self.stderr.as_str()), (Some(0), ""));
    }

    /// Exit status 1, with one line that has all of these in it.
    #[track_caller]
    fn assert_failed(&self, parts: &[&str]) {
        let is_one_message = self.stderr.lines().count() == 1 && self.stderr.starts_with("error: ");
        assert!(
            self.status == Some(1) && is_one_message,
            "{:?}: {}",
            self.status,
            self.stderr
        );
        assert!(
            parts.iter().all(|part| self.stderr.contains(part)),
            "{}",
            self.stderr
        );
    }
}

#[track_caller]
fn assert_shows_cubes(
    Png {
        size: [width, height],
        pixels,
    }: Png,
) {
    let bytes: Vec<u8> = pixels
        .into_iter()
        .flat_map(|[red, green, blue, alpha]| [blue, green, red, alpha])
        .collect();
    cubes::check(Pixels {
        width,
        height,
        bytes: &bytes,
    })
    .unwrap();
}

/// A command that listens on a socket.
struct Server(Child);

impl Server {
    fn start(command: &mut Command) -> Self {
        Self::logging_to(command, Stdio::null())
    }

    fn logging_to(command: &mut Command, log: impl Into<Stdio>) -> Self {
        let mut server = Self(command.stdout(Stdio::piped()).stderr(log).spawn().unwrap());
        let line = BufReader::new(server.0.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        assert!(line.starts_with("listening on"));
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn wrong_usage_exits_with_two() {
    for arguments in [
        &[][..],
        &["smoke", "--scene", "teapot"],
        &["smoke", "--hostmem", "3G"],
        &["replay", "file"],
    ] {
        assert_eq!(
            run(&mut despina(arguments)).status,
            Some(2),
            "{arguments:?}"
        );
    }
}
