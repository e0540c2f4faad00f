//! Passes output on from a thread, so that a reader that stalls, or a disk that is full, holds up
//! no writer.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{mem, thread};

use despina_renderer::guest_warn;
use despina_sandbox::Role;
use despina_vmm::is_out_of_space;
use parking_lot::{Condvar, Mutex};

const MAX_WAITING_BYTES: usize = 4 << 20;
/// A write to a pipe only returns when all of it is taken, so a larger one would hide a slow
/// reader's progress.
const CHUNK_SIZE: usize = 4096;
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// At the end, a reader that has taken nothing for this long loses the rest.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);
/// At the end, a reader that is still reading after this long loses the rest too.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
struct State {
    waiting: Vec<u8>,
    /// When the chunk that is being written was begun.
    writing_since: Option<Instant>,
    is_closed: bool,
    has_failed: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

/// The writer's end of a queue of bytes. Dropping it waits a while for the rest to be written.
pub(crate) struct Spool(Arc<Shared>);

impl Spool {
    /// Starts the thread. `name` is for that thread, and for the message if the output fails.
    pub(crate) fn new(name: &'static str, output: impl Write + Send + 'static) -> io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let spool = Self(shared.clone());
        despina_sandbox::spawn(Role::Device, name, move || {
            if let Err(error) = shared.write_until_closed(output) {
                *shared.state.lock() = State {
                    has_failed: true,
                    ..State::default()
                };
                shared.changed.notify_all();
                log::warn!("{name} output ends: {error}");
            }
        })?;
        Ok(spool)
    }

    /// Makes a spool for standard output or error. It bypasses their locks, for which the process
    /// would wait as it ends.
    pub(crate) fn to_stream(name: &'static str, stream: impl AsFd) -> io::Result<Self> {
        Self::new(name, File::from(stream.as_fd().try_clone_to_owned()?))
    }

    /// Queues the bytes. Returns false, and takes none of the bytes, if too many are waiting
    /// already.
    pub(crate) fn offer(&self, bytes: &[u8]) -> bool {
        let has_space = self.0.state.lock().waiting.len() < MAX_WAITING_BYTES;
        if has_space {
            self.push(bytes);
        }
        has_space
    }

    /// Queues the bytes, even beyond the limit.
    pub(crate) fn push(&self, bytes: &[u8]) {
        let mut state = self.0.state.lock();
        if !state.has_failed {
            state.waiting.extend(bytes);
            self.0.changed.notify_all();
        }
    }

    /// Waits until all is written, unless the reader stalls.
    pub(crate) fn drain(&self) {
        let limit = Instant::now() + DRAIN_TIMEOUT;
        let mut state = self.0.state.lock();
        while !state.waiting.is_empty() || state.writing_since.is_some() {
            let deadline = match state.writing_since {
                Some(since) => limit.min(since + STALL_TIMEOUT),
                None => limit,
            };
            if Instant::now() >= deadline {
                return;
            }
            self.0.changed.wait_until(&mut state, deadline);
        }
    }
}

impl Shared {
    fn write_until_closed(&self, mut output: impl Write) -> io::Result<()> {
        while let Some(bytes) = self.take_waiting() {
            for chunk in bytes.chunks(CHUNK_SIZE) {
                self.state.lock().writing_since = Some(Instant::now());
                write_with_retries(&mut output, chunk)?;
            }
        }
        Ok(())
    }

    /// Waits for more to write. There is none once the spool is closed.
    fn take_waiting(&self) -> Option<Vec<u8>> {
        let mut state = self.state.lock();
        state.writing_since = None;
        self.changed.notify_all();

        while state.waiting.is_empty() {
            if state.is_closed {
                return None;
            }
            self.changed.wait(&mut state);
        }
        state.writing_since = Some(Instant::now());
        self.changed.notify_all();
        Some(mem::take(&mut state.waiting))
    }
}

/// As `write_all`, but it waits out a full disk, and a full pipe that another program has made
/// non-blocking.
fn write_with_retries(output: &mut impl Write, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match output.write(bytes) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(size) => bytes = &bytes[size..],
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock || is_out_of_space(&error) => {
                thread::sleep(RETRY_INTERVAL);
            }
            Err(error) => return Err(error),
        }
    }
    output.flush()
}

/// The serial port writes to a spool this way. What finds no space is lost.
impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.offer(bytes) {
            guest_warn!("serial output is lost, as its reader has stalled or its disk is full");
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        self.drain();
        let mut state = self.0.state.lock();
        let is_cut_short = state.writing_since.is_some();
        state.is_closed = true;
        drop(state);
        self.0.changed.notify_all();
        if is_cut_short {
            log::warn!(
                "the end of the serial output is lost, as its reader has stalled or its disk is \
                 full"
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_reader_that_stalls_loses_only_what_is_beyond_the_limit() {
        let (mut reader, writer) = io::pipe().unwrap();
        let mut spool = Spool::new("test", writer).unwrap();
        for byte in 0..=255 {
            spool.write_all(&[byte; 64 << 10]).unwrap();
        }
        let reading = thread::spawn(move || {
            let mut bytes = Vec::new();
            reader.read_to_end(&mut bytes).map(|_| bytes).unwrap()
        });
        drop(spool);
        let bytes = reading.join().unwrap();
        assert!(
            (MAX_WAITING_BYTES..3 * MAX_WAITING_BYTES).contains(&bytes.len()) && bytes.is_sorted()
        );
    }

    /// Takes three bytes, and is full at the next attempt.
    struct OftenFull {
        stored: Arc<Mutex<Vec<u8>>>,
        is_full: bool,
    }

    impl Write for OftenFull {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            if mem::take(&mut self.is_full) {
                return Err(ErrorKind::StorageFull.into());
            }
            self.is_full = true;
            self.stored.lock().write(&bytes[..bytes.len().min(3)])
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn a_full_disk_only_delays_the_output() {
        let stored = Arc::<Mutex<Vec<u8>>>::default();
        let mut spool = Spool::new(
            "test",
            OftenFull {
                stored: stored.clone(),
                is_full: true,
            },
        )
        .unwrap();
        spool.write_all(b"login: ").unwrap();
        drop(spool);
        assert_eq!(*stored.lock(), b"login: ");
    }
}
