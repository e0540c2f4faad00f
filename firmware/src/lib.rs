//! What guests boot from, and how the machine is described to them. It knows nothing of KVM.

/// Lays values end to end, in this CPU's byte order, which is that of every table here.
macro_rules! fields {
    ($($value:expr),* $(,)?) => {
        [$(zerocopy::IntoBytes::as_bytes(&$value)),*].concat()
    };
}

mod acpi;
pub mod arm64;
pub mod descriptors;
mod device_tree;
mod elf;
pub mod linux;
mod smbios;
pub mod test_image;
pub mod uefi;
pub mod variables;
pub mod x86_64;

use std::ops::Range;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is not in the expected format")]
    Malformed(&'static str),
    #[error("the guest has too little memory for what it boots")]
    TooLittleMemory,
    #[error("cannot describe the machine to the guest")]
    DeviceTree(#[from] vm_fdt::Error),
}

impl From<vm_memory::GuestMemoryError> for Error {
    fn from(_: vm_memory::GuestMemoryError) -> Self {
        Self::TooLittleMemory
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    Arm64,
    X86_64,
}

impl Architecture {
    pub const HOST: Self = if cfg!(target_arch = "aarch64") {
        Self::Arm64
    } else {
        Self::X86_64
    };
}

/// Where things are in the guest's address space.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub ram: Range<u64>,
    /// On x86-64, what does not fit below the devices.
    pub high_ram: Option<Range<u64>>,
    /// Empty where it is on ports.
    pub serial: Range<u64>,
    /// On x86-64 with no firmware, ACPI's sleep control register.
    pub sleep_control: Option<u64>,
    pub pci_config: Range<u64>,
    pub pci_low_window: Range<u64>,
    pub pci_high_window: Range<u64>,
}

impl Layout {
    pub fn ram_ranges(&self) -> impl Iterator<Item = &Range<u64>> {
        std::iter::once(&self.ram).chain(&self.high_ram)
    }

    fn last_pci_bus(&self) -> u8 {
        u8::try_from((size(&self.pci_config) >> 20) - 1).unwrap_or(u8::MAX)
    }
}

/// What the host's CPUs give the guest.
#[derive(Clone, Debug, Default)]
pub struct Processors {
    /// `MIDR_EL1`, or EAX and EDX of CPUID's leaf 1.
    pub model: u64,
    /// The affinity fields of each CPU's `MPIDR_EL1`, or its APIC id.
    pub ids: Vec<u64>,
    pub has_pmu: bool,
}

/// All that the guest is told of its machine.
#[derive(Clone, Debug)]
pub struct Description {
    pub architecture: Architecture,
    pub layout: Layout,
    pub processors: Processors,
    pub has_its: bool,
    pub has_tpm: bool,
    pub uuid: uuid::Uuid,
}

/// A Linux kernel and what it is started with.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    pub image: Vec<u8>,
    pub initrd: Vec<u8>,
    pub cmdline: String,
}

/// How the first CPU starts.
#[derive(Clone, Debug)]
pub enum Entry {
    /// Where the CPU starts by itself, in the firmware's flash.
    Reset,
    /// As a C function of one argument, with every address mapped to itself by tables that go in
    /// `page_tables`.
    Program {
        start: u64,
        argument: u64,
        stack_top: u64,
        page_tables: Range<u64>,
    },
    /// By Linux's boot protocol for ARM64.
    Linux { start: u64, device_tree: u64 },
}

fn size(range: &Range<u64>) -> u64 {
    range.end - range.start
}

/// For addresses and sizes of our own that are known to be small.
fn dword(value: impl TryInto<u32>) -> u32 {
    value.try_into().unwrap_or(u32::MAX)
}
