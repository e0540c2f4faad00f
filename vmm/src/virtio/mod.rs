//! Virtio devices on PCI (virtio 1.3, section 4.1).

mod common;
mod firmware;
mod gpu;
mod signals;
mod transport;

use std::sync::Arc;

use despina_gpu::Interrupt;
use virtio_queue::Queue;
use vm_memory::GuestMemoryMmap;
use vmm_sys_util::eventfd::EventFd;

pub use self::gpu::GpuDevice;
pub(crate) use self::transport::VirtioPci;

/// What a transport needs to know of a device.
pub(crate) struct Description {
    pub(crate) device_type: u16,
    pub(crate) pci_class: [u8; 3],
    pub(crate) features: u64,
    pub(crate) queue_sizes: &'static [u16],
    pub(crate) config_size: usize,
}

pub(crate) trait VirtioDevice: Send + Sync {
    fn description(&self) -> Description;

    fn read_config(&self, offset: usize, data: &mut [u8]);

    fn write_config(&self, offset: usize, data: &[u8]);

    /// Gets the features that the driver has accepted.
    fn activate(
        &self,
        features: u64,
        memory: GuestMemoryMmap,
        queues: Vec<Queue>,
        interrupt: Arc<dyn Interrupt>,
    );

    /// Written when the guest notifies any queue.
    fn notifier(&self) -> &EventFd;

    /// Leaves the queues alone until it is resumed or reset. It is only called on an active device.
    fn suspend(&self);

    /// Also looks for what was added to the queues meanwhile.
    fn resume(&self, memory: GuestMemoryMmap);

    /// When this returns, the device no longer touches guest memory or interrupts.
    fn reset(&self);
}
