//! Hands samples to the host, on a thread of its own so that the guest never waits for that.

use std::io::{self, Write};
use std::sync::mpsc::{self, SyncSender};

use crate::worker::Worker;

/// Each is a tick's worth. More would be heard as delay.
const MAX_WAITING: usize = 64;

pub struct AudioOutput {
    /// Dropped before the worker, which that ends.
    samples: SyncSender<Vec<u8>>,
    _worker: Worker,
}

impl AudioOutput {
    pub const FRAMES_A_SECOND: u32 = 48_000;
    /// Two channels, each of 16 bits, little-endian.
    pub const FRAME_SIZE: u32 = 4;

    /// The output gets whole frames. If it fails, it gets no more.
    pub fn new(mut output: impl Write + Send + 'static) -> io::Result<Self> {
        let (samples, waiting) = mpsc::sync_channel::<Vec<u8>>(MAX_WAITING);
        let play = move || {
            if let Err(error) = waiting
                .iter()
                .try_for_each(|samples| output.write_all(&samples))
            {
                log::warn!("the guest's sound goes nowhere: {error}");
            }
        };
        Ok(Self {
            samples,
            _worker: Worker::start("speaker", play)?,
        })
    }

    pub(super) fn play(&self, samples: Vec<u8>) {
        if !samples.is_empty() && self.samples.try_send(samples).is_err() {
            log::trace!("the host is not taking sound");
        }
    }
}
