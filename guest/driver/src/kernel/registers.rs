//! The virtio registers, accessed in the order and the widths that Windows's drivers use.

use alloc::rc::Rc;
use core::mem::offset_of;
use core::ops::Range;

use despina_wire::gpu::HOSTMEM_REGION;
use despina_wire::virtio::{Capability, CommonConfig, DeviceStatus, NO_VECTOR, capability};

use super::virtqueue::Virtqueue;
use super::{Function, mmio};
use crate::{Error, Platform, Result};

const MSIX_ID: u32 = 0x11;
const MSIX_ENABLE: u32 = 1 << 15;
/// The platform decides what an address means. These drivers tell messages apart by their data.
const MSIX_ADDRESS: u32 = 0xfee0_0000;

/// The offset and the width of a common register.
macro_rules! common {
    ($field:ident) => {
        (
            offset_of!(CommonConfig, $field) as u64,
            size_of_val(&CommonConfig::default().$field).min(4),
        )
    };
}

/// The addresses at which the capabilities put things.
#[derive(Clone)]
pub struct Registers {
    pub(super) platform: Rc<dyn Platform>,
    /// `None` on virtio-mmio.
    pub function: Option<Function>,
    pub common: u64,
    pub isr: u64,
    pub device: u64,
    pub hostmem: Range<u64>,
    notify: u64,
    notify_multiplier: u64,
}

impl Registers {
    pub fn locate(function: Function) -> Result<Self> {
        let find = |kind: u8| {
            let is_it = |&(id, at): &(u32, u64)| {
                id == capability::ID.into()
                    && function.read(at + offset_of!(Capability, kind) as u64, 1) == kind.into()
            };
            let (_, at) = function
                .capabilities()
                .filter(is_it)
                .last()
                .ok_or(Error::Device("lacks a capability"))?;
            let field = |offset: usize, size| function.read(at + offset as u64, size);
            let bar = function.bar_address(field(offset_of!(Capability, bar), 1).to_le_bytes()[0]);
            Ok::<_, Error>((
                at,
                bar + u64::from(field(offset_of!(Capability, offset), 4)),
            ))
        };
        let word = |at: u64, offset: usize| u64::from(function.read(at + offset as u64, 4));
        let (notify_at, notify) = find(capability::NOTIFY)?;
        let (hostmem_at, hostmem) = find(capability::SHARED_MEMORY)?;
        if function.read(hostmem_at + offset_of!(Capability, region_id) as u64, 1)
            != HOSTMEM_REGION.into()
        {
            return Err(Error::Device("has no hostmem window"));
        }
        let hostmem = hostmem + (word(hostmem_at, size_of::<Capability>()) << 32);
        let size = word(hostmem_at, offset_of!(Capability, length))
            | word(hostmem_at, size_of::<Capability>() + 4) << 32;
        Ok(Self {
            common: find(capability::COMMON)?.1,
            isr: find(capability::ISR)?.1,
            device: find(capability::DEVICE)?.1,
            hostmem: hostmem..hostmem + size,
            notify,
            notify_multiplier: word(notify_at, size_of::<Capability>()),
            platform: function.platform.clone(),
            function: Some(function),
        })
    }

    pub(super) fn on_mmio(platform: Rc<dyn Platform>, base: u64) -> Result<Self> {
        let (isr, device, notify) = (
            base + mmio::INTERRUPT_STATUS,
            base + mmio::CONFIG,
            base + mmio::QUEUE_NOTIFY,
        );
        let hostmem = mmio::find_hostmem(&*platform, base)?;
        Ok(Self {
            platform,
            function: None,
            common: base,
            isr,
            device,
            hostmem,
            notify,
            notify_multiplier: 0,
        })
    }

    /// Where this transport has a register, if it does.
    fn place(&self, (offset, size): (u64, usize), is_write: bool) -> Option<(u64, usize)> {
        let (offset, size) = if self.function.is_some() {
            (offset, size)
        } else {
            (mmio::place(offset, is_write)?, 4)
        };
        Some((self.common + offset, size))
    }

    fn get(&self, register: (u64, usize)) -> u32 {
        self.place(register, false)
            .map_or(0, |(address, size)| self.platform.read(address, size))
    }

    fn set(&self, register: (u64, usize), value: u32) {
        self.place(register, true)
            .into_iter()
            .for_each(|(address, size)| self.platform.write(address, size, value));
    }

    pub fn status(&self) -> DeviceStatus {
        DeviceStatus(self.get(common!(device_status)))
    }

    pub(super) fn add_status(&self, bit: DeviceStatus) {
        self.set(common!(device_status), (self.status() | bit).bits());
    }

    pub fn reset(&self) -> Result<()> {
        self.set(common!(device_status), 0);
        self.platform
            .wait(|| Ok(self.status().is_empty().then_some(())))
    }

    pub fn read_config(&self, offset: usize) -> u32 {
        self.platform.read(self.device + offset as u64, 4)
    }

    pub fn write_config(&self, offset: usize, value: u32) {
        self.platform.write(self.device + offset as u64, 4, value);
    }

    /// Has each of the three vectors send its own number, or turns MSI-X off.
    pub(super) fn set_up_msix(&self, is_enabled: bool) -> Result<()> {
        let Some(function) = &self.function else {
            return Ok(());
        };
        let (_, at) = function
            .capabilities()
            .find(|&(id, _)| id == MSIX_ID)
            .ok_or(Error::Device("lacks MSI-X"))?;
        let table = function.read(at + 4, 4);
        let table = function.bar_address(table.to_le_bytes()[0] & 7) + u64::from(table & !7);
        for vector in (0..3).filter(|_| is_enabled) {
            for (field, value) in (0..).step_by(4).zip([MSIX_ADDRESS, 0, vector, 0]) {
                function
                    .platform
                    .write(table + 16 * u64::from(vector) + field, 4, value);
            }
        }
        function.write(at + 2, 2, if is_enabled { MSIX_ENABLE } else { 0 });
        Ok(())
    }

    /// Accepts exactly `features`, and returns all that were offered.
    pub(super) fn negotiate(&self, features: u64) -> Result<u64> {
        self.add_status(DeviceStatus::ACKNOWLEDGE);
        self.add_status(DeviceStatus::DRIVER);
        let offered: u64 = zerocopy::transmute!([0, 1].map(|word| {
            self.set(common!(device_feature_select), word);
            self.get(common!(device_feature))
        }));
        let halves: [u32; 2] = zerocopy::transmute!(features & offered);
        for (word, half) in (0..).zip(halves) {
            self.set(common!(driver_feature_select), word);
            self.set(common!(driver_feature), half);
        }
        self.add_status(DeviceStatus::FEATURES_OK);
        if offered & features != features || !self.status().contains(DeviceStatus::FEATURES_OK) {
            return Err(Error::Device("lacks a feature"));
        }
        // The drivers do this on INTx too, and give up if it does not stick.
        self.set_vector(common!(config_msix_vector), 0)
            .map(|()| offered)
    }

    fn set_vector(&self, register: (u64, usize), vector: u16) -> Result<()> {
        self.set(register, vector.into());
        if self.get(register) == vector.into() {
            Ok(())
        } else {
            Err(Error::Device("refuses an MSI-X vector"))
        }
    }

    pub(super) fn set_up_queue(&self, index: u16, has_vector: bool) -> Result<Virtqueue> {
        if self.function.is_some() && self.get(common!(num_queues)) <= index.into() {
            return Err(Error::Device("lacks a queue"));
        }
        self.set(common!(queue_select), index.into());
        let size = self.get(common!(queue_size));
        let doorbell =
            self.notify + self.notify_multiplier * u64::from(self.get(common!(queue_notify_off)));
        let queue = Virtqueue::new(
            self.platform.clone(),
            index,
            size,
            (doorbell, if self.function.is_some() { 2 } else { 4 }),
        )?;
        self.set(common!(queue_size), size);
        let registers = [
            common!(queue_desc),
            common!(queue_driver),
            common!(queue_device),
        ];
        for ((offset, _), address) in registers.into_iter().zip(queue.addresses()) {
            let [low, high] = zerocopy::transmute!(address);
            self.set((offset, 4), low);
            self.set((offset + 4, 4), high);
        }
        if has_vector {
            self.set_vector(common!(queue_msix_vector), index + 1)?;
        }
        self.set(common!(queue_enable), 1);
        Ok(queue)
    }

    pub(super) fn release_queue_vector(&self, index: u16) -> Result<()> {
        self.set(common!(queue_select), index.into());
        self.set_vector(common!(queue_msix_vector), NO_VECTOR)
    }
}
