//! Writes the log to standard error, one line for each message.
//!
//! At first, a message is written at once. When a guest is about to run, [`spool`] puts a thread in
//! between, and the lines of child processes then go the same way.

use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::ops::RangeInclusive;
use std::process::Stdio;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use despina_sandbox::Role;
use parking_lot::Mutex;

use super::spool::Spool;

/// A longer line of a child's is split.
const MAX_RELAYED_LINE: u64 = 64 << 10;
/// How long the last lines of a child that has ended are waited for.
const RELAY_TIMEOUT: Duration = Duration::from_secs(1);

/// The characters that change the direction of text, and so the order in which a line reads.
const DIRECTION_MARKS: [RangeInclusive<char>; 4] = [
    '\u{61c}'..='\u{61c}',
    '\u{200e}'..='\u{200f}',
    '\u{202a}'..='\u{202e}',
    '\u{2066}'..='\u{2069}',
];

/// Until this is set, a message is written at once, and waits for a slow reader.
static SPOOL: OnceLock<Spool> = OnceLock::new();
/// How many lines the spool has refused since it last took one.
static DROPPED_LINES: AtomicU64 = AtomicU64::new(0);
/// A channel that disconnects when all that the child wrote has been passed on.
static RELAY_ENDED: Mutex<Option<Receiver<()>>> = Mutex::new(None);

/// Installs the logger.
pub(crate) fn start() {
    env_logger::Builder::new()
        .filter_level(log::LevelFilter::Warn)
        // That crate logs every bad descriptor. The device reports the same, with a rate limit.
        .filter_module("virtio_queue", log::LevelFilter::Off)
        .parse_default_env()
        .format(|line, record| {
            let level = record.level().as_str().to_lowercase();
            writeln!(line, "{level}: {}", printable(&record.args().to_string()))
        })
        .target(env_logger::Target::Pipe(Box::new(LogTarget)))
        .init();
}

/// From now on, logging never waits for the reader, as a guest would then wait too. Call [`finish`]
/// before exiting.
pub(crate) fn spool() -> io::Result<()> {
    let spool = Spool::to_stream("log", io::stderr())?;
    SPOOL.get_or_init(|| spool);
    Ok(())
}

/// Returns a standard error for a child, which waits for the reader only if we do.
pub(crate) fn for_child() -> io::Result<Stdio> {
    if SPOOL.get().is_none() {
        return Ok(Stdio::inherit());
    }
    let (reader, writer) = io::pipe()?;
    let (relaying, relayed) = mpsc::channel();
    despina_sandbox::spawn(Role::Device, "log-relay", move || {
        relay(reader);
        drop(relaying);
    })?;
    *RELAY_ENDED.lock() = Some(relayed);
    Ok(writer.into())
}

fn relay(child: PipeReader) {
    let mut child = BufReader::new(child);
    let mut line = Vec::new();
    loop {
        let read = child
            .by_ref()
            .take(MAX_RELAYED_LINE)
            .read_until(b'\n', &mut line);
        if matches!(read, Ok(0) | Err(_)) {
            return;
        }
        let text = printable(&String::from_utf8_lossy(line.trim_ascii_end()));
        emit(format!("{text}\n").as_bytes());
        line.clear();
    }
}

/// Delivers the rest of the log, and last of all the error with which the command has failed.
pub(crate) fn finish(error: Option<&anyhow::Error>) {
    if let Some(relayed) = RELAY_ENDED.lock().take() {
        // The relay never sends, so either outcome is an error.
        let _ = relayed.recv_timeout(RELAY_TIMEOUT);
    }

    let last_line = match error {
        Some(error) => format!("error: {}\n", printable(&format!("{error:#}"))),
        None => String::new(),
    };
    match SPOOL.get() {
        Some(spool) => {
            report_dropped(spool);
            spool.push(last_line.as_bytes());
            spool.drain();
        }
        None => emit(last_line.as_bytes()),
    }
}

/// Escapes the characters with which a path or a guest's text could forge a line, or command a
/// terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        let breaks_line = matches!(character, '\u{2028}' | '\u{2029}');
        let sets_direction = DIRECTION_MARKS
            .iter()
            .any(|marks| marks.contains(&character));
        if character.is_control() || breaks_line || sets_direction {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Writes a whole line, whatever the log's filter says.
pub(crate) fn emit(line: &[u8]) {
    let Some(spool) = SPOOL.get() else {
        // If standard error is closed, there is nobody to tell.
        let _ = io::stderr().write_all(line);
        return;
    };
    if spool.offer(line) {
        report_dropped(spool);
    } else {
        DROPPED_LINES.fetch_add(1, Ordering::Relaxed);
    }
}

fn report_dropped(spool: &Spool) {
    let count = DROPPED_LINES.swap(0, Ordering::Relaxed);
    if count != 0 {
        let line =
            format!("warn: {count} lines of this log were dropped, as its reader fell behind\n");
        spool.push(line.as_bytes());
    }
}

/// Where the logger writes. It writes each message in one piece.
struct LogTarget;

impl Write for LogTarget {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        emit(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn control_characters_are_escaped_and_ordinary_text_is_not() {
        assert_eq!(
            printable("a\x1b[2J\r\nb\u{9b}\u{202e}\x7f\0"),
            r"a\u{1b}[2J\r\nb\u{9b}\u{202e}\u{7f}\u{0}"
        );
        let ordinary = r#"C:\Users\José's "磁盘" שלום.qcow2"#;
        assert_eq!(printable(ordinary), ordinary);
    }

    #[test]
    fn each_line_is_either_delivered_or_counted() {
        const LINES: usize = 20_000;
        let (reader, writer) = io::pipe().unwrap();
        assert!(SPOOL.set(Spool::new("log", writer).unwrap()).is_ok());
        for _ in 0..LINES {
            emit(format!("{:1000}\n", "info:").as_bytes());
        }
        let finishing = thread::spawn(|| finish(Some(&anyhow::anyhow!("the\nend"))));
        let lines = BufReader::new(reader).lines().map(Result::unwrap);
        let mut delivered = 0;
        let mut dropped = 0;
        for line in lines.take_while(|line| line != r"error: the\nend") {
            match line.strip_prefix("warn: ") {
                Some(report) => {
                    dropped += report.split(' ').next().unwrap().parse::<usize>().unwrap()
                }
                None => delivered += 1,
            }
        }
        finishing.join().unwrap();
        assert!(dropped > 0);
        assert_eq!(delivered + dropped, LINES);
    }
}
