//! Notices that the Vulkan device is lost. It stays lost until the process ends.

#![expect(unsafe_code, reason = "asks DXVK for a device's state")]

use std::sync::atomic::{AtomicBool, Ordering};

use despina_wire::neptune::interfaces::Device5;
use parking_lot::Mutex;

use super::com::{Com, Ref};

#[derive(Default)]
pub(crate) struct Loss {
    has_happened: AtomicBool,
    /// DXVK's threads may be the only ones to learn of it, and they tell nobody.
    devices: Mutex<Vec<Com<Device5>>>,
}

impl Loss {
    #[inline]
    pub(crate) fn has_happened(&self) -> bool {
        self.has_happened.load(Ordering::Relaxed)
    }

    pub(super) fn declare(&self) {
        if !self.has_happened.swap(true, Ordering::Relaxed) {
            log::error!(
                "the GPU has been lost, and the guest has no Direct3D until Despina is restarted. The kernel's log \
                 (dmesg) may say why"
            );
        }
    }

    pub(super) fn watch(&self, device: Ref<'_, Device5>) {
        self.devices.lock().push(device.to_owned());
    }

    pub(super) fn stop_watching(&self, device: Ref<'_, Device5>) {
        self.devices
            .lock()
            .retain(|watched| watched.get().as_raw() != device.as_raw());
    }

    pub(crate) fn ask_all_devices(&self) {
        self.devices
            .lock()
            .iter()
            .for_each(|device| _ = self.ask(device.get()));
    }

    /// Returns whether a submission or a wait of this device has failed.
    pub(crate) fn ask(&self, device: Ref<'_, Device5>) -> bool {
        // SAFETY: the method takes nothing, and only reads an atomic, so any thread may call it.
        let has_failed = unsafe { device.get_device_removed_reason() }.is_failure();
        if has_failed {
            self.declare();
        }
        has_failed
    }
}
