//! Keeps the serial port's recent text, without terminal codes, for those who wait for it.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;

use anstream::adapter::StripBytes;
use parking_lot::Mutex;

const MAX_KEPT_BYTES: usize = 1 << 20;

/// The text that no wait has taken yet.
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
        let end = if text.is_empty() {
            log.len()
        } else {
            let mut candidates = log.make_contiguous().windows(text.len());
            let start = candidates.position(|candidate| candidate == text.as_bytes())?;
            start + text.len()
        };
        let taken: Vec<u8> = log.drain(..end).collect();
        Some(String::from_utf8_lossy(&taken).into_owned())
    }

    fn append<'a>(&self, bytes: impl Iterator<Item = &'a u8>) {
        let mut log = self.0.lock();
        log.extend(bytes);
        let excess = log.len().saturating_sub(MAX_KEPT_BYTES);
        log.drain(..excess);
    }
}

struct Tee<W> {
    log: SerialLog,
    stripper: StripBytes,
    output: W,
}

impl<W: Write> Write for Tee<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = self.stripper.strip_next(bytes).flatten();
        self.log.append(text.filter(|&&byte| byte != b'\r'));
        self.output.write_all(bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
