//! The host's side of an NVMe drive, which lasts across the guest's restarts.

use std::sync::Arc;

use crate::disk::Disk;

/// A disk, and the name by which the guest knows it.
#[derive(Clone)]
pub struct NvmeDrive {
    pub disk: Arc<Disk>,
    /// Up to 20 ASCII characters. Windows tells disks apart by it.
    pub serial: String,
}

impl NvmeDrive {
    pub const MAX_COUNT: usize = 8;
}
