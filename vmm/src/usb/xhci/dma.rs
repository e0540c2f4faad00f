//! How the controller reads and writes its structures in guest memory, and what happens when it
//! cannot.

use vm_memory::{Bytes, GuestAddress, GuestMemoryError, GuestMemoryMmap};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The guest has broken a rule in a way that stops the whole controller (section 4.24.1).
#[derive(Debug, thiserror::Error)]
pub(super) enum ControllerError {
    #[error("a ring or a context is not in RAM")]
    Memory(#[from] GuestMemoryError),
    #[error("a ring's entries are chained without end")]
    EndlessChain,
}

pub(super) fn read<T: FromBytes + IntoBytes>(
    memory: &GuestMemoryMmap,
    address: u64,
) -> Result<T, ControllerError> {
    let mut value = T::new_zeroed();
    memory.read_slice(value.as_mut_bytes(), GuestAddress(address))?;
    Ok(value)
}

pub(super) fn write<T: IntoBytes + Immutable + ?Sized>(
    memory: &GuestMemoryMmap,
    address: u64,
    value: &T,
) -> Result<(), ControllerError> {
    memory.write_slice(value.as_bytes(), GuestAddress(address))?;
    Ok(())
}
