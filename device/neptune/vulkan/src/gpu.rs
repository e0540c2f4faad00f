//! Joins the device, its queue and the state of its transfers into one value for the process.

use std::io;
use std::sync::OnceLock;

use crate::adapter::Adapter;
use crate::device::Device;
use crate::queue::Queue;
use crate::transfer::Transfers;

static GPU: OnceLock<Gpu> = OnceLock::new();

/// The device, with all that runs on it. It lasts until the process ends, since a library's threads
/// may outlive any owner.
#[derive(Clone, Copy)]
pub struct Gpu {
    /// The logical device.
    pub device: &'static Device,
    /// The device's one queue.
    pub queue: &'static Queue,
    pub(crate) transfers: &'static Transfers,
}

impl Gpu {
    /// The process's GPU, once a library has made a device through [`crate::entry_point`].
    pub fn get() -> Option<Self> {
        GPU.get().copied()
    }

    /// Makes a new device the process's GPU, and starts the thread that follows its queue.
    pub(crate) fn start(device: Device) -> io::Result<Self> {
        let device = Box::leak(Box::new(device));
        let queue = Queue::start(device)?;
        let transfers = Box::leak(Box::new(Transfers::new(device, queue)));
        Ok(*GPU.get_or_init(|| Self {
            device,
            queue,
            transfers,
        }))
    }

    /// The adapter that the device was created on.
    pub fn adapter(&self) -> &'static Adapter {
        self.device.adapter()
    }
}
