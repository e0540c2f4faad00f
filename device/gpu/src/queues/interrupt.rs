//! The device's interrupts, which the transport delivers.

/// How the device gets the guest's attention. The methods are called from any thread, and must not
/// call the device.
pub trait Interrupt: Send + Sync {
    /// The device has put replies on this queue.
    fn queue_used(&self, queue: u16);

    /// The device's configuration space has changed.
    fn config_changed(&self);

    /// The driver has broken a queue, which is no longer served. The transport sets
    /// `DEVICE_NEEDS_RESET`.
    fn needs_reset(&self);
}
