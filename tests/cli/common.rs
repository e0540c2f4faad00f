//! Runs the command, and checks how it ended.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use despina_test_image::{Pixels, cubes};
use despina_test_support::Png;

/// The exit status and the output of a command that has ended.
pub(crate) struct Outcome {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

/// The command that Cargo has built, with these arguments.
pub(crate) fn despina<S: AsRef<OsStr>>(arguments: impl IntoIterator<Item = S>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_despina"));
    command.args(arguments).env_remove("RUST_LOG");
    command
}

pub(crate) fn run(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    Outcome {
        status: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

impl Outcome {
    #[track_caller]
    pub(crate) fn assert_passed(&self) {
        assert_eq!((self.status, self.stderr.as_str()), (Some(0), ""));
    }

    /// Checks for exit status 1, and for one line of error that has all of these in it.
    #[track_caller]
    pub(crate) fn assert_failed(&self, parts: &[&str]) {
        let is_one_message = self.stderr.lines().count() == 1 && self.stderr.starts_with("error: ");
        assert!(
            self.status == Some(1) && is_one_message,
            "{:?}: {}",
            self.status,
            self.stderr
        );
        for part in parts {
            assert!(self.stderr.contains(part), "{}", self.stderr);
        }
    }
}

#[track_caller]
pub(crate) fn assert_shows_cubes(picture: Png) {
    let [width, height] = picture.size;
    let bytes: Vec<u8> = picture
        .pixels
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

/// A command that listens on a socket. Dropping it kills the process.
pub(crate) struct Server(pub(crate) Child);

impl Server {
    pub(crate) fn start(command: &mut Command) -> Self {
        Self::logging_to(command, Stdio::null())
    }

    pub(crate) fn logging_to(command: &mut Command, log: impl Into<Stdio>) -> Self {
        let mut server = Self(command.stdout(Stdio::piped()).stderr(log).spawn().unwrap());
        let output = BufReader::new(server.0.stdout.take().unwrap());
        let line = output.lines().next().unwrap().unwrap();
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
