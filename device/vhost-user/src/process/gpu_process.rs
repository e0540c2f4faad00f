//! The device in a child process, as its transport sees it.
//!
//! The transport calls these methods on a vCPU's thread, which must not wait for a child that is
//! slow or stuck. So the configuration space is answered from a cache, and every request to the
//! child is queued to the `gpu-requests` thread, which makes them in order. A vCPU waits for that
//! thread only to reset an active device.

use std::io;
use std::os::fd::AsFd;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;

use despina_gpu::{
    Display, DisplaySize, Gpu, HostmemMapper, InflightRegion, Interrupt, Picture, ReservedWindow,
    Usage,
};
use despina_renderer::{SharedMemory, guest_warn};
use despina_sandbox::Role;
use despina_wire::gpu::Config;
use virtio_queue::{Queue, QueueT};
use vm_memory::GuestMemoryMmap;
use vmm_sys_util::eventfd::EventFd;

use super::child::Child;
use super::failover::Failover;
use super::front_end::Activation;
use super::notifications::Notifications;

/// A call on the device, for the `gpu-requests` thread to make.
type Request = Box<dyn FnOnce(&Failover) + Send>;

/// A GPU in a child process, which is used as a [`Gpu`] is. The guest's memory must be made of
/// files, so that the child can map it.
pub struct GpuProcess {
    device: Arc<Failover>,
    window: ReservedWindow,
    inflight: InflightRegion,
    adapter: String,
    id: u32,
    /// Whether the driver has activated the device since its last reset.
    is_active: AtomicBool,
    requests: Option<Sender<Request>>,
    request_thread: Option<JoinHandle<()>>,
    notification_thread: Option<JoinHandle<()>>,
}

impl GpuProcess {
    /// Starts the child, and waits until it is ready. `command` starts a program that calls
    /// [`Parent::serve`](crate::Parent::serve).
    pub fn start(
        command: Command,
        window: ReservedWindow,
        display: impl Display + Clone + 'static,
    ) -> io::Result<Self> {
        let fallback_window = Box::new(window.clone());
        let fallback_display = Box::new(display.clone());
        let fallback = despina_sandbox::within(Role::Device, || {
            Gpu::new(Vec::new(), fallback_window, fallback_display)
        })??;

        let inflight_memory = Arc::new(SharedMemory::new(InflightRegion::SIZE)?);
        let inflight = InflightRegion::new(&inflight_memory).expect("it has that size");
        fallback.set_inflight_region(inflight.clone());

        let notifications = Arc::new(Notifications::new()?);
        let (child, adapter) = Child::start(
            command,
            window.clone(),
            inflight_memory.as_fd(),
            Box::new(display),
            notifications.clone(),
        )?;
        let id = child.process.id();
        let pidfd = child.process.pidfd.clone();
        let device = Arc::new(Failover::new(child, fallback, notifications)?);

        let (requests, queued) = mpsc::channel::<Request>();
        let thread_device = device.clone();
        let request_thread = despina_sandbox::spawn(Role::Device, "gpu-requests", move || {
            for request in queued {
                request(&thread_device);
            }
        })?;

        let thread_device = device.clone();
        let notification_thread = despina_sandbox::spawn(Role::Device, "gpu-notify", move || {
            thread_device.forward_notifications(&pidfd);
        })?;

        Ok(Self {
            device,
            window,
            inflight,
            adapter,
            id,
            is_active: AtomicBool::new(false),
            requests: Some(requests),
            request_thread: Some(request_thread),
            notification_thread: Some(notification_thread),
        })
    }

    /// The name of the Vulkan adapter that the child draws on.
    pub fn adapter(&self) -> &str {
        &self.adapter
    }

    /// The child's process id.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Write to this when the guest notifies either queue, or have KVM do so.
    pub fn notifier(&self) -> &EventFd {
        &self.device.notifications.kicks[0]
    }

    /// Starts serving the queues. The control queue must be ready, as the back end starts with it.
    ///
    /// This does not wait for the child. Any kick that comes first stays in its eventfd.
    pub fn activate(
        &self,
        features: u64,
        memory: GuestMemoryMmap,
        queues: [Queue; 2],
        interrupt: Arc<dyn Interrupt>,
    ) {
        let is_broken = |queue: &Queue| queue.ready() && !queue.is_valid(&memory);
        if !queues[0].ready() || queues.iter().any(is_broken) {
            guest_warn!("the GPU needs a reset, as its driver has not set up its queues in memory");
            interrupt.needs_reset();
            return;
        }

        self.inflight.clear();
        self.device.notifications.set_interrupt(Some(interrupt));
        self.is_active.store(true, Ordering::SeqCst);

        let activation = Activation {
            features,
            memory,
            queues: queues.each_ref().map(Queue::state),
        };
        self.post(move |device| device.activate(activation));
    }

    /// Forgets all that the driver made. When this returns, guest memory is no longer touched and
    /// no interrupt comes.
    ///
    /// A driver reuses its pages once it sees that the reset is done. So if the device is active,
    /// this waits until the child has let go of them, or has been killed for taking too long.
    pub fn reset(&self) {
        self.device.notifications.set_interrupt(None);
        if self.is_active.swap(false, Ordering::SeqCst) {
            self.call(Failover::reset);
        } else {
            // All that a device can hold before its activation is an event.
            self.clear_events(u32::MAX);
        }

        if let Err(error) = self.window.clone().clear() {
            guest_warn!("the hostmem window cannot be cleared: {error}");
        }
    }

    /// Reads the device's configuration space, without waiting for the child.
    pub fn read_config(&self, offset: usize, data: &mut [u8]) {
        self.device.read_config(offset, data);
    }

    /// Writes to the device's configuration space, without waiting for the child.
    pub fn write_config(&self, offset: usize, data: &[u8]) {
        self.clear_events(Config::events_cleared_by(offset, data));
    }

    /// Asks the guest for another resolution. This waits for the child.
    pub fn set_display_size(&self, size: DisplaySize) {
        self.call(move |device| device.set_display_size(size));
    }

    /// What Windows draws when it crashes. This waits for the child.
    pub fn blue_screen(&self) -> Option<Picture> {
        self.call(Failover::blue_screen)
    }

    /// What the guest has made the device hold. This waits for the child.
    pub fn usage(&self) -> Usage {
        self.call(Failover::usage)
    }

    fn clear_events(&self, events: u32) {
        if self.device.start_clearing_events(events) {
            self.post(move |device| device.finish_clearing_events(events));
        }
    }

    /// Queues a request, and returns at once.
    fn post(&self, request: impl FnOnce(&Failover) + Send + 'static) {
        if let Some(requests) = &self.requests {
            // The thread runs for as long as the sender exists.
            let _ = requests.send(Box::new(request));
        }
    }

    /// Queues a request, and waits for its result.
    fn call<T: Default + Send + 'static>(
        &self,
        request: impl FnOnce(&Failover) -> T + Send + 'static,
    ) -> T {
        let (sender, result) = mpsc::channel();
        self.post(move |device| {
            // The caller is waiting for this.
            let _ = sender.send(request(device));
        });
        result.recv().unwrap_or_default()
    }
}

impl Drop for GpuProcess {
    fn drop(&mut self) {
        // If a thread has panicked, it has said so itself.
        self.requests = None;
        if let Some(thread) = self.request_thread.take() {
            let _ = thread.join();
        }

        self.device.shut_down();
        if let Some(thread) = self.notification_thread.take() {
            let _ = thread.join();
        }
    }
}
