//! The GPU as a virtio device, in this process or in a child.

use std::sync::Arc;

use despina_gpu::{DisplaySize, Gpu, Interrupt, Picture, Usage};
use despina_vhost_user::GpuProcess;
use virtio_queue::Queue;
use vm_memory::GuestMemoryMmap;
use vmm_sys_util::eventfd::EventFd;

use super::{Description, VirtioDevice};

/// A display controller that is not VGA, so that guests expect no VGA registers.
const OTHER_DISPLAY: [u8; 3] = [0x03, 0x80, 0x00];

/// A guest cannot tell the two apart.
pub enum GpuDevice {
    Embedded(Arc<Gpu>),
    Process(GpuProcess),
}

macro_rules! either {
    ($device:ident.$($call:tt)*) => {
        match $device {
            GpuDevice::Embedded(gpu) => gpu.$($call)*,
            GpuDevice::Process(gpu) => gpu.$($call)*,
        }
    };
}

impl GpuDevice {
    pub fn process(&self) -> Option<&GpuProcess> {
        if let Self::Process(child) = self {
            Some(child)
        } else {
            None
        }
    }

    pub fn set_display_size(&self, size: DisplaySize) {
        either!(self.set_display_size(size));
    }

    pub fn blue_screen(&self) -> Option<Picture> {
        either!(self.blue_screen())
    }

    pub fn usage(&self) -> Usage {
        either!(self.usage())
    }
}

impl VirtioDevice for GpuDevice {
    fn description(&self) -> Description {
        Description {
            device_type: Gpu::DEVICE_TYPE,
            pci_class: OTHER_DISPLAY,
            features: Gpu::features(),
            queue_sizes: &Gpu::QUEUE_SIZES,
            config_size: Gpu::config_size(),
        }
    }

    fn read_config(&self, offset: usize, data: &mut [u8]) {
        either!(self.read_config(offset, data));
    }

    fn write_config(&self, offset: usize, data: &[u8]) {
        either!(self.write_config(offset, data));
    }

    fn activate(
        &self,
        features: u64,
        memory: GuestMemoryMmap,
        queues: Vec<Queue>,
        interrupt: Arc<dyn Interrupt>,
    ) {
        let queues = queues.try_into().expect("there is a queue for each size");
        either!(self.activate(features, memory, queues, interrupt));
    }

    fn notifier(&self) -> &EventFd {
        either!(self.notifier())
    }

    /// A child only stops hearing of new requests, and still answers those that it has.
    fn suspend(&self) {
        if let Self::Embedded(gpu) = self {
            gpu.suspend();
        }
    }

    fn resume(&self, memory: GuestMemoryMmap) {
        match self {
            Self::Embedded(gpu) => gpu.resume(memory),
            // This only fails when the count is full, and then the child is due to wake anyway.
            Self::Process(child) => drop(child.notifier().write(1)),
        }
    }

    fn reset(&self) {
        either!(self.reset());
    }
}
