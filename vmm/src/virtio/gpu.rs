//! The GPU as a virtio device.

use std::sync::Arc;

use despina_gpu::{Gpu, Interrupt};
use virtio_queue::Queue;
use vm_memory::GuestMemoryMmap;
use vmm_sys_util::eventfd::EventFd;

use super::{Description, VirtioDevice};

/// A display controller that is not VGA, so that guests expect no VGA registers.
const OTHER_DISPLAY: [u8; 3] = [0x03, 0x80, 0x00];

impl VirtioDevice for Gpu {
    fn description(&self) -> Description {
        Description {
            device_type: despina_wire::gpu::DEVICE_TYPE,
            pci_class: OTHER_DISPLAY,
            features: Self::features(),
            queue_sizes: &Self::QUEUE_SIZES,
            config_size: Self::config_size(),
        }
    }

    fn read_config(&self, offset: usize, data: &mut [u8]) {
        Self::read_config(self, offset, data);
    }

    fn write_config(&self, offset: usize, data: &[u8]) {
        Self::write_config(self, offset, data);
    }

    fn activate(&self, features: u64, memory: GuestMemoryMmap, queues: Vec<Queue>, interrupt: Arc<dyn Interrupt>) {
        Self::activate(self, features, memory, queues.try_into().expect("there is a queue for each size"), interrupt);
    }

    fn notifier(&self) -> &EventFd {
        Self::notifier(self)
    }

    fn reset(&self) {
        Self::reset(self);
    }
}
