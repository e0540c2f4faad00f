//! Joins the device, its queue and the state of its transfers into one value for the process.

use crate::adapter::Adapter;
use crate::device::Device;
use crate::error::OpenError;
use crate::queue::Queue;
use crate::transfer::Transfers;

/// An open device, with all that runs on it.
#[derive(Clone, Copy)]
pub struct Gpu {
    /// The logical device.
    pub device: &'static Device,
    /// The device's one queue.
    pub queue: &'static Queue,
    pub(crate) transfers: &'static Transfers,
}

impl Gpu {
    /// Creates the device, and starts the thread that follows its queue.
    ///
    /// Both last until the process ends, since a borrower's threads may outlive any owner.
    pub fn open(adapter: Adapter) -> Result<Self, OpenError> {
        let device = Box::leak(Box::new(Device::create(adapter)?));
        let queue = Box::leak(Box::new(Queue::start(device)?));
        let transfers = Box::leak(Box::new(Transfers::new(device, queue)));
        Ok(Self {
            device,
            queue,
            transfers,
        })
    }

    /// The adapter that the device was created on.
    pub fn adapter(&self) -> &'static Adapter {
        self.device.adapter()
    }
}
