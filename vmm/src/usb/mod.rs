//! USB: an xHCI controller with a keyboard, a tablet and two CD drives.
//!
//! - `xhci` is the controller. It knows devices only through the trait in `device`.
//! - `emulated` implements that trait for every device of our own, with the standard requests and
//!   the `descriptors`. The wire formats are in `spec`.
//! - `hid` is the keyboard and the tablet.
//! - `storage` carries `scsi` commands to a `cd_drive`.

mod cd_drive;
mod descriptors;
mod device;
mod emulated;
mod hid;
mod scsi;
mod spec;
mod storage;
mod waker;
mod xhci;

use std::io;

use vm_memory::GuestMemoryMmap;

pub use self::cd_drive::CdDrive;
use self::emulated::EmulatedDevice;
use self::hid::Hid;
pub use self::hid::{Backlog, Buttons, Key, Keyboard, Locks, Pointer, Tablet};
use self::storage::Storage;
use self::waker::Waker;
use self::xhci::RootHub;
use crate::pci::{PciFunction, Wiring};

// Guests remember where their devices are, so these never change.
pub(crate) const DRIVE_PORTS: [u8; 2] = [1, 2];
const KEYBOARD_PORT: u8 = 5;
const TABLET_PORT: u8 = 6;

/// The host's side of the devices, which lasts across the guest's restarts. Its clones are the same
/// devices.
#[derive(Clone)]
pub struct UsbDevices {
    pub keyboard: Keyboard,
    pub tablet: Tablet,
    pub drives: [CdDrive; DRIVE_PORTS.len()],
    waker: Waker,
}

impl Default for UsbDevices {
    fn default() -> Self {
        let waker = Waker::default();
        Self {
            keyboard: Keyboard::new(waker.clone()),
            tablet: Tablet::new(waker.clone()),
            drives: DRIVE_PORTS.map(|_| CdDrive::new(waker.clone())),
            waker,
        }
    }
}

/// Makes the controller for one boot, with the devices on its ports.
pub(crate) fn function(
    wiring: Wiring,
    devices: &UsbDevices,
    memory: GuestMemoryMmap,
) -> io::Result<impl PciFunction + use<>> {
    let mut hub = RootHub::default();

    let keyboard = Hid::keyboard(&devices.keyboard);
    hub.attach(KEYBOARD_PORT, EmulatedDevice::new(KEYBOARD_PORT, keyboard));
    let tablet = Hid::tablet(&devices.tablet);
    hub.attach(TABLET_PORT, EmulatedDevice::new(TABLET_PORT, tablet));
    for (port, drive) in DRIVE_PORTS.into_iter().zip(&devices.drives) {
        let storage = Storage::new(drive, devices.waker.clone())?;
        hub.attach(port, EmulatedDevice::new(port, storage));
    }

    xhci::function(wiring, hub, &devices.waker, memory)
}
