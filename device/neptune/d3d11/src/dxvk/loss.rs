//! Learns from DXVK that the Vulkan device is lost.
//!
//! DXVK's threads may be the only ones to meet the loss, and they tell nobody. They only change
//! what `GetDeviceRemovedReason` returns, so we poll that.

#![expect(unsafe_code, reason = "asks DXVK for a device's state")]

use despina_vulkan::Loss;
use despina_wire::neptune::interfaces::Device5;
use parking_lot::Mutex;

use super::com::{Com, Ref};

/// The GPU's [`Loss`], and the devices that may know of it first.
pub(crate) struct LossMonitor {
    loss: &'static Loss,
    devices: Mutex<Vec<Com<Device5>>>,
}

impl LossMonitor {
    pub(super) fn new(loss: &'static Loss) -> Self {
        Self {
            loss,
            devices: Mutex::default(),
        }
    }

    /// Whether the loss is known. This polls nothing.
    #[inline]
    pub(crate) fn has_happened(&self) -> bool {
        self.loss.has_happened()
    }

    pub(super) fn watch(&self, device: Ref<'_, Device5>) {
        self.devices.lock().push(device.to_owned());
    }

    pub(super) fn stop_watching(&self, device: Ref<'_, Device5>) {
        let mut devices = self.devices.lock();
        devices.retain(|watched| watched.as_raw() != device.as_raw());
    }

    pub(crate) fn poll_all_devices(&self) {
        for device in self.devices.lock().iter() {
            self.poll(device.get());
        }
    }

    /// Returns whether a submission or a wait of this device has failed, which counts as a loss.
    pub(crate) fn poll(&self, device: Ref<'_, Device5>) -> bool {
        // SAFETY: the method takes nothing, and only reads an atomic, so any thread may call it.
        let reason = unsafe { device.get_device_removed_reason() };
        if reason.is_failure() {
            self.loss.declare();
        }
        reason.is_failure()
    }
}
