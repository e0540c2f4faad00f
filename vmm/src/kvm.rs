//! The KVM guest, as its devices see it.

#![expect(unsafe_code, reason = "gives host memory to the guest")]

use std::io;
use std::ops::Range;

use despina_gpu::{HostmemMapper, ReservedWindow};
use despina_renderer::guest_warn;
use kvm_bindings::{KVM_API_VERSION, KVM_MEM_READONLY, kvm_msi, kvm_userspace_memory_region};
use kvm_ioctls::{IoEventAddress, Kvm, NoDatamatch, VmFd};
use parking_lot::Mutex;
use vm_memory::{GuestMemoryBackend, GuestMemoryMmap, GuestMemoryRegion};
use vmm_sys_util::eventfd::EventFd;

use crate::arch::host;
use crate::events::{BootEnd, Exit, Stopper};
use crate::{Error, Hypervisor, Msi, PowerChange, Rom, doing};

/// The whole hostmem window is one slot, so KVM's limit on slots does not limit blobs.
const WINDOW_SLOT: u32 = 0;
const FIRST_RAM_SLOT: u32 = 1;
const FIRST_ROM_SLOT: u32 = 8;

pub(crate) fn open() -> Result<Kvm, Error> {
    let kvm = Kvm::new().map_err(|error| {
        let cause = io::Error::from(error);
        let remedy = match cause.kind() {
            io::ErrorKind::PermissionDenied => "Join the kvm group (sudo usermod -aG kvm $USER) and log in again",
            _ => "Turn virtualization on in the firmware, or pass the device to this container or virtual machine",
        };
        Error::NoKvm { cause, remedy }
    })?;
    // KVM's API, section 4.1.
    let is_known = u32::try_from(kvm.get_api_version()) == Ok(KVM_API_VERSION);
    is_known.then_some(kvm).ok_or(Error::Unsupported(
        "/dev/kvm does not speak version 12 of KVM's API",
    ))
}

/// Creating a guest fails if any signal arrives meanwhile, even one that only stops and continues
/// us.
pub(crate) fn despite_signals<T>(
    mut call: impl FnMut() -> Result<T, kvm_ioctls::Error>,
) -> Result<T, kvm_ioctls::Error> {
    loop {
        match call() {
            Err(error) if error.errno() == libc::EINTR => {}
            outcome => return outcome,
        }
    }
}

/// Its fields drop in order, so the guest is gone before its memory is.
pub(crate) struct Guest {
    pub(crate) vm: VmFd,
    pub(crate) stopper: Stopper,
    pci_windows: [Range<u64>; 2],
    ram: Mutex<Vec<GuestMemoryMmap>>,
    window: Mutex<Option<ReservedWindow>>,
    /// Each address that has had a ROM keeps its slot number.
    roms: Mutex<Vec<(u64, Option<Rom>)>>,
}

impl Guest {
    pub(crate) fn new(vm: VmFd, stopper: Stopper, pci_windows: [Range<u64>; 2]) -> Self {
        Self {
            vm,
            stopper,
            pci_windows,
            ram: Mutex::default(),
            window: Mutex::default(),
            roms: Mutex::default(),
        }
    }

    pub(crate) fn add_ram(&self, memory: &GuestMemoryMmap) -> Result<(), Error> {
        self.ram.lock().push(memory.clone());
        for (slot, region) in (FIRST_RAM_SLOT..).zip(memory.iter()) {
            // Huge pages spare the guest most of its second-stage faults. A host without them
            // refuses, harmlessly.
            // SAFETY: the advice changes no contents.
            unsafe { libc::madvise(region.as_ptr().cast(), region.size(), libc::MADV_HUGEPAGE) };
            // SAFETY: we keep the memory mapped for as long as the guest exists.
            unsafe {
                self.set_slot(
                    slot,
                    region.start_addr().0,
                    region.len(),
                    region.as_ptr(),
                    0,
                )
            }
            .map_err(doing("map RAM"))?;
        }
        Ok(())
    }

    /// # Safety
    /// The memory stays mapped until the slot is emptied, by a size of zero, and no Rust reference
    /// points into it.
    unsafe fn set_slot(
        &self,
        slot: u32,
        address: u64,
        size: u64,
        memory: *mut u8,
        flags: u32,
    ) -> Result<(), kvm_ioctls::Error> {
        let userspace_addr = memory.expose_provenance() as u64;
        let region = kvm_userspace_memory_region {
            slot,
            guest_phys_addr: address,
            memory_size: size,
            userspace_addr,
            flags,
        };
        // SAFETY: the caller promises it. KVM refuses slots that overlap.
        unsafe { self.vm.set_user_memory_region(region) }
    }
}

impl Hypervisor for Guest {
    fn set_line(&self, line: u32, is_high: bool) {
        if let Err(error) = self.vm.set_irq_line(host::kvm_line(line), is_high) {
            guest_warn!("interrupt line {line} cannot be set: {error}");
        }
    }

    fn send_msi(
        &self,
        Msi {
            address,
            data,
            requester,
        }: Msi,
    ) {
        let [address_lo, address_hi] = zerocopy::transmute!(address);
        let msi = kvm_msi {
            address_lo,
            address_hi,
            data,
            flags: host::MSI_FLAGS,
            devid: requester,
            ..Default::default()
        };
        if let Err(error) = self.vm.signal_msi(msi) {
            guest_warn!("an interrupt to {address:#x} is lost: {error}");
        }
    }

    fn change_power(&self, change: PowerChange) {
        self.stopper.stop(match change {
            PowerChange::Off => Exit::PoweredOff.into(),
            PowerChange::Reset => BootEnd::Restart,
        });
    }

    /// A BAR passes through addresses that nobody meant while its halves are written. There, the
    /// window is nowhere.
    fn place_window(&self, window: &ReservedWindow, address: Option<u64>) {
        let is_on_the_bus = |start: &u64| {
            self.pci_windows
                .iter()
                .any(|bus| bus.contains(start) && window.size() <= bus.end - start)
        };
        let mut placed = self.window.lock();
        if placed.is_some()
            // SAFETY: a slot of no size refers to no memory.
            && let Err(error) = unsafe { self.set_slot(WINDOW_SLOT, 0, 0, window.host_address(), 0) }
        {
            return guest_warn!("the hostmem window cannot be moved: {error}");
        }
        *placed = None;
        if let Some(address) = address.filter(is_on_the_bus) {
            // SAFETY: we keep the window for as long as the slot refers to it.
            match unsafe {
                self.set_slot(
                    WINDOW_SLOT,
                    address,
                    window.size(),
                    window.host_address(),
                    0,
                )
            } {
                Ok(()) => *placed = Some(window.clone()),
                Err(error) => {
                    guest_warn!("the hostmem window cannot be placed at {address:#x}: {error}")
                }
            }
        }
    }

    fn move_doorbell(&self, event: &EventFd, from: Option<u64>, to: Option<u64>) {
        let on_the_bus = |address: Option<u64>| {
            address
                .filter(|at| self.pci_windows.iter().any(|bus| bus.contains(at)))
                .map(IoEventAddress::Mmio)
        };
        let removed = on_the_bus(from)
            .map(|address| self.vm.unregister_ioevent(event, &address, NoDatamatch));
        let added =
            on_the_bus(to).map(|address| self.vm.register_ioevent(event, &address, NoDatamatch));
        for error in [removed, added]
            .into_iter()
            .flatten()
            .filter_map(Result::err)
        {
            guest_warn!("KVM cannot follow a doorbell, which is slower without: {error}");
        }
    }

    fn place_rom(&self, address: u64, rom: Option<&Rom>) {
        let mut roms = self.roms.lock();
        let index = roms
            .iter()
            .position(|(place, _)| *place == address)
            .unwrap_or_else(|| {
                roms.push((address, None));
                roms.len() - 1
            });
        let (slot, (memory, size)) = (
            FIRST_ROM_SLOT + u32::from(index.to_le_bytes()[0]),
            rom.map_or((std::ptr::null_mut(), 0), Rom::host_range),
        );
        // SAFETY: we keep the ROM for as long as the slot refers to it.
        match unsafe { self.set_slot(slot, address, size, memory, KVM_MEM_READONLY) } {
            Ok(()) => roms[index].1 = rom.cloned(),
            Err(error) => guest_warn!("the flash at {address:#x} cannot change its mode: {error}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_interrupted_call_is_made_again() {
        let mut errors = [libc::EINTR, libc::EINTR, libc::ENOMEM, libc::EINVAL]
            .map(kvm_ioctls::Error::new)
            .into_iter();
        assert_eq!(
            despite_signals(|| errors.next().map_or(Ok(()), Err))
                .unwrap_err()
                .errno(),
            libc::ENOMEM
        );
    }
}
