//! Just enough of a driver for the machine's other devices, so that the test image can keep them
//! busy. They poll, and let their caller do something else while a request is under way.

mod network_card;
mod nvme;
mod tpm;

pub use network_card::NetworkCard;
pub use nvme::{Block, Disk};
pub use tpm::Tpm;
