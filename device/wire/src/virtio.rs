//! What every virtio device has: status, features and the PCI transport (virtio 1.3, sections 2 and
//! 4.1).

/// The PCI vendor id of all virtio devices (section 4.1.2).
pub const PCI_VENDOR: u16 = 0x1af4;

/// A device's PCI id is this plus its virtio device type.
pub const PCI_DEVICE_BASE: u16 = 0x1040;

// The reserved feature bits (section 6).
pub const FEATURE_INDIRECT: u64 = 1 << 28;
pub const FEATURE_EVENT_INDEX: u64 = 1 << 29;
pub const FEATURE_VERSION_1: u64 = 1 << 32;
pub const FEATURE_RING_RESET: u64 = 1 << 40;

/// In place of an MSI-X vector: do not interrupt.
pub const NO_VECTOR: u16 = 0xffff;

open_flags! {
    /// The device status field (section 2.1).
    DeviceStatus {
        ACKNOWLEDGE = 1,
        DRIVER = 2,
        DRIVER_OK = 4,
        FEATURES_OK = 8,
        NEEDS_RESET = 64,
    }
}

/// The bits of the ISR byte (section 4.1.4.5).
pub mod isr {
    pub const QUEUE: u8 = 1;
    pub const CONFIG: u8 = 2;
}

/// What a vendor-specific PCI capability describes (section 4.1.4).
pub mod capability {
    pub const ID: u8 = 0x09;
    pub const COMMON: u8 = 1;
    pub const NOTIFY: u8 = 2;
    pub const ISR: u8 = 3;
    pub const DEVICE: u8 = 4;
    pub const PCI_ACCESS: u8 = 5;
    pub const SHARED_MEMORY: u8 = 8;
}

layouts! {
    /// `virtio_pci_cap`. The notify capability adds a multiplier, and the shared memory one the
    /// high halves of the offset and the length.
    Capability {
        id: u8,
        next: u8,
        size: u8,
        kind: u8,
        bar: u8,
        region_id: u8,
        padding: [u8; 2],
        offset: u32,
        length: u32,
    }

    /// `virtio_pci_common_cfg` (section 4.1.4.3).
    CommonConfig {
        device_feature_select: u32,
        device_feature: u32,
        driver_feature_select: u32,
        driver_feature: u32,
        config_msix_vector: u16,
        num_queues: u16,
        device_status: u8,
        config_generation: u8,
        queue_select: u16,
        queue_size: u16,
        queue_msix_vector: u16,
        queue_enable: u16,
        queue_notify_off: u16,
        queue_desc: u64,
        queue_driver: u64,
        queue_device: u64,
    }

    /// `virtq_desc` (section 2.7.5).
    Descriptor {
        address: u64,
        length: u32,
        flags: u16,
        next: u16,
    }
}

impl Descriptor {
    pub const NEXT: u16 = 1;
    pub const WRITE: u16 = 2;
}
