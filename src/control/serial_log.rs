//! Keeps the serial port's recent text, without terminal codes, for those who wait for it.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;

use anstream::adapter::StripBytes;
use parking_lot::Mutex;

const LIMIT: usize = 1 << 20;

#[derive(Clone, Default)]
pub(crate) struct SerialLog(Arc<Mutex<VecDeque<u8>>>);

impl SerialLog {
    /// What is written to the result is kept, and goes on to the output unchanged.
    pub(crate) fn tee<W: Write>(&self, output: W) -> impl Write + use<W> {
        Tee {
            log: self.clone(),
            stripper: StripBytes::new(),
            output,
        }
    }

    /// Takes everything up to the end of the text, if that has come.
    pub(super) fn take_through(&self, text: &str) -> Option<String> {
        let mut log = self.0.lock();
        let end = match text.len() {
            0 => log.len(),
            length => {
                log.make_contiguous()
                    .windows(length)
                    .position(|window| window == text.as_bytes())?
                    + length
            }
        };
        Some(String::from_utf8_lossy(&log.drain(..end).collect::<Vec<_>>()).into_owned())
    }
}

struct Tee<W> {
    log: SerialLog,
    stripper: StripBytes,
    output: W,
}

impl<W: Write> Write for Tee<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut log = self.log.0.lock();
        log.extend(
            self.stripper
                .strip_next(bytes)
                .flatten()
                .filter(|&&byte| byte != b'\r'),
        );
        let excess = log.len().saturating_sub(LIMIT);
        log.drain(..excess);
        drop(log);
        self.output.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
