//! The sizes of a guest that have limits. Each type can only hold a value that works.

use std::ops::RangeInclusive;

/// The size of the GPU's hostmem window. It is a power of two, as a BAR's size must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostmemSize(u64);

impl HostmemSize {
    /// A guest process needs about 20 MiB. Above the upper limit, Triton would take offsets in the
    /// window for addresses.
    const LIMITS: RangeInclusive<u64> = 64 << 20..=16 << 30;

    pub fn new(bytes: u64) -> Option<Self> {
        let is_valid = bytes.is_power_of_two() && Self::LIMITS.contains(&bytes);
        is_valid.then_some(Self(bytes))
    }

    pub fn bytes(self) -> u64 {
        self.0
    }
}

impl Default for HostmemSize {
    /// Games have run out of a smaller window.
    fn default() -> Self {
        Self(8 << 30)
    }
}

/// The number of a guest's vCPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuCount(u8);

impl CpuCount {
    /// The GIC's address range holds this many redistributors.
    pub const MAX: u8 = 123;

    pub(crate) const ONE: Self = Self(1);

    pub fn new(count: u8) -> Option<Self> {
        (1..=Self::MAX).contains(&count).then_some(Self(count))
    }

    pub fn get(self) -> u8 {
        self.0
    }
}
