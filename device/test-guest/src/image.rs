//! The guest as a program for a virtual CPU.

use std::io;
use std::ops::Range;

use despina_firmware::Layout;
use despina_firmware::test_image::{self, Job, RAM_SIZE};
use despina_test_image::{Sabotage, Scene};
use vm_memory::GuestMemoryMmap;

/// Where the guest finds its devices. It has no interrupts, and reaches them all through memory.
pub struct Machine {
    /// The guest writes its messages here, a byte at a time. The last begins `PASSED` or `FAILED`.
    pub serial: u64,
    /// On x86-64, the guest writes here when it has finished. On ARM64, it powers off by PSCI.
    pub power_off: u64,
    /// How it reaches the GPU.
    pub bus: Bus,
}

/// The GPU's transport.
pub enum Bus {
    /// The GPU is function 0 of a slot on bus 0, and the guest gives its BARs their addresses.
    Pci {
        /// The start of the configuration space, as ECAM.
        config: u64,
        /// Room for the registers' BARs, below 4 GiB.
        registers: Range<u64>,
        /// Room for the hostmem window's BAR.
        hostmem: Range<u64>,
    },
    /// The GPU's virtio-mmio registers start here.
    Mmio(u64),
}

/// How the CPU starts: in 64-bit mode, with floating point on, and all addresses mapped to
/// themselves.
pub struct Entry {
    /// The first instruction.
    pub start: u64,
    /// For `RDI` or `X0`.
    pub argument: u64,
    /// The end of the stack.
    pub stack_top: u64,
    /// The start of some free pages, for the page tables.
    pub page_tables: u64,
}

/// Copies the guest into [`RAM_SIZE`] bytes of fresh memory, which start at zero on x86-64 and at
/// 1 GiB on ARM64.
pub fn load(ram: &GuestMemoryMmap, machine: Machine) -> io::Result<Entry> {
    let ram_start = if cfg!(target_arch = "aarch64") {
        1 << 30
    } else {
        0
    };
    let mut layout = Layout {
        ram: ram_start..ram_start + RAM_SIZE,
        serial: machine.serial..machine.serial + 1,
        sleep_control: Some(machine.power_off),
        ..Layout::default()
    };
    let job = match machine.bus {
        Bus::Pci {
            config,
            registers,
            hostmem,
        } => {
            layout.pci_config.start = config;
            layout.pci_low_window = registers;
            layout.pci_high_window = hostmem;
            Job::Scene(Scene::Cubes, Sabotage::None)
        }
        Bus::Mmio(registers) => Job::CubesOnMmio(registers),
    };

    match test_image::load(ram, &layout, job).map_err(io::Error::other)? {
        despina_firmware::Entry::Program {
            start,
            argument,
            stack_top,
            page_tables,
            ..
        } => Ok(Entry {
            start,
            argument,
            stack_top,
            page_tables: page_tables.start,
        }),
        _ => unreachable!("the test image is a plain program"),
    }
}
