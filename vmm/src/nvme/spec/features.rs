//! The arguments of Get Features and Set Features (sections 5.13 and 5.21).

use bitfield_struct::bitfield;

/// Feature identifiers.
pub(crate) mod feature {
    pub(crate) const ARBITRATION: u8 = 0x01;
    pub(crate) const POWER_MANAGEMENT: u8 = 0x02;
    pub(crate) const TEMPERATURE_THRESHOLD: u8 = 0x04;
    pub(crate) const ERROR_RECOVERY: u8 = 0x05;
    pub(crate) const VOLATILE_WRITE_CACHE: u8 = 0x06;
    pub(crate) const NUMBER_OF_QUEUES: u8 = 0x07;
    pub(crate) const INTERRUPT_COALESCING: u8 = 0x08;
    pub(crate) const INTERRUPT_VECTOR_CONFIGURATION: u8 = 0x09;
    pub(crate) const WRITE_ATOMICITY: u8 = 0x0a;
    pub(crate) const ASYNC_EVENT_CONFIGURATION: u8 = 0x0b;
}

/// Which of a feature's values Get Features returns.
pub(crate) mod select {
    pub(crate) const CURRENT: u8 = 0;
    pub(crate) const DEFAULT: u8 = 1;
    pub(crate) const SAVED: u8 = 2;
    pub(crate) const SUPPORTED_CAPABILITIES: u8 = 3;
}

/// One of a feature's supported capabilities.
pub(crate) const CHANGEABLE: u32 = 1 << 2;
/// The value of Arbitration that sets no limit on a burst.
pub(crate) const UNLIMITED_BURST: u32 = 0b111;
/// In the value of Volatile Write Cache.
pub(crate) const WRITE_CACHE_ENABLE: u32 = 1;
/// In the value of Power Management.
pub(crate) const POWER_STATE_MASK: u32 = 0x1f;
/// In the value of Error Recovery: reading a deallocated block is an error.
pub(crate) const DEALLOCATED_BLOCK_ERROR: u32 = 1 << 16;

/// Dword 10 of both commands. Dword 11 holds the feature's value.
#[bitfield(u32)]
pub(crate) struct FeaturesCdw10 {
    pub(crate) feature_id: u8,
    /// Only Get Features has this field.
    #[bits(3)]
    pub(crate) select: u8,
    #[bits(20)]
    __: u32,
    /// Only Set Features has this field.
    pub(crate) save: bool,
}

/// The value of Temperature Threshold (section 5.21.1.4).
#[bitfield(u32)]
pub(crate) struct TemperatureThreshold {
    pub(crate) kelvin: u16,
    #[bits(4)]
    pub(crate) sensor: u8,
    #[bits(2)]
    pub(crate) threshold_type: u16,
    #[bits(10)]
    __: u16,
}

impl TemperatureThreshold {
    pub(crate) const COMPOSITE_SENSOR: u8 = 0;
    pub(crate) const ALL_SENSORS: u8 = 0xf;
    pub(crate) const OVER: u16 = 0;
    pub(crate) const UNDER: u16 = 1;
}

/// The value of Number of Queues (section 5.21.1.7). Both numbers count from zero.
#[bitfield(u32)]
pub(crate) struct NumberOfQueues {
    pub(crate) submission_queues: u16,
    pub(crate) completion_queues: u16,
}

/// The value of Interrupt Vector Configuration (section 5.21.1.9).
#[bitfield(u32)]
pub(crate) struct InterruptVectorConfiguration {
    pub(crate) vector: u16,
    __: u16,
}
