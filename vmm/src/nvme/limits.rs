//! What this controller chooses where the specification leaves a choice. Its registers and its
//! identify data tell the driver, and its commands hold the driver to it.

/// The id of the one namespace.
pub(super) const NAMESPACE_ID: u32 = 1;
/// Blocks have 512 bytes, as in images made under QEMU.
pub(super) const BLOCK_SHIFT: u8 = 9;
/// The most that one command moves is this power of two of pages.
pub(super) const MAX_TRANSFER_SHIFT: u8 = 8;

/// How many I/O queues of each kind there can be.
pub(super) const IO_QUEUES: u16 = 64;
pub(super) const MAX_QUEUE_ENTRIES: u16 = 2048;
pub(super) const MAX_EVENT_REQUESTS: u8 = 4;

/// The drive's temperature, which never changes.
pub(super) const TEMPERATURE_KELVIN: u16 = 323;
pub(super) const WARNING_KELVIN: u16 = 343;
pub(super) const CRITICAL_KELVIN: u16 = 373;
