//! Records that the Vulkan device is lost, as after a GPU hang or a driver reset.

use std::sync::atomic::{AtomicBool, Ordering};

/// Whether the device is lost. It stays lost until the process ends.
#[derive(Default)]
pub struct Loss {
    has_happened: AtomicBool,
}

impl Loss {
    /// Whether anyone has declared the loss.
    #[inline]
    pub fn has_happened(&self) -> bool {
        self.has_happened.load(Ordering::Relaxed)
    }

    /// Marks the device as lost, and tells the user the first time.
    pub fn declare(&self) {
        let was_known = self.has_happened.swap(true, Ordering::Relaxed);
        if !was_known {
            log::error!(
                "the GPU has been lost, and the guest has no Direct3D until Despina is restarted. \
                 The kernel's log (dmesg) may say why"
            );
        }
    }
}
