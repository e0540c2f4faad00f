//! The memory and devices of one boot, and which addresses reach which.

use std::ops::Range;
use std::sync::Arc;

use despina_firmware::uefi::BootDevice;
use despina_firmware::{Description, Processors};
use despina_gpu::ReservedWindow;
use despina_sandbox::Role;
use parking_lot::Mutex;
use vm_memory::GuestMemoryMmap;
use vmm_sys_util::eventfd::EventFd;

use crate::pci::{PciRoot, Slot};
use crate::platform::PowerButton;
use crate::registers::BusDevice;
use crate::virtio::VirtioPci;
use crate::{Error, Hardware, NvmeDrive, Rom, arch, nvme, sound, usb};

// Guests remember where their devices are, so these never change. Slots four apart share an interrupt line, and none
// shares the GPU's.
const GPU_SLOT: Slot = Slot(1);
const USB_SLOT: Slot = Slot(2);
const NETWORK_SLOT: Slot = Slot(3);
const SOUND_SLOT: Slot = Slot(6);
const DISK_SLOTS: [u8; NvmeDrive::MAX_COUNT] = [4, 7, 8, 10, 11, 12, 14, 15];

/// A message-signalled interrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Msi {
    pub address: u64,
    pub data: u32,
    /// The sender's bus, device and function.
    pub requester: u32,
}

/// What devices need from whatever runs the guest's CPUs.
pub trait Hypervisor: Send + Sync {
    /// Drives an interrupt line.
    fn set_line(&self, line: u32, is_high: bool);

    fn send_msi(&self, msi: Msi);

    /// Makes the window appear at an address, or nowhere.
    fn place_window(&self, window: &ReservedWindow, address: Option<u64>);

    /// Lets the guest read this memory at an address or, with none, sends reads there to the board again.
    fn place_rom(&self, address: u64, rom: Option<&Rom>);

    /// May have writes to an address signal the event without coming to the board, which would do the same.
    fn move_doorbell(&self, _event: &EventFd, _from: Option<u64>, _to: Option<u64>) {}
}

pub(crate) type Locked<T> = Mutex<Box<T>>;

pub struct Board {
    pub description: Description,
    pub memory: GuestMemoryMmap,
    pub(crate) power_button: Option<Arc<Mutex<PowerButton>>>,
    pci: PciRoot,
    devices: Vec<(Range<u64>, Locked<dyn BusDevice>)>,
}

impl Board {
    /// The hardware serves one board at a time.
    pub fn new(hardware: &Hardware, processors: Processors, hypervisor: Arc<dyn Hypervisor>) -> Result<Self, Error> {
        let layout = arch::layout(hardware);
        let memory = hardware.new_ram(layout.ram.start);
        let (has_its, has_tpm, uuid) = (hardware.has_its, hardware.tpm.is_some(), hardware.uuid);
        let mut board = Self {
            description: Description { layout, processors, has_its, has_tpm, uuid },
            memory: memory.map_err(|error| Error::Memory(error.to_string()))?,
            power_button: None,
            pci: PciRoot::new(hypervisor.clone(), arch::first_intx_line(hardware.architecture)),
            devices: Vec::new(),
        };
        despina_sandbox::within(Role::Device, || {
            let boot_order = board.add_pci_devices(hardware)?;
            arch::add_platform_devices(&mut board, hardware, &boot_order, hypervisor)
        })??;
        Ok(board)
    }

    /// Returns the drives in the order of booting. Disks come first: a blank one falls through to the installer, whose
    /// restarts then reach what it has installed.
    fn add_pci_devices(&mut self, hardware: &Hardware) -> Result<Vec<BootDevice>, Error> {
        let (pci, memory, mut boot_order) = (&mut self.pci, &self.memory, Vec::new());
        let window = Some(hardware.window.clone());
        pci.add(GPU_SLOT, VirtioPci::new(pci.wiring(GPU_SLOT), hardware.gpu.clone(), window, memory.clone()));
        if let Some(network) = &hardware.network {
            pci.add(NETWORK_SLOT, VirtioPci::new(pci.wiring(NETWORK_SLOT), network.clone(), None, memory.clone()));
        }
        if let Some(speaker) = &hardware.speaker {
            pci.add(SOUND_SLOT, sound::function(pci.wiring(SOUND_SLOT), speaker.clone(), memory.clone())?);
        }
        if hardware.disks.len() > DISK_SLOTS.len() {
            return Err(Error::Unsupported("a guest can have at most eight disks"));
        }
        for (drive, slot) in hardware.disks.iter().zip(DISK_SLOTS) {
            pci.add(Slot(slot), nvme::function(pci.wiring(Slot(slot)), drive.clone(), memory.clone())?);
            boot_order.push(BootDevice::Nvme { slot });
        }
        if let Some(devices) = &hardware.usb {
            pci.add(USB_SLOT, usb::function(pci.wiring(USB_SLOT), devices, memory.clone())?);
            boot_order.extend(usb::DRIVE_PORTS.map(|port| BootDevice::Usb { slot: USB_SLOT.0, port }));
        }
        Ok(boot_order)
    }

    pub(crate) fn add(&mut self, range: Range<u64>, device: impl BusDevice + 'static) {
        self.devices.push((range, Mutex::new(Box::new(device))));
    }

    /// Returns whether there is one.
    pub fn press_power_button(&self) -> bool {
        self.power_button.as_ref().map(|button| button.lock().press()).is_some()
    }

    /// Where there is nothing, every bit reads as one.
    pub fn read(&self, address: u64, data: &mut [u8]) {
        let pci_config = &self.description.layout.pci_config;
        data.fill(0);
        let is_claimed = match self.device_at(address) {
            Some((offset, device)) => {
                device.lock().read(offset, data);
                true
            }
            None if pci_config.contains(&address) => self.pci.read_config(address - pci_config.start, data),
            None => self.pci.read_bar(address, data),
        };
        if !is_claimed {
            data.fill(0xff);
        }
    }

    /// Where there is nothing, a write is ignored.
    pub fn write(&self, address: u64, data: &[u8]) {
        let pci_config = &self.description.layout.pci_config;
        match self.device_at(address) {
            Some((offset, device)) => device.lock().write(offset, data),
            None if pci_config.contains(&address) => self.pci.write_config(address - pci_config.start, data),
            None => self.pci.write_bar(address, data),
        }
    }

    fn device_at(&self, address: u64) -> Option<(u64, &Locked<dyn BusDevice>)> {
        let (range, device) = self.devices.iter().find(|(range, _)| range.contains(&address))?;
        Some((address - range.start, device))
    }
}
