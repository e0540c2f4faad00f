//! What a loader is given to boot, and what it hands back to the VMM.

use std::ops::Range;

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
    /// At the reset vector, which is in the firmware's flash.
    Reset,
    /// As a C function of one argument. The VMM writes an identity mapping into `page_tables`.
    Program {
        start: u64,
        argument: u64,
        stack_top: u64,
        page_tables: Range<u64>,
    },
    /// By Linux's boot protocol for ARM64.
    Linux { start: u64, device_tree: u64 },
}
