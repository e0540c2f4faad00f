//! The device as its transport sees it.

use std::io;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use despina_renderer::{Picture, Renderer};
use despina_wire::gpu::{CONTROL_QUEUE, CURSOR_QUEUE, Config, feature};
use despina_wire::virtio::FEATURE_VERSION_1;
use parking_lot::{Mutex, MutexGuard};
use virtio_queue::Queue;
use vm_memory::GuestMemoryMmap;
use vmm_sys_util::eventfd::{EFD_CLOEXEC, EventFd};
use zerocopy::IntoBytes;

use crate::control::Control;
use crate::hostmem::blob_alignment;
use crate::monitor::Monitor;
use crate::paint::Painter;
use crate::queues::{Interrupt, Ledger, Queues};
use crate::{Display, DisplaySize, HostmemMapper};

/// A fence can stay pending for as long as its guest is stopped, so a suspension cannot wait for
/// all.
const TIME_TO_SETTLE: Duration = Duration::from_millis(500);

/// What the guest has made the device hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Of every capset.
    pub contexts: usize,
    /// Blobs included.
    pub resources: usize,
    /// How many are in the hostmem window.
    pub mapped_blobs: usize,
    /// How much of the window they take.
    pub mapped_bytes: u64,
}

struct State {
    control: Control,
    /// Between activation and reset.
    queues: Option<Arc<Queues>>,
    ledger: Option<Ledger>,
    /// Asks the control thread for a reset. Dropping it says that one is done.
    reset: Option<mpsc::Sender<()>>,
    is_dropped: bool,
}

/// The device. Any thread may use it. Dropping it resets it, and ends its threads.
pub struct Gpu {
    state: Arc<Mutex<State>>,
    monitor: Arc<Monitor>,
    capset_count: u32,
    kick: EventFd,
    thread: Option<JoinHandle<()>>,
}

impl Gpu {
    /// Virtio's number for a GPU.
    pub const DEVICE_TYPE: u16 = despina_wire::gpu::DEVICE_TYPE;

    /// The id of the shared memory region that the transport must offer the hostmem window as.
    pub const HOSTMEM_REGION: u8 = despina_wire::gpu::HOSTMEM_REGION;

    /// The most entries in the control queue and the cursor queue. Each pending fence holds two of
    /// the former.
    pub const QUEUE_SIZES: [u16; 2] = [1024, 64];

    /// The feature bits to offer. A transport may add `EVENT_IDX` and `INDIRECT_DESC`.
    pub fn features() -> u64 {
        let blobs = feature::RESOURCE_BLOB | feature::BLOB_ALIGNMENT;
        FEATURE_VERSION_1 | feature::VIRGL | feature::EDID | feature::CONTEXT_INIT | blobs
    }

    /// The size of the device's configuration space.
    pub fn config_size() -> usize {
        size_of::<Config>()
    }

    /// With no renderer, it is a 2D device.
    pub fn new(
        renderers: Vec<Box<dyn Renderer>>,
        hostmem: Box<dyn HostmemMapper>,
        display: Box<dyn Display>,
    ) -> io::Result<Self> {
        let monitor = Arc::new(Monitor::default());
        let control = Control::new(
            renderers,
            hostmem,
            Painter::start(display)?,
            monitor.clone(),
        );
        let capset_count = control.capset_count();
        let state = Arc::new(Mutex::new(State {
            control,
            queues: None,
            ledger: None,
            reset: None,
            is_dropped: false,
        }));
        let kick = EventFd::new(EFD_CLOEXEC)?;
        let (shared, kicks) = (state.clone(), kick.try_clone()?);
        let thread = thread::Builder::new()
            .name("gpu-control".to_owned())
            .spawn(move || serve(&shared, &kicks))?;
        Ok(Self {
            state,
            monitor,
            capset_count,
            kick,
            thread: Some(thread),
        })
    }

    /// Write to this when the guest notifies either queue, or have KVM do so.
    pub fn notifier(&self) -> &EventFd {
        &self.kick
    }

    /// Call this when the guest notifies either queue.
    pub fn notify(&self) {
        // This only fails when the count is full, and then the thread is due to wake anyway.
        let _ = self.kick.write(1);
    }

    /// Starts serving the queues, when the driver has set `DRIVER_OK`. A queue that is not ready is
    /// left alone.
    pub fn activate(
        &self,
        features: u64,
        memory: GuestMemoryMmap,
        queues: [Queue; 2],
        interrupt: Arc<dyn Interrupt>,
    ) {
        self.monitor.set_features(features);
        let mut state = self.state.lock();
        let queues = Queues::new(memory, queues, interrupt, state.ledger.as_ref());
        if let Some(earlier) = state.queues.replace(Arc::new(queues)) {
            earlier.close();
        }
        self.notify();
    }

    /// Takes no more requests, and holds back replies and their interrupts. Nothing that the driver
    /// made is lost.
    ///
    /// It waits up to half a second for work under way. Returns each queue's next available index,
    /// if it is active.
    pub fn suspend(&self) -> Option<[u16; 2]> {
        let queues = self.state.lock().queues.clone()?;
        let (indices, deadline) = (queues.suspend(), Instant::now() + TIME_TO_SETTLE);
        while queues.has_work_under_way() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(1));
        }
        indices
    }

    /// Ends any suspension, and uses this memory from now on. So it also serves when the guest's
    /// memory changes.
    pub fn resume(&self, memory: GuestMemoryMmap) {
        self.state
            .lock()
            .queues
            .iter()
            .for_each(|queues| queues.resume(memory.clone()));
        self.notify();
    }

    /// Each later activation carries on from this ledger, and keeps it up.
    #[doc(hidden)]
    pub fn keep_ledger(&self, ledger: Ledger) {
        self.state.lock().ledger = Some(ledger);
    }

    /// Forgets all that the driver made. When this returns, guest memory is no longer touched and
    /// no interrupt comes.
    pub fn reset(&self) {
        let mut state = self.state.lock();
        if let Some(queues) = state.queues.take() {
            queues.close();
            // Renderers run only on the device's own threads, as the caller's may be too confined
            // for them.
            let (done, has_ended) = mpsc::channel();
            state.reset = Some(done);
            self.notify();
            MutexGuard::unlocked(&mut state, || has_ended.recv().ok());
        }
        self.monitor.reset();
    }

    /// Reads the device's configuration space. Bytes past its end read as zero.
    pub fn read_config(&self, offset: usize, data: &mut [u8]) {
        let config = Config {
            events_read: self.monitor.events(),
            events_clear: 0,
            num_scanouts: 1,
            num_capsets: self.capset_count,
            blob_alignment: blob_alignment(),
        };
        data.fill(0);
        data.iter_mut()
            .zip(config.as_bytes().iter().skip(offset))
            .for_each(|(to, from)| *to = *from);
    }

    /// Writes to the device's configuration space.
    pub fn write_config(&self, offset: usize, data: &[u8]) {
        let mut written = Config::default();
        written
            .as_mut_bytes()
            .iter_mut()
            .skip(offset)
            .zip(data)
            .for_each(|(to, from)| *to = *from);
        if self.monitor.clear_events(written.events_clear) {
            self.signal_config_change();
        }
    }

    /// Asks the guest for another resolution.
    pub fn set_display_size(&self, size: DisplaySize) {
        if self.monitor.resize(size) {
            self.signal_config_change();
        }
    }

    /// The resolution that the guest is asked for.
    pub fn display_size(&self) -> DisplaySize {
        self.monitor.size()
    }

    /// What Windows draws when it crashes. It uses memory that it never shows, and sends no
    /// command.
    pub fn blue_screen(&self) -> Option<Picture> {
        let (surface, queues) = {
            let state = &mut *self.state.lock();
            (state.control.frame_object()?, state.queues.clone()?)
        };
        surface.to_picture(&queues, surface.whole()).ok()
    }

    /// What the guest has made the device hold.
    pub fn usage(&self) -> Usage {
        self.state.lock().control.usage()
    }

    fn signal_config_change(&self) {
        if let Some(queues) = &self.state.lock().queues {
            queues.signal_config_change();
        }
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        self.reset();
        self.state.lock().is_dropped = true;
        self.notify();
        if self
            .thread
            .take()
            .is_some_and(|thread| thread.join().is_err())
        {
            log::error!("the GPU's control thread panicked");
        }
    }
}

fn serve(state: &Mutex<State>, kicks: &EventFd) {
    while kicks.read().is_ok() {
        let mut state = state.lock();
        if state.is_dropped {
            return;
        }
        if let Some(_done) = state.reset.take() {
            state.control.reset();
        }
        let Some(queues) = state.queues.clone() else {
            continue;
        };
        loop {
            // A cursor's image is sent ahead of it on the other queue, so that queue is drained in
            // between.
            let cursor = queues.pop(CURSOR_QUEUE);
            for _ in 0..Gpu::QUEUE_SIZES[0] {
                let Some(request) = queues.pop(CONTROL_QUEUE) else {
                    break;
                };
                state.control.run(request);
                // A reset must not have to wait for a guest that keeps the queue full.
                MutexGuard::bump(&mut state);
            }
            match cursor {
                Some(request) if queues.is_open() => state.control.run_cursor(request),
                _ if queues.has_request(CONTROL_QUEUE) => {}
                _ => break,
            }
            MutexGuard::bump(&mut state);
        }
    }
}
