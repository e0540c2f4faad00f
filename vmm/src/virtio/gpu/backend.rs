//! The GPU itself, which outlasts the boards. It runs in this process or in a child.

use std::sync::Arc;

use despina_gpu::{DisplaySize, Gpu, Picture, Usage};
use despina_vhost_user::GpuProcess;
use vm_memory::GuestMemoryMmap;
use vmm_sys_util::eventfd::EventFd;

use crate::StillBusy;
use crate::virtio::device::Activation;

/// The two places where a GPU can run. A guest cannot tell them apart.
pub enum GpuDevice {
    Embedded(Arc<Gpu>),
    Process(GpuProcess),
}

/// Calls a method that `Gpu` and `GpuProcess` both have.
macro_rules! delegate {
    ($device:ident.$($call:tt)*) => {
        match $device {
            GpuDevice::Embedded(gpu) => gpu.$($call)*,
            GpuDevice::Process(gpu) => gpu.$($call)*,
        }
    };
}

impl GpuDevice {
    pub fn process(&self) -> Option<&GpuProcess> {
        match self {
            Self::Embedded(_) => None,
            Self::Process(child) => Some(child),
        }
    }

    /// Asks the guest for another resolution.
    pub fn set_display_size(&self, size: DisplaySize) {
        delegate!(self.set_display_size(size));
    }

    /// Returns what Windows has drawn after a crash, which it never asks to have shown.
    pub fn blue_screen(&self) -> Option<Picture> {
        delegate!(self.blue_screen())
    }

    /// Returns what the guest has made the GPU hold.
    pub fn usage(&self) -> Usage {
        delegate!(self.usage())
    }

    pub(super) fn read_config(&self, offset: usize, data: &mut [u8]) {
        delegate!(self.read_config(offset, data));
    }

    pub(super) fn write_config(&self, offset: usize, data: &[u8]) {
        delegate!(self.write_config(offset, data));
    }

    pub(super) fn activate(&self, activation: Activation) {
        let Activation {
            features,
            memory,
            queues,
            interrupt,
            ..
        } = activation;
        let queues = queues.try_into().expect("there is a queue for each size");
        delegate!(self.activate(features, memory, queues, interrupt));
    }

    /// Returns the event that makes the GPU look at both its queues.
    pub(super) fn queue_event(&self) -> &EventFd {
        delegate!(self.notifier())
    }

    pub(super) fn notify(&self) {
        // The write only fails when the count is full, and then the GPU is due to wake anyway.
        let _ = self.queue_event().write(1);
    }

    /// Pauses a GPU that is active.
    pub(super) fn pause(&self) -> Result<(), StillBusy> {
        match self {
            Self::Embedded(gpu) => {
                gpu.suspend();
                if gpu.has_running_requests() {
                    return Err(StillBusy);
                }
                Ok(())
            }
            // A child cannot be suspended. It hears of no new requests, but still answers those
            // that it has.
            Self::Process(_) => Err(StillBusy),
        }
    }

    pub(super) fn resume(&self, memory: &GuestMemoryMmap) {
        match self {
            Self::Embedded(gpu) => gpu.resume(memory.clone()),
            Self::Process(_) => self.notify(),
        }
    }

    pub(super) fn reset(&self) {
        delegate!(self.reset());
    }
}
