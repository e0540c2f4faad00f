//! USB: an xHCI controller with a keyboard, a tablet and two CD drives.

mod descriptors;
mod device;
mod hid;
mod input;
mod locks;
mod scsi;
mod storage;
mod tray;
mod xhci;

use std::io;
use std::sync::Arc;
use std::thread::Thread;

use parking_lot::Mutex;
use vm_memory::GuestMemoryMmap;

use self::device::Device;
use self::hid::Hid;
pub use self::input::{Backlog, Buttons, Key, Keyboard, Pointer, Tablet};
pub use self::locks::Locks;
use self::storage::Storage;
pub use self::tray::CdDrive;
use crate::pci::{PciFunction, Wiring};

// Guests remember where their devices are, so these never change.
pub(crate) const DRIVE_PORTS: [u8; 2] = [1, 2];
const KEYBOARD_PORT: u8 = 5;
const TABLET_PORT: u8 = 6;

/// The host's side of the devices. Its clones are the same devices.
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
        let drives = DRIVE_PORTS.map(|_| CdDrive::new(waker.clone()));
        Self {
            keyboard: Keyboard::new(waker.clone()),
            tablet: Tablet::new(waker.clone()),
            drives,
            waker,
        }
    }
}

/// Has the controller of the current boot look at its devices again.
#[derive(Clone, Default)]
struct Waker(Arc<Mutex<Option<Thread>>>);

impl Waker {
    fn wake(&self) {
        self.0.lock().iter().for_each(Thread::unpark);
    }
}

pub(crate) fn function(
    wiring: Wiring,
    devices: &UsbDevices,
    memory: GuestMemoryMmap,
) -> io::Result<impl PciFunction + use<>> {
    let mut attached = vec![
        Device::new(KEYBOARD_PORT, Hid::keyboard(&devices.keyboard)),
        Device::new(TABLET_PORT, Hid::tablet(&devices.tablet)),
    ];
    attached.extend(
        DRIVE_PORTS
            .iter()
            .zip(&devices.drives)
            .map(|(&port, drive)| Device::new(port, Storage::new(drive))),
    );
    xhci::function(wiring, attached, &devices.waker, memory)
}
