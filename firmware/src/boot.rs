//! What a loader is given to boot, and what it hands back to the VMM.

use std::ops::Range;
use std::sync::LazyLock;

/// A Linux kernel and what it is started with.
#[derive(Default)]
pub struct Kernel {
    pub image: Contents,
    pub initrd: Contents,
    pub cmdline: String,
}

type Read = Box<dyn FnOnce() -> Vec<u8> + Send>;

/// A file's bytes, which need not be read until a boot wants them. A resumed guest may never boot.
pub struct Contents {
    size: usize,
    bytes: LazyLock<Vec<u8>, Read>,
}

impl Contents {
    /// `read` is called at most once, on any thread.
    pub fn lazy(size: usize, read: impl FnOnce() -> Vec<u8> + Send + 'static) -> Self {
        Self {
            size,
            bytes: LazyLock::new(Box::new(read)),
        }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl From<Vec<u8>> for Contents {
    fn from(bytes: Vec<u8>) -> Self {
        Self::lazy(bytes.len(), || bytes)
    }
}

impl Default for Contents {
    fn default() -> Self {
        Vec::new().into()
    }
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
        /// On x86-64, a page for KVM's clock. The program lacks the privilege to ask for one.
        kvm_clock: Option<u64>,
    },
    /// By Linux's boot protocol for ARM64.
    Linux { start: u64, device_tree: u64 },
}
