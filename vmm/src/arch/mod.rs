//! All that differs by CPU. Each folder has a board, which can be made on any host, and a `kvm`
//! module for its own kind of host. Those two modules offer the same items.

mod arm64;
mod x86_64;

use std::ops::Range;
use std::sync::Arc;

use despina_firmware::uefi::BootDevice;
use despina_firmware::{Architecture, Layout};
use despina_gpu::HostmemMapper;
use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};

#[cfg(target_arch = "aarch64")]
pub(crate) use self::arm64::kvm as host;
#[cfg(target_arch = "x86_64")]
pub(crate) use self::x86_64::kvm as host;
use crate::pci::{Bridge, PciRoot};
use crate::{Board, Error, Hardware, Hypervisor};

const GIB: u64 = 1 << 30;

pub(crate) fn layout(hardware: &Hardware) -> Layout {
    match hardware.architecture {
        Architecture::Arm64 => arm64::layout(hardware.ram_size, hardware.window.size()),
        Architecture::X86_64 => x86_64::layout(hardware),
    }
}

/// The addresses at which a BAR can work.
pub(crate) fn bar_addresses(hardware: &Hardware) -> [Range<u64>; 2] {
    let Layout {
        pci_low_window,
        pci_high_window,
        ..
    } = layout(hardware);
    match (hardware.architecture, &hardware.uefi) {
        // OVMF chooses its own window, which may be at the very top.
        (Architecture::X86_64, Some(_)) => [pci_low_window, 4 * GIB..1 << 52],
        _ => [pci_low_window, pci_high_window],
    }
}

/// A PCI bus that has no devices yet.
pub(crate) fn pci_bridges(hardware: &Hardware, hypervisor: Arc<dyn Hypervisor>) -> PciRoot {
    let first_line = match (hardware.architecture, &hardware.uefi) {
        (Architecture::X86_64, Some(_)) => return x86_64::chipset::bridges(hypervisor),
        (Architecture::X86_64, None) => despina_firmware::x86_64::FIRST_INTX_LINE,
        (Architecture::Arm64, _) => despina_firmware::arm64::FIRST_INTX_LINE,
    };
    PciRoot::new(
        Bridge::generic_host(layout(hardware).pci_config),
        hypervisor,
        first_line,
    )
}

/// Adds the devices that are not on PCI.
pub(crate) fn add_platform_devices(
    board: &mut Board,
    hardware: &Hardware,
    boot_order: Vec<BootDevice>,
    hypervisor: Arc<dyn Hypervisor>,
) -> Result<(), Error> {
    match hardware.architecture {
        Architecture::Arm64 => {
            arm64::add_platform_devices(board, hardware, &boot_order, hypervisor)
        }
        Architecture::X86_64 => {
            x86_64::add_platform_devices(board, hardware, boot_order, hypervisor)?
        }
    }
    Ok(())
}

/// The addresses for 64-bit BARs, just above RAM so that hosts with few address bits can reach
/// them. It has room for the hostmem window and as much again, so the window fits at its natural
/// alignment wherever the other BARs go.
fn high_window(ram_end: u64, hostmem_size: u64) -> Range<u64> {
    let alignment = hostmem_size.max(GIB);
    let start = ram_end.max(4 * GIB).next_multiple_of(alignment);
    start..start + 2 * alignment
}

fn address_bits(layout: &Layout) -> u32 {
    layout.pci_high_window.end.next_power_of_two().ilog2()
}

fn write_table(
    memory: &GuestMemoryMmap,
    address: u64,
    entries: impl Iterator<Item = u64>,
) -> Result<(), Error> {
    let bytes: Vec<u8> = entries.flat_map(u64::to_le_bytes).collect();
    memory
        .write_slice(&bytes, GuestAddress(address))
        .map_err(|error| Error::Memory(error.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_guest_fits_a_host_with_36_address_bits() {
        let layout = arm64::layout(16 * GIB, 8 * GIB);
        assert_eq!(
            (address_bits(&layout), layout.pci_high_window),
            (36, 24 * GIB..40 * GIB)
        );
        assert_eq!(
            [512, 1 << 17].map(|size| address_bits(&arm64::layout(size * GIB, 16 * GIB))),
            [40, 48]
        );
    }
}
