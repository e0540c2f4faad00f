//! The virtio registers, accessed in the order and the widths that Windows's drivers use.

use alloc::rc::Rc;
use core::mem::offset_of;
use core::ops::Range;

use despina_wire::gpu::HOSTMEM_REGION;
use despina_wire::virtio::{Capability, CommonConfig, DeviceStatus, NO_VECTOR, capability};

use super::mmio::{self, Access};
use super::pci::Function;
use super::virtqueue::{Doorbell, Virtqueue};
use crate::{Error, Platform, Result};

// Both drivers assign the MSI-X vectors in this way, and cannot do with fewer.
pub(super) const CONFIG_VECTOR: u16 = 0;
pub(super) const CONTROL_VECTOR: u16 = 1;
pub(super) const CURSOR_VECTOR: u16 = 2;

// The MSI-X capability and table (PCI Local Bus 3.0, section 6.8.2).
const MSIX_ID: u32 = 0x11;
const MSIX_MESSAGE_CONTROL: u64 = 2;
const MSIX_ENABLE: u32 = 1 << 15;
const MSIX_TABLE: u64 = 4;
const MSIX_TABLE_BIR: u8 = 0b111;
const MSIX_ENTRY_SIZE: u64 = 16;
const MSIX_ENTRY_ADDRESS_LOW: u64 = 0;
const MSIX_ENTRY_ADDRESS_HIGH: u64 = 4;
const MSIX_ENTRY_DATA: u64 = 8;
const MSIX_ENTRY_VECTOR_CONTROL: u64 = 12;
/// The platform decides what an address means. These drivers tell messages apart by their data.
const MSIX_ADDRESS: u32 = 0xfee0_0000;

// The fields that follow `virtio_pci_cap` in `virtio_pci_notify_cap` and in `virtio_pci_cap64`.
const NOTIFY_OFF_MULTIPLIER: usize = size_of::<Capability>();
const OFFSET_HI: usize = size_of::<Capability>();
const LENGTH_HI: usize = size_of::<Capability>() + 4;

/// A field of the common configuration structure. Of a 64-bit field, this is the low half.
#[derive(Clone, Copy)]
struct CommonRegister {
    offset: usize,
    size: usize,
}

macro_rules! common {
    ($field:ident) => {
        CommonRegister {
            offset: offset_of!(CommonConfig, $field),
            size: size_of_val(&CommonConfig::default().$field).min(4),
        }
    };
}

/// A virtio capability in a function's configuration space (virtio 1.3, section 4.1.4).
struct VirtioCapability<'a> {
    function: &'a Function,
    offset: u64,
}

impl<'a> VirtioCapability<'a> {
    /// If a kind occurs twice the later one counts, as it does for Triton.
    fn find(function: &'a Function, kind: u8) -> Result<Self> {
        let mut found = None;
        for (id, offset) in function.capabilities() {
            let candidate = Self { function, offset };
            if id == capability::ID.into() && candidate.byte(offset_of!(Capability, kind)) == kind {
                found = Some(candidate);
            }
        }
        found.ok_or(Error::Device("lacks a capability"))
    }

    fn byte(&self, field: usize) -> u8 {
        self.function
            .read(self.offset + field as u64, 1)
            .to_le_bytes()[0]
    }

    fn word(&self, field: usize) -> u64 {
        self.function.read(self.offset + field as u64, 4).into()
    }

    /// The address of the structure that the capability points to.
    fn address(&self) -> u64 {
        let bar = self.byte(offset_of!(Capability, bar));
        self.function.bar_address(bar) + self.word(offset_of!(Capability, offset))
    }
}

/// The addresses of the device's virtio structures, on either transport.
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
    /// Like `locate`, with the hostmem window.
    pub fn locate_gpu(function: Function) -> Result<Self> {
        let hostmem = VirtioCapability::find(&function, capability::SHARED_MEMORY)?;
        if hostmem.byte(offset_of!(Capability, region_id)) != HOSTMEM_REGION {
            return Err(Error::Device("has no hostmem window"));
        }
        let start = hostmem.address() + (hostmem.word(OFFSET_HI) << 32);
        let size = hostmem.word(offset_of!(Capability, length)) | hostmem.word(LENGTH_HI) << 32;
        Ok(Self {
            hostmem: start..start + size,
            ..Self::locate(function)?
        })
    }

    /// Follows the capabilities of a PCI function whose BARs have addresses.
    pub(crate) fn locate(function: Function) -> Result<Self> {
        let find = |kind| VirtioCapability::find(&function, kind);
        let notify = find(capability::NOTIFY)?;
        Ok(Self {
            common: find(capability::COMMON)?.address(),
            isr: find(capability::ISR)?.address(),
            device: find(capability::DEVICE)?.address(),
            hostmem: 0..0,
            notify: notify.address(),
            notify_multiplier: notify.word(NOTIFY_OFF_MULTIPLIER),
            platform: function.platform.clone(),
            function: Some(function),
        })
    }

    pub(super) fn on_mmio(platform: Rc<dyn Platform>, base: u64) -> Result<Self> {
        let hostmem = mmio::find_hostmem(&*platform, base)?;
        Ok(Self {
            platform,
            function: None,
            common: base,
            isr: base + mmio::INTERRUPT_STATUS,
            device: base + mmio::CONFIG,
            hostmem,
            notify: base + mmio::QUEUE_NOTIFY,
            notify_multiplier: 0,
        })
    }

    fn is_on_pci(&self) -> bool {
        self.function.is_some()
    }

    /// Reads a register. One that virtio-mmio does not have reads as zero there.
    fn get(&self, register: CommonRegister) -> u32 {
        if self.is_on_pci() {
            return self
                .platform
                .read(self.common + register.offset as u64, register.size);
        }
        match mmio::register_for(register.offset, Access::Read) {
            Some(offset) => self.platform.read(self.common + offset, 4),
            None => 0,
        }
    }

    /// Writes a register, if the transport has it.
    fn set(&self, register: CommonRegister, value: u32) {
        if self.is_on_pci() {
            let address = self.common + register.offset as u64;
            self.platform.write(address, register.size, value);
        } else if let Some(offset) = mmio::register_for(register.offset, Access::Write) {
            self.platform.write(self.common + offset, 4, value);
        }
    }

    /// Writes a 64-bit register in two halves, the low one first.
    fn set_u64(&self, register: CommonRegister, value: u64) {
        let [low, high] = zerocopy::transmute!(value);
        let high_register = CommonRegister {
            offset: register.offset + 4,
            ..register
        };
        self.set(register, low);
        self.set(high_register, high);
    }

    /// Reads the interrupt status, which clears it and lowers the INTx line.
    pub(super) fn read_isr(&self) -> u8 {
        self.platform.read(self.isr, 1).to_le_bytes()[0]
    }

    pub fn status(&self) -> DeviceStatus {
        DeviceStatus(self.get(common!(device_status)))
    }

    pub(crate) fn add_status(&self, bit: DeviceStatus) {
        self.set(common!(device_status), (self.status() | bit).bits());
    }

    pub fn reset(&self) -> Result<()> {
        self.set(common!(device_status), 0);
        self.platform.wait_until(|| Ok(self.status().is_empty()))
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
        let Some((_, msix)) = function.capabilities().find(|&(id, _)| id == MSIX_ID) else {
            return Err(Error::Device("lacks MSI-X"));
        };
        let location = function.read(msix + MSIX_TABLE, 4);
        let bar = location.to_le_bytes()[0] & MSIX_TABLE_BIR;
        let offset = location & !u32::from(MSIX_TABLE_BIR);
        let table = function.bar_address(bar) + u64::from(offset);

        if !is_enabled {
            function.write(msix + MSIX_MESSAGE_CONTROL, 2, 0);
            return Ok(());
        }
        for vector in [CONFIG_VECTOR, CONTROL_VECTOR, CURSOR_VECTOR] {
            let entry = table + MSIX_ENTRY_SIZE * u64::from(vector);
            let write = |field, value| self.platform.write(entry + field, 4, value);
            write(MSIX_ENTRY_ADDRESS_LOW, MSIX_ADDRESS);
            write(MSIX_ENTRY_ADDRESS_HIGH, 0);
            write(MSIX_ENTRY_DATA, vector.into());
            write(MSIX_ENTRY_VECTOR_CONTROL, 0);
        }
        function.write(msix + MSIX_MESSAGE_CONTROL, 2, MSIX_ENABLE);
        Ok(())
    }

    /// Accepts exactly `features`, and returns all that were offered.
    pub(crate) fn negotiate(&self, features: u64) -> Result<u64> {
        self.add_status(DeviceStatus::ACKNOWLEDGE);
        self.add_status(DeviceStatus::DRIVER);

        let mut offered = 0;
        for word in 0..2 {
            self.set(common!(device_feature_select), word);
            offered |= u64::from(self.get(common!(device_feature))) << (32 * word);
        }
        let accepted: [u32; 2] = zerocopy::transmute!(features & offered);
        for (word, bits) in (0..).zip(accepted) {
            self.set(common!(driver_feature_select), word);
            self.set(common!(driver_feature), bits);
        }

        self.add_status(DeviceStatus::FEATURES_OK);
        if offered & features != features || !self.status().contains(DeviceStatus::FEATURES_OK) {
            return Err(Error::Device("lacks a feature"));
        }
        // The drivers set this vector on INTx too, and give up if it does not read back.
        self.set_vector(common!(config_msix_vector), CONFIG_VECTOR)?;
        Ok(offered)
    }

    fn set_vector(&self, register: CommonRegister, vector: u16) -> Result<()> {
        self.set(register, vector.into());
        if self.get(register) != vector.into() {
            return Err(Error::Device("refuses an MSI-X vector"));
        }
        Ok(())
    }

    /// Makes a queue of the size that the device offers, and enables it.
    pub(crate) fn set_up_queue(&self, index: u16, vector: Option<u16>) -> Result<Virtqueue> {
        if self.is_on_pci() && self.get(common!(num_queues)) <= index.into() {
            return Err(Error::Device("lacks a queue"));
        }
        self.set(common!(queue_select), index.into());
        let size = self.get(common!(queue_size));
        let notify_offset = u64::from(self.get(common!(queue_notify_off)));
        let doorbell = Doorbell {
            address: self.notify + self.notify_multiplier * notify_offset,
            size: if self.is_on_pci() { 2 } else { 4 },
        };
        let queue = Virtqueue::new(self.platform.clone(), index, size, doorbell)?;

        self.set(common!(queue_size), size);
        self.set_u64(common!(queue_desc), queue.descriptor_table_address());
        self.set_u64(common!(queue_driver), queue.available_ring_address());
        self.set_u64(common!(queue_device), queue.used_ring_address());
        if let Some(vector) = vector {
            self.set_vector(common!(queue_msix_vector), vector)?;
        }
        self.set(common!(queue_enable), 1);
        Ok(queue)
    }

    pub(super) fn release_queue_vector(&self, index: u16) -> Result<()> {
        self.set(common!(queue_select), index.into());
        self.set_vector(common!(queue_msix_vector), NO_VECTOR)
    }
}
