//! `despina ctl`: sends one request, and prints its result.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::{self, Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::{Map, Value};

use super::waits::{POLL, seconds};
use super::{Command, DEFAULT_TIMEOUT};

#[derive(Args)]
pub(crate) struct Arguments {
    /// What was given to `despina run --control`
    socket: PathBuf,

    #[command(subcommand)]
    command: Command,
}

pub(crate) fn run(Arguments { socket, mut command }: Arguments) -> Result<()> {
    let mut patience = Duration::ZERO;
    match &mut command {
        // The machine has a working folder of its own.
        Command::Screenshot { file } | Command::BlueScreen { file } | Command::Insert { file, .. } => {
            *file = path::absolute(&*file)?
        }
        // A script may have started the machine only just now.
        Command::WaitSerial { timeout, .. } | Command::WaitStill { timeout, .. } => {
            patience = seconds(timeout.unwrap_or(DEFAULT_TIMEOUT))?.min(Duration::from_secs(60));
        }
        _ => {}
    }
    let mut stream =
        connect(&socket, patience).with_context(|| format!("no machine is listening on {}", socket.display()))?;
    match stream.write_all((serde_json::to_string(&command)? + "\n").as_bytes()) {
        // A machine that refuses does not wait for the request, and has said why.
        Err(error) if [ErrorKind::BrokenPipe, ErrorKind::ConnectionReset].contains(&error.kind()) => {}
        sent => sent?,
    }
    let (mut replies, mut line) = (BufReader::new(stream), String::new());
    ensure!(replies.read_line(&mut line)? != 0, "the machine has stopped");
    let mut reply: Map<String, Value> = serde_json::from_str(&line).context("that is not a control socket")?;
    let text = |reply: &Map<_, Value>, key| reply.get(key).and_then(Value::as_str).unwrap_or_default().to_owned();
    if reply.shift_remove("ok") != Some(Value::Bool(true)) {
        bail!(text(&reply, "error"));
    }
    match command {
        Command::Status => writeln!(io::stdout(), "{:#}", Value::Object(reply))?,
        Command::WaitSerial { .. } => writeln!(io::stdout(), "{}", text(&reply, "text"))?,
        // The socket closes when the process ends, with its files written and unlocked.
        Command::Shutdown { .. } => drop(replies.read_line(&mut line)),
        _ => {}
    }
    Ok(())
}

fn connect(socket: &Path, patience: Duration) -> io::Result<UnixStream> {
    let start = Instant::now();
    let may_come = |error: &io::Error| [ErrorKind::NotFound, ErrorKind::ConnectionRefused].contains(&error.kind());
    loop {
        match UnixStream::connect(socket) {
            Err(error) if may_come(&error) && start.elapsed() < patience => thread::sleep(POLL),
            outcome => return outcome,
        }
    }
}
