//! Virtio devices, and their transport over PCI (virtio 1.3, section 4.1).
//!
//! To add a device, implement [`VirtioDevice`] and put a factory for it in
//! [`Hardware::virtio_devices`](crate::Hardware::virtio_devices). The transport is the same for
//! all: `transport` is the PCI function, `common_config` negotiates with the driver, and
//! `interrupts` notifies it.

mod capabilities;
mod common_config;
mod device;
mod gpu;
mod interrupts;
mod transport;

pub use self::device::{
    Activation, DeviceInfo, SharedMemoryRegion, VirtioDevice, VirtioDeviceFactory,
};
pub(crate) use self::gpu::VirtioGpu;
pub(crate) use self::transport::VirtioPci;
