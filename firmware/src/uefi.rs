//! What stock EDK2 reads from the machine: items from fw_cfg and, on ARM64, a device tree in RAM.

use std::sync::Arc;

use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};

use crate::device_tree::{self, Reader};
use crate::{
    Architecture, Description, Entry, Error, Kernel, Layout, acpi, dword, size, smbios, x86_64,
};

/// The file that firmware reads before any ACPI table.
pub const TABLE_LOADER: &str = "etc/table-loader";

/// A device to boot from, by its PCI slot.
#[derive(Clone, Copy, Debug)]
pub enum BootDevice {
    Nvme { slot: u8 },
    Usb { slot: u8, port: u8 },
}

/// A name as fw_cfg's directory and the table loader hold it.
pub fn file_name(name: &str) -> [u8; 56] {
    std::array::from_fn(|index| name.as_bytes().get(index).copied().unwrap_or(0))
}

/// What fw_cfg serves.
#[derive(Default)]
pub struct Items {
    pub files: Vec<(&'static str, Vec<u8>)>,
    /// Shared, as it is large and every boot needs it.
    pub kernel: Arc<Kernel>,
    pub cpu_count: u16,
}

impl Items {
    pub fn new(machine: &Description, boot_order: &[BootDevice], kernel: Arc<Kernel>) -> Self {
        let path = |device: &BootDevice| match device {
            // Firmware knows NVMe by this name, whatever the device's ids.
            BootDevice::Nvme { slot } => format!("/pci@i0cf8/pci8086,5845@{slot:x}/namespace@1,0"),
            BootDevice::Usb { slot, port } => {
                format!("/pci@i0cf8/usb@{slot:x}/storage@{port:x}/channel@0/disk@0,0")
            }
        };
        let mut files = acpi::files(machine);
        files.extend(smbios::files(machine));
        if machine.architecture == Architecture::X86_64 {
            files.push(("etc/e820", memory_map(&machine.layout)));
        }
        if !boot_order.is_empty() {
            files.push((
                "bootorder",
                (boot_order.iter().map(path).collect::<Vec<_>>().join("\n") + "\0").into(),
            ));
        }
        // Without it, firmware waits some seconds for a key before it boots.
        files.push(("etc/boot-menu-wait", fields![0_u16]));
        // Nothing on our network serves a boot, and firmware would wait minutes to learn that.
        let network_switches = [
            "opt/org.tianocore/IPv4Support",
            "opt/org.tianocore/IPv6Support",
            "opt/org.tianocore/IPv4PXESupport",
            "opt/org.tianocore/IPv6PXESupport",
        ];
        files.extend(network_switches.map(|name| (name, b"n".into())));
        Self {
            files,
            kernel,
            cpu_count: machine.processors.ids.len().try_into().unwrap_or(u16::MAX),
        }
    }

    /// The small items that have fixed keys.
    pub fn fixed(&self) -> [(u16, Vec<u8>); 6] {
        const CPU_COUNT: u16 = 0x05;
        const KERNEL_SIZE: u16 = 0x08;
        const INITRD_SIZE: u16 = 0x0b;
        const HAS_BOOT_MENU: u16 = 0x0e;
        const CMDLINE_SIZE: u16 = 0x14;
        const CMDLINE: u16 = 0x15;
        let Kernel {
            image,
            initrd,
            cmdline,
        } = &*self.kernel;
        let cmdline = if image.is_empty() {
            Vec::new()
        } else {
            fields![**cmdline, 0_u8]
        };
        [
            (CPU_COUNT, fields![self.cpu_count]),
            (KERNEL_SIZE, fields![dword(image.len())]),
            (INITRD_SIZE, fields![dword(initrd.len())]),
            (HAS_BOOT_MENU, fields![1_u16]),
            (CMDLINE_SIZE, fields![dword(cmdline.len())]),
            (CMDLINE, cmdline),
        ]
    }

    /// The large ones.
    pub fn large(&self, key: u16) -> Option<&[u8]> {
        const KERNEL: u16 = 0x11;
        const INITRD: u16 = 0x12;
        match key {
            KERNEL => Some(&self.kernel.image),
            INITRD => Some(&self.kernel.initrd),
            _ => None,
        }
    }
}

fn memory_map(layout: &Layout) -> Vec<u8> {
    const RAM: u32 = 1;
    const RESERVED: u32 = 2;
    let entries = layout
        .ram_ranges()
        .map(|range| (range, RAM))
        .chain([(&x86_64::KVM_PAGES, RESERVED)]);
    entries
        .flat_map(|(range, kind)| fields![range.start, size(range), kind])
        .collect()
}

/// ARM64's firmware looks for a device tree at the very start of RAM.
pub fn load(memory: &GuestMemoryMmap, machine: &Description) -> Result<Entry, Error> {
    if machine.architecture == Architecture::Arm64 {
        let tree = device_tree::describe(machine, Reader::Firmware)?;
        memory.write_slice(&tree, GuestAddress(machine.layout.ram.start))?;
    }
    Ok(Entry::Reset)
}
