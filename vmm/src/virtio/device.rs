//! What the transport needs from a virtio device.

use std::sync::Arc;

use despina_gpu::{Interrupt, ReservedWindow};
use virtio_queue::Queue;
use vm_memory::GuestMemoryMmap;
use vmm_sys_util::eventfd::EventFd;

use crate::Lifecycle;

/// Makes a device for each boot. Whatever must outlast a boot is kept by the factory.
pub type VirtioDeviceFactory = Box<dyn Fn() -> Box<dyn VirtioDevice> + Send + Sync>;

/// The facts about a device that never change.
pub struct DeviceInfo {
    /// The device ID (virtio 1.3, chapter 5).
    pub device_type: u16,
    /// The PCI class, subclass and programming interface.
    pub pci_class: [u8; 3],
    /// The feature bits to offer. They must include `VIRTIO_F_VERSION_1`.
    pub features: u64,
    /// The largest size of each virtqueue. There can be 127 queues.
    pub queue_max_sizes: Vec<u16>,
    /// The size of the device's configuration space, in bytes.
    pub config_size: usize,
    pub shared_memory: Option<SharedMemoryRegion>,
}

/// Host memory that the driver reaches through a BAR (virtio 1.3, section 2.10). Only the GPU may
/// have one so far, as the KVM guest has one memory slot for such a region.
pub struct SharedMemoryRegion {
    pub id: u8,
    pub window: ReservedWindow,
}

/// What the driver has set up, by the time that it sets `DRIVER_OK`.
pub struct Activation {
    /// The feature bits that the driver has accepted.
    pub features: u64,
    pub memory: GuestMemoryMmap,
    /// One queue for each of [`DeviceInfo::queue_max_sizes`]. Those that the driver has not enabled
    /// are not ready.
    pub queues: Vec<Queue>,
    pub interrupt: Arc<dyn Interrupt>,
    /// Whether the driver has given any queue an MSI-X vector.
    pub uses_msix: bool,
}

/// A virtio device, apart from its transport.
///
/// The transport passes the board's [`Lifecycle`] on, and takes two of its steps for the driver
/// too:
///
/// - It calls `reset` whenever the driver writes zero to the device status (section 2.4). When
///   that returns, the device has let go of its [`Activation`] and is not paused. It may be
///   activated again.
/// - It calls `pause` and `resume` when the driver clears and sets PCI's bus master bit.
///
/// A device can be paused or reset whether or not it is active. The transport holds back the
/// interrupts of a device that the board has paused.
pub trait VirtioDevice: Lifecycle {
    /// Describes the device. The answer must always be the same.
    fn info(&self) -> DeviceInfo;

    /// Reads the device's configuration space. `data` arrives filled with zeros.
    fn read_config(&self, offset: usize, data: &mut [u8]);

    fn write_config(&mut self, offset: usize, data: &[u8]);

    /// Starts serving the queues.
    fn activate(&mut self, activation: Activation);

    /// Takes an available buffer notification (section 2.3), on a vCPU's thread. The queue's index
    /// comes from the guest, and may be any number.
    fn queue_notify(&mut self, queue: u16);

    /// Returns an event that the hypervisor may signal in place of a call to
    /// [`queue_notify`](Self::queue_notify), which spares the vCPU an exit. The transport asks
    /// again after each activation and reset.
    fn queue_event(&self, queue: u16) -> Option<&EventFd>;
}
