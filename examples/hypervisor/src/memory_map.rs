//! Where the guest finds each device.

use std::ops::Range;

pub(crate) const SERIAL: u64 = 0x3000_0000;
pub(crate) const POWER_OFF: u64 = 0x3000_1000;
pub(crate) const GPU: Range<u64> = 0x3000_2000..0x3000_3000;
pub(crate) const HOSTMEM: u64 = 2 << 30;
pub(crate) const HOSTMEM_SIZE: u64 = 1 << 30;
