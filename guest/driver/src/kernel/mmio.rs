//! Where virtio-mmio has its registers (virtio 1.3, section 4.2.2). Windows has no driver for it;
//! the example hypervisor's guest uses it, and polls.

use core::mem::offset_of;
use core::ops::Range;

use despina_wire::gpu::{DEVICE_TYPE, HOSTMEM_REGION};
use despina_wire::virtio::CommonConfig;

use crate::{Error, Platform, Result};

pub(super) const QUEUE_NOTIFY: u64 = 0x50;
pub(super) const INTERRUPT_STATUS: u64 = 0x60;
pub(super) const CONFIG: u64 = 0x100;
const REGION_SELECT: u64 = 0xac;
const REGION_LENGTH: u64 = 0xb0;
const REGION_BASE: u64 = 0xb8;

/// The register that does the job of the one at this offset in PCI's common configuration.
pub(super) fn place(in_common: u64, is_write: bool) -> Option<u64> {
    let words = [
        (offset_of!(CommonConfig, device_feature), 0x10),
        (offset_of!(CommonConfig, device_feature_select), 0x14),
        (offset_of!(CommonConfig, driver_feature), 0x20),
        (offset_of!(CommonConfig, driver_feature_select), 0x24),
        (offset_of!(CommonConfig, queue_select), 0x30),
        (
            offset_of!(CommonConfig, queue_size),
            if is_write { 0x38 } else { 0x34 },
        ),
        (offset_of!(CommonConfig, queue_enable), 0x44),
        (offset_of!(CommonConfig, device_status), 0x70),
    ];
    let addresses = [
        (offset_of!(CommonConfig, queue_desc), 0x80),
        (offset_of!(CommonConfig, queue_driver), 0x90),
        (offset_of!(CommonConfig, queue_device), 0xa0),
    ];
    let halves = addresses
        .into_iter()
        .flat_map(|(pci, mmio)| [(pci, mmio), (pci + 4, mmio + 4)]);
    words
        .into_iter()
        .chain(halves)
        .find_map(|(pci, mmio)| (pci as u64 == in_common).then_some(mmio))
}

pub(super) fn find_hostmem(platform: &dyn Platform, base: u64) -> Result<Range<u64>> {
    if [0, 4, 8].map(|offset| platform.read(base + offset, 4))
        != [u32::from_le_bytes(*b"virt"), 2, DEVICE_TYPE.into()]
    {
        return Err(Error::Device("is not a GPU on virtio-mmio"));
    }
    platform.write(base + REGION_SELECT, 4, HOSTMEM_REGION.into());
    let wide = |offset| {
        u64::from(platform.read(base + offset, 4))
            | u64::from(platform.read(base + offset + 4, 4)) << 32
    };
    let start = wide(REGION_BASE);
    Ok(start
        ..start
            .checked_add(wide(REGION_LENGTH))
            .ok_or(Error::Device("has no hostmem window"))?)
}
