//! A TPM 2.0. We have the registers, and swtpm has the rest.

mod crb;
mod headroom;
mod runner;
mod swtpm;

pub(crate) use self::crb::Crb;
pub use self::runner::Tpm;

/// For a command, and then for its response: what is left of a page after the registers.
const BUFFER_SIZE: u16 = 0xf80;
/// A tag, the size of the whole, and a command or response code.
const HEADER_SIZE: usize = 10;

/// Responses of our own, from the TPM library specification, part 2.
const WRONG_COMMAND_SIZE: [u8; HEADER_SIZE] = [0x80, 0x01, 0, 0, 0, 10, 0, 0, 0x01, 0x42];
const FAILURE: [u8; HEADER_SIZE] = [0x80, 0x01, 0, 0, 0, 10, 0, 0, 0x01, 0x01];

/// The size that a command or response claims, if it is possible.
fn claimed_size(message: &[u8]) -> Option<usize> {
    let size = u32::from_be_bytes(*message.get(2..)?.first_chunk()?) as usize;
    (HEADER_SIZE..=BUFFER_SIZE.into())
        .contains(&size)
        .then_some(size)
}
