//! A small KVM virtual machine monitor. It knows nothing of Neptune.
//!
//! [`Hardware`] is what a guest is made of, and lasts across its restarts. A [`Board`] is the
//! memory and the devices of one boot, and works without KVM. A [`Machine`] puts one board after
//! another in a KVM guest, and runs it.

mod arch;
mod board;
mod bus;
pub mod disk;
mod events;
mod hardware;
pub mod heap;
mod helper;
mod kvm;
mod machine;
pub mod network;
mod nvme;
mod pci;
mod platform;
mod registers;
mod room;
mod screen;
mod serial;
mod shutdown;
mod signals;
mod sound;
mod supervisor;
pub mod tpm;
pub mod usb;
mod vcpu;
mod virtio;
mod worker;

use std::io;
use std::path::PathBuf;

pub use board::{Board, Hypervisor, Msi, PowerChange};
pub use events::{EventLoop, Exit, Progress, Remote, Request, Ticket};
pub use hardware::{CpuCount, Hardware, HostmemSize, Uefi};
pub use helper::HelperError;
pub use machine::{Ending, Machine};
pub use nvme::NvmeDrive;
pub use platform::{Clock, Flash, Rom};
pub use room::{Room, is_lack_of_room};
pub use screen::{Screen, Watch};
pub use serial::SerialOutput;
pub use signals::Signals;
pub use sound::Speaker;
pub use virtio::GpuDevice;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot open /dev/kvm: {cause}. {remedy}")]
    NoKvm {
        cause: io::Error,
        remedy: &'static str,
    },
    #[error("KVM cannot {0}: {1}")]
    Kvm(&'static str, kvm_ioctls::Error),
    #[error(
        "the guest needs {needed} address bits, but this host's KVM offers {offered}. Use a smaller hostmem window or \
         less memory"
    )]
    AddressSpace { needed: u32, offered: u32 },
    #[error("cannot set up the guest's memory: {0}")]
    Memory(String),
    #[error("{0}")]
    Unsupported(&'static str),
    #[error("cannot save what the guest wrote")]
    Flush(#[source] io::Error),
    #[error("the guest was stopped while the host's disk was full, so its last writes to {} are not saved", room::list(.0))]
    Unsaved(Vec<PathBuf>),
    #[error(transparent)]
    Firmware(#[from] despina_firmware::Error),
    #[error(transparent)]
    Host(#[from] io::Error),
}

/// Says what KVM was asked to do when it failed.
fn doing(what: &'static str) -> impl FnOnce(kvm_ioctls::Error) -> Error {
    move |cause| Error::Kvm(what, cause)
}
