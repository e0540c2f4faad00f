//! Reads a disc's image on a thread of its own, so that a slow host disk does not hold up the
//! keyboard and the tablet.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::task::Poll;

use crate::disk::Disk;
use crate::usb::waker::Waker;
use crate::worker::Worker;

struct Request {
    image: Arc<Disk>,
    offset: u64,
    size: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Idle,
    Reading,
    /// A read cannot be interrupted, so the next waits for its end. That also keeps a guest from
    /// piling up reads by cancelling them.
    Cancelled,
}

/// A thread that does one read at a time.
pub(super) struct DiscReader {
    state: State,
    /// Dropping this ends the thread, so it comes before the worker.
    requests: Sender<Request>,
    results: Receiver<io::Result<Vec<u8>>>,
    _worker: Worker,
}

impl DiscReader {
    pub(super) fn start(waker: Waker) -> io::Result<Self> {
        let (requests, queued) = mpsc::channel::<Request>();
        let (finished, results) = mpsc::channel();
        let worker = Worker::start("cd", move || {
            for request in queued {
                let mut bytes = vec![0; request.size];
                let result = request.image.read(&mut bytes, request.offset);
                // Nobody listens once the drive has been dropped.
                let _ = finished.send(result.map(|()| bytes));
                waker.wake();
            }
        })?;

        Ok(Self {
            state: State::Idle,
            requests,
            results,
            _worker: worker,
        })
    }

    /// Starts a read, or asks after the one that was started. The arguments must stay the same
    /// until the read is ready or has been cancelled.
    pub(super) fn poll_read(
        &mut self,
        image: &Arc<Disk>,
        offset: u64,
        size: usize,
    ) -> Poll<io::Result<Vec<u8>>> {
        if self.state != State::Idle {
            let result = match self.results.try_recv() {
                Ok(result) => result,
                Err(TryRecvError::Empty) => return Poll::Pending,
                Err(TryRecvError::Disconnected) => Err(io::ErrorKind::BrokenPipe.into()),
            };
            if self.state == State::Reading {
                self.state = State::Idle;
                return Poll::Ready(result);
            }
        }

        let request = Request {
            image: image.clone(),
            offset,
            size,
        };
        if self.requests.send(request).is_err() {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        self.state = State::Reading;
        Poll::Pending
    }

    /// Discards the result of the read that was started, if there is one.
    pub(super) fn cancel(&mut self) {
        if self.state == State::Reading {
            self.state = State::Cancelled;
        }
    }
}
