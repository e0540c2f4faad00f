//! Hands samples to the host, on a thread of its own so that the guest never waits for that.

use std::io::{self, Write};
use std::sync::mpsc::{self, SyncSender};

use crate::worker::Worker;

/// How many ticks' worth of samples may wait. More would be heard as delay.
const MAX_WAITING: usize = 64;

/// Where the guest's sound goes. It lasts across the guest's restarts.
pub struct AudioOutput {
    /// Dropping this ends the thread, so it comes before the worker.
    samples: SyncSender<Vec<u8>>,
    _worker: Worker,
}

impl AudioOutput {
    pub const FRAMES_A_SECOND: u32 = 48_000;
    /// In bytes. A frame has two channels, each of 16 bits, little-endian.
    pub const FRAME_SIZE: u32 = 4;

    /// The sink is given whole frames. If it fails, it is given no more.
    pub fn new(mut sink: impl Write + Send + 'static) -> io::Result<Self> {
        let (samples, waiting) = mpsc::sync_channel::<Vec<u8>>(MAX_WAITING);
        let worker = Worker::start("speaker", move || {
            for samples in waiting {
                if let Err(error) = sink.write_all(&samples) {
                    log::warn!("the guest's sound goes nowhere: {error}");
                    return;
                }
            }
        })?;
        Ok(Self {
            samples,
            _worker: worker,
        })
    }

    /// Queues samples, or drops them if the host is too far behind.
    pub(super) fn play(&self, samples: Vec<u8>) {
        if !samples.is_empty() && self.samples.try_send(samples).is_err() {
            log::trace!("the host is not taking sound");
        }
    }
}
