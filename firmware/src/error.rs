//! The error that all of this crate's loaders return.

/// Why a guest could not be prepared for booting.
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
