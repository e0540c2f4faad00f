//! The power button, for which each architecture has its own ACPI device.

/// The host's side of a power button.
pub(crate) trait PowerButton: Send {
    fn press(&mut self);

    /// Whether the guest has yet to notice the last press.
    fn is_pending(&self) -> bool;
}
