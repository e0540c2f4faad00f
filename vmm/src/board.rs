//! The memory and devices of one boot, and which addresses reach which.

use std::sync::Arc;

use despina_firmware::uefi::BootDevice;
use despina_firmware::{Description, Processors};
use despina_gpu::ReservedWindow;
use despina_sandbox::Role;
use parking_lot::Mutex;
use vm_memory::GuestMemoryMmap;
use vmm_sys_util::eventfd::EventFd;

use crate::bus::Bus;
use crate::pci::{PciRoot, Slot};
use crate::platform::Uptime;
use crate::virtio::VirtioPci;
use crate::{Error, Hardware, NvmeDrive, Rom, Room, arch, nvme, sound, usb};

// Guests remember where their devices are, so these never change. Slots four apart share an
// interrupt line, and none shares the GPU's.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PowerChange {
    Off,
    Reset,
}

/// What devices need from whatever runs the guest's CPUs.
pub trait Hypervisor: Send + Sync {
    /// Drives an interrupt line.
    fn set_line(&self, line: u32, is_high: bool);

    fn send_msi(&self, msi: Msi);

    /// Ends this boot, as the guest has asked.
    fn change_power(&self, change: PowerChange);

    /// Makes the window appear at an address, or nowhere.
    fn place_window(&self, window: &ReservedWindow, address: Option<u64>);

    /// Lets the guest read this memory at an address or, with none, sends reads there to the board
    /// again.
    fn place_rom(&self, address: u64, rom: Option<&Rom>);

    /// May have writes to an address signal the event without coming to the board, which would do
    /// the same.
    fn move_doorbell(&self, _event: &EventFd, _from: Option<u64>, _to: Option<u64>) {}
}

pub(crate) trait PowerButton: Send {
    fn press(&mut self);

    /// Whether the guest has yet to notice the last press.
    fn is_pending(&self) -> bool;
}

pub struct Board {
    pub description: Description,
    pub memory: GuestMemoryMmap,
    pub(crate) power_button: Option<Arc<Mutex<dyn PowerButton>>>,
    pub(crate) uptime: Uptime,
    pub(crate) room: Room,
    pub(crate) devices: Bus,
    pub(crate) ports: Bus,
    pub(crate) pci: Arc<PciRoot>,
}

impl Board {
    /// The hardware serves one board at a time.
    pub fn new(
        hardware: &Hardware,
        processors: Processors,
        hypervisor: Arc<dyn Hypervisor>,
    ) -> Result<Self, Error> {
        let layout = arch::layout(hardware);
        let memory = hardware
            .new_ram(&layout)
            .map_err(|error| Error::Memory(error.to_string()))?;
        let &Hardware {
            architecture,
            has_its,
            uuid,
            ..
        } = hardware;
        let description = Description {
            architecture,
            layout,
            processors,
            has_its,
            has_tpm: hardware.tpm.is_some(),
            uuid,
        };
        despina_sandbox::within(Role::Device, || {
            let mut pci = arch::pci_bridges(hardware, hypervisor.clone());
            let boot_order = add_pci_devices(&mut pci, hardware, &memory)?;
            let mut board = Self {
                description,
                memory,
                power_button: None,
                uptime: Uptime::default(),
                room: hardware.room.clone(),
                devices: Bus::default(),
                ports: Bus::default(),
                pci: Arc::new(pci),
            };
            arch::add_platform_devices(&mut board, hardware, boot_order, hypervisor)?;
            Ok(board)
        })?
    }

    /// Returns whether there is one.
    pub fn press_power_button(&self) -> bool {
        self.power_button
            .as_ref()
            .map(|button| button.lock().press())
            .is_some()
    }

    /// Where there is nothing, every bit reads as one.
    pub fn read(&self, address: u64, data: &mut [u8]) {
        data.fill(0);
        if !self.devices.read(address, data) && !self.pci.read(address, data) {
            data.fill(0xff);
        }
    }

    /// Where there is nothing, a write is ignored.
    pub fn write(&self, address: u64, data: &[u8]) {
        if !self.devices.write(address, data) {
            self.pci.write(address, data);
        }
    }

    /// As `read`, from x86's other address space.
    pub fn read_port(&self, port: u16, data: &mut [u8]) {
        data.fill(0);
        if !self.ports.read(port.into(), data) {
            data.fill(0xff);
        }
    }

    pub fn write_port(&self, port: u16, data: &[u8]) {
        self.ports.write(port.into(), data);
    }
}

/// Returns the drives in the order of booting. Disks come first: a blank one falls through to the
/// installer, whose restarts then reach what it has installed.
fn add_pci_devices(
    pci: &mut PciRoot,
    hardware: &Hardware,
    memory: &GuestMemoryMmap,
) -> Result<Vec<BootDevice>, Error> {
    let (window, mut boot_order) = (Some(hardware.window.clone()), Vec::new());
    let gpu = VirtioPci::new(
        pci.wiring(GPU_SLOT),
        hardware.gpu.clone(),
        window,
        memory.clone(),
    );
    pci.add(GPU_SLOT, gpu.sharing(hardware.screen.clone()));
    if let Some(network) = &hardware.network {
        pci.add(
            NETWORK_SLOT,
            VirtioPci::new(
                pci.wiring(NETWORK_SLOT),
                network.clone(),
                None,
                memory.clone(),
            ),
        );
    }
    if let Some(speaker) = &hardware.speaker {
        pci.add(
            SOUND_SLOT,
            sound::function(pci.wiring(SOUND_SLOT), speaker.clone(), memory.clone())?,
        );
    }
    if hardware.disks.len() > DISK_SLOTS.len() {
        return Err(Error::Unsupported("a guest can have at most eight disks"));
    }
    for (drive, slot) in hardware.disks.iter().zip(DISK_SLOTS) {
        pci.add(
            Slot(slot),
            nvme::function(
                pci.wiring(Slot(slot)),
                drive,
                &hardware.room,
                memory.clone(),
            )?,
        );
        boot_order.push(BootDevice::Nvme { slot });
    }
    if let Some(devices) = &hardware.usb {
        pci.add(
            USB_SLOT,
            usb::function(pci.wiring(USB_SLOT), devices, memory.clone())?,
        );
        boot_order.extend(usb::DRIVE_PORTS.map(|port| BootDevice::Usb {
            slot: USB_SLOT.0,
            port,
        }));
    }
    Ok(boot_order)
}
