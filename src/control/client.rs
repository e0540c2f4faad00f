//! `despina ctl`: sends a command, and prints its result. It keeps time itself, as the machine may
//! be frozen.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::{self, Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use despina_vmm::usb::Locks;
use serde_json::{Map, Value};

use super::waits::{POLL, seconds};
use super::{Command, DEFAULT_TIMEOUT, input};
use crate::socket;

/// For a command that waits for nothing.
const TIME_TO_ANSWER: Duration = Duration::from_secs(15);
/// For a command that reads or writes a file.
const TIME_FOR_FILE: Duration = Duration::from_secs(60);
/// A script may have started the machine only just now.
const TIME_TO_START: Duration = Duration::from_secs(60);
/// For the process to end once its guest has, which can wait for slow readers of its output.
const TIME_TO_EXIT: Duration = Duration::from_secs(90);
/// Added to the machine's own limit, whose error says more than ours.
const GRACE: Duration = Duration::from_secs(2);

type Connection = BufReader<UnixStream>;
type Reply = Map<String, Value>;

#[derive(Args)]
pub(crate) struct Arguments {
    /// What was given to `despina run --control`
    socket: PathBuf,

    #[command(subcommand)]
    command: Command,
}

pub(crate) fn run(
    Arguments {
        socket,
        mut command,
    }: Arguments,
) -> Result<()> {
    if let Command::Screenshot { file }
    | Command::BlueScreen { file }
    | Command::Insert { file, .. } = &mut command
    {
        // The machine has a working folder of its own.
        *file = path::absolute(&*file)?;
    }
    let limit = time_limit(&command)?;
    let requests = split(&command)?;
    let is_wait = matches!(
        command,
        Command::WaitSerial { .. } | Command::WaitStill { .. }
    );
    let time_to_start = if is_wait {
        limit.min(TIME_TO_START)
    } else {
        Duration::ZERO
    };

    let mut connection = within(time_to_start.max(limit.min(TIME_TO_ANSWER)), move || {
        connect(&socket, time_to_start)
            .with_context(|| format!("no machine is listening on {}", socket.display()))
    })?;
    let mut reply = Reply::new();
    for request in requests {
        (connection, reply) = within(limit, move || {
            let reply = ask(&mut connection, &request)?;
            Ok((connection, reply))
        })?;
    }

    match command {
        Command::Status => writeln!(io::stdout(), "{:#}", Value::Object(reply))?,
        Command::WaitSerial { .. } => writeln!(io::stdout(), "{}", text(&reply, "text"))?,
        Command::Shutdown { .. } => within(TIME_TO_EXIT, move || {
            // The socket closes when the process ends, with its files written and unlocked.
            let _ = connection.read_line(&mut String::new());
            Ok(())
        })?,
        _ => {}
    }
    Ok(())
}

/// How long the machine may take over each request.
fn time_limit(command: &Command) -> Result<Duration> {
    Ok(match command {
        Command::WaitSerial { timeout, .. }
        | Command::WaitStill { timeout, .. }
        | Command::Shutdown { timeout, .. } => seconds(timeout.unwrap_or(DEFAULT_TIMEOUT))?,
        // It waits for the disks to be flushed.
        Command::Reset => seconds(DEFAULT_TIMEOUT)?,
        Command::Keys { .. } | Command::Type { .. } => input::PATIENCE,
        Command::Screenshot { .. } | Command::BlueScreen { .. } | Command::Insert { .. } => {
            TIME_FOR_FILE
        }
        Command::Status
        | Command::Pointer { .. }
        | Command::Resize { .. }
        | Command::Eject { .. }
        | Command::Pause
        | Command::Resume => TIME_TO_ANSWER,
    })
}

/// The time limit is for each key, so each gets a request. None is sent unless all are right.
fn split(command: &Command) -> Result<Vec<Command>> {
    Ok(match command {
        Command::Keys { keys } => {
            input::named(keys)?;
            keys.iter()
                .map(|combination| Command::Keys {
                    keys: vec![combination.clone()],
                })
                .collect()
        }
        Command::Type { text, enter } => {
            input::typing(text.chars(), Locks::empty())?;
            let characters = text.chars().chain(enter.then_some('\n'));
            characters
                .map(|character| Command::Type {
                    text: character.into(),
                    enter: false,
                })
                .collect()
        }
        _ => vec![command.clone()],
    })
}

/// Gives up on work that blocks, wherever it does so. Its thread then ends with the process.
fn within<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, outcome) = mpsc::channel();
    thread::Builder::new().spawn(move || drop(sender.send(work())))?;
    match outcome.recv_timeout(limit.saturating_add(GRACE)) {
        Ok(outcome) => outcome,
        Err(_) => bail!(
            "the machine has not answered in {} s. Its process may be stopped",
            limit.as_secs_f64()
        ),
    }
}

fn connect(path: &Path, patience: Duration) -> io::Result<Connection> {
    let start = Instant::now();
    let may_come = |error: &io::Error| {
        [ErrorKind::NotFound, ErrorKind::ConnectionRefused].contains(&error.kind())
    };
    loop {
        match socket::connect(path) {
            Err(error) if may_come(&error) && start.elapsed() < patience => thread::sleep(POLL),
            outcome => return outcome.map(BufReader::new),
        }
    }
}

fn ask(connection: &mut Connection, request: &Command) -> Result<Reply> {
    let request = serde_json::to_string(request)? + "\n";
    match connection.get_mut().write_all(request.as_bytes()) {
        // A machine that refuses does not wait for the request, and has said why.
        Err(error)
            if [ErrorKind::BrokenPipe, ErrorKind::ConnectionReset].contains(&error.kind()) => {}
        sent => sent?,
    }
    let mut line = String::new();
    ensure!(
        connection.read_line(&mut line)? != 0,
        "the machine has stopped"
    );
    let mut reply: Reply = serde_json::from_str(&line).context("that is not a control socket")?;
    if reply.shift_remove("ok") != Some(Value::Bool(true)) {
        bail!("{}", text(&reply, "error"));
    }
    Ok(reply)
}

fn text<'a>(reply: &'a Reply, key: &str) -> &'a str {
    reply.get(key).and_then(Value::as_str).unwrap_or_default()
}
