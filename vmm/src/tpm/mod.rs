//! A TPM 2.0. We have the registers, and swtpm has the rest.
//!
//! `crb` is what the guest sees. It queues commands for the thread in `runner`, which passes them
//! to `swtpm` once the `space_probe` finds that the state could be saved. The wire formats are in
//! `spec`.

mod crb;
mod runner;
mod space_probe;
mod spec;
mod swtpm;

pub(crate) use self::crb::Crb;
pub use self::runner::Tpm;
