//! Acts on the messages that the test image sends on its serial port.

use std::io::{self, Write};
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};

use despina_gpu::{DisplaySize, Gpu};
use despina_test_image::Message;

use super::recovery::Step;

const MAX_LINE_LENGTH: usize = 1024;

/// The checksum of the picture that passed, or why none did.
pub(super) type Verdict = OnceLock<Result<u64, String>>;

/// The other end of the guest's serial port, on which the test image sends a message a line.
pub(super) struct MessageReader {
    pub(super) line: Vec<u8>,
    pub(super) verdict: Arc<Verdict>,
    pub(super) gpu: Arc<Gpu>,
    /// Only the recovery scene has any.
    pub(super) steps: Option<Sender<Step>>,
}

impl MessageReader {
    fn end_line(&mut self) {
        let line = self.line.escape_ascii().to_string().replace("\\'", "'");
        self.line.clear();
        match Message::parse(&line) {
            Message::Progress(step) => log::info!("guest: {step}"),
            Message::Resize { width, height } => {
                let size = DisplaySize::nearest(width, height);
                self.gpu.set_display_size(size);
            }
            Message::Fault(fault) => self.pass_on(Step::Fault(fault)),
            Message::Drawn { faults } => self.pass_on(Step::Drawn { faults }),
            Message::Passed { checksum } => self.record(Ok(checksum)),
            Message::Failed(cause) => self.record(Err(cause.to_owned())),
        }
    }

    fn pass_on(&self, step: Step) {
        if let Some(steps) = &self.steps {
            // If the receiver has failed, it is stopping the machine.
            let _ = steps.send(step);
        }
    }

    /// Only the first verdict counts.
    fn record(&self, verdict: Result<u64, String>) {
        self.verdict.get_or_init(|| verdict);
    }
}

impl Write for MessageReader {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for &byte in bytes {
            if byte == b'\n' {
                self.end_line();
            } else if self.line.len() < MAX_LINE_LENGTH {
                self.line.push(byte);
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
