//! Threads that end with their owner.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

use parking_lot::Mutex;

use crate::registers::BusDevice;

/// Dropping it waits for the thread, so the owner first tells that to end.
pub(crate) struct Worker(Option<JoinHandle<()>>);

impl Worker {
    pub(crate) fn start(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        Ok(Self(Some(
            thread::Builder::new().name(name.to_owned()).spawn(work)?,
        )))
    }

    pub(crate) fn thread(&self) -> &Thread {
        self.0.as_ref().expect("it is only taken on drop").thread()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if self.0.take().is_some_and(|thread| thread.join().is_err()) {
            log::error!("a device's thread panicked");
        }
    }
}

/// A device that also acts as time passes.
pub(crate) struct Ticking<T> {
    pub(crate) device: Arc<Mutex<T>>,
    is_dropped: Arc<AtomicBool>,
    worker: Worker,
}

impl<T: Send + 'static> Ticking<T> {
    /// `tick` runs on a thread of that name: after each access, and after the time that it returns,
    /// if any.
    pub(crate) fn start(
        name: &str,
        device: T,
        tick: impl Fn(&Mutex<T>) -> Option<Duration> + Send + 'static,
    ) -> io::Result<Self> {
        let (device, is_dropped) = (
            Arc::new(Mutex::new(device)),
            Arc::new(AtomicBool::new(false)),
        );
        let (ticked, must_end) = (device.clone(), is_dropped.clone());
        let worker = Worker::start(name, move || {
            while !must_end.load(Ordering::Relaxed) {
                tick(&ticked).map_or_else(thread::park, thread::park_timeout);
            }
        })?;
        Ok(Self {
            device,
            is_dropped,
            worker,
        })
    }
}

impl<T> Ticking<T> {
    pub(crate) fn tick_now(&self) {
        self.worker.thread().unpark();
    }
}

impl<T: BusDevice> BusDevice for Ticking<T> {
    fn read(&mut self, offset: u64, data: &mut [u8]) {
        self.device.lock().read(offset, data);
        self.tick_now();
    }

    fn write(&mut self, offset: u64, data: &[u8]) {
        self.device.lock().write(offset, data);
        self.tick_now();
    }
}

impl<T> Drop for Ticking<T> {
    fn drop(&mut self) {
        self.is_dropped.store(true, Ordering::Relaxed);
        self.tick_now();
    }
}
