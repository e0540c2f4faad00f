//! What the host tells the image at boot, and the lines that the image writes to its serial port.

use core::fmt;

use despina_driver::PciLayout;
use zerocopy::{Immutable, IntoBytes};

/// What the image draws.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoBytes, Immutable)]
#[repr(u64)]
pub enum Scene {
    /// One process draws lit, textured boxes and shows them.
    Cubes,
    /// A compositor and its applications, with a killed one and a change of resolution on the way.
    Desktop,
    /// One process draws with Direct3D 12, and a compositor shows that with Direct3D 11.
    D3d12,
}

/// Ways in which the cubes scene can misbehave, which show that the checks catch it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoBytes, Immutable)]
#[repr(u64)]
pub enum Sabotage {
    None,
    Hang,
    /// Only the checks of the picture can notice.
    SkipDepthTest,
    /// Only the host can notice.
    ShowAnotherTexture,
}

/// What goes wrong with the renderer in the recovery scene.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoBytes, Immutable)]
#[repr(u64)]
pub enum Fault {
    /// A program draws with a shader that never ends. This is only for a software GPU.
    Hang,
    // The host causes the others, by a signal to the renderer's process.
    Freeze,
    Crash,
    Kill,
}

impl Fault {
    const ALL: [Self; 4] = [Self::Hang, Self::Freeze, Self::Crash, Self::Kill];

    pub fn name(self) -> &'static str {
        match self {
            Self::Hang => "hang",
            Self::Freeze => "freeze",
            Self::Crash => "crash",
            Self::Kill => "kill",
        }
    }
}

/// The faults of the recovery scene: the first, then a crash, and then so many kills.
#[derive(Clone, Copy, Debug, IntoBytes, Immutable)]
#[repr(C)]
pub struct Faults {
    pub first: Fault,
    pub kills: u64,
}

/// What the image does once it has started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoBytes, Immutable)]
#[repr(u64)]
pub enum Task {
    Scene,
    Recovery,
    /// The recovery scene, with the disk, the network card and the TPM in use.
    Busy,
    Script,
    /// The image only says that it has started, and runs on.
    Nothing,
}

/// What the host passes to the image's entry point. Image and host come from one build, so the
/// layout may change freely.
#[derive(Clone, Debug, IntoBytes, Immutable)]
#[repr(C)]
pub struct BootInfo {
    pub task: Task,
    pub scene: Scene,
    pub sabotage: Sabotage,
    pub faults: Faults,
    /// The start and the end of the script.
    pub script: [u64; 2],
    /// The start and the end of the memory that the image may use.
    pub heap: [u64; 2],
    pub pci: PciLayout,
    /// The address of the GPU's virtio-mmio registers, or zero if it is on PCI.
    pub mmio_gpu: u64,
    /// The address of the serial port's transmit register.
    pub serial: u64,
    /// The address of the TPM's registers, if the machine has one.
    pub tpm: u64,
    /// On x86-64, the page where KVM publishes its clock during [`Task::Busy`].
    pub kvm_clock: u64,
    /// On x86-64, ACPI's sleep control register. ARM64 has PSCI instead.
    pub sleep_control: u64,
}

/// A line on the image's serial port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message<'a> {
    Progress(&'a str),
    /// Asks the host to ask for this resolution.
    Resize {
        width: u32,
        height: u32,
    },
    /// The guest is about to cause this fault, or asks the host to.
    Fault(Fault),
    /// After so many faults, a new compositor has drawn a right frame.
    Drawn {
        faults: u64,
    },
    /// The guest has checked a picture with this checksum, and put it on the screen.
    Passed {
        checksum: u64,
    },
    Failed(&'a str),
}

impl<'a> Message<'a> {
    /// Any line that is no other message is progress.
    pub fn parse(line: &'a str) -> Self {
        Self::parse_keyword(line).unwrap_or(Self::Progress(line))
    }

    fn parse_keyword(line: &'a str) -> Option<Self> {
        match line.split_once(' ')? {
            ("RESIZE", size) => {
                let (width, height) = size.split_once('x')?;
                Some(Self::Resize {
                    width: width.parse().ok()?,
                    height: height.parse().ok()?,
                })
            }
            ("FAULT", name) => {
                let mut faults = Fault::ALL.into_iter();
                faults.find(|fault| fault.name() == name).map(Self::Fault)
            }
            ("DRAWN", faults) => Some(Self::Drawn {
                faults: faults.parse().ok()?,
            }),
            ("PASSED", checksum) => Some(Self::Passed {
                checksum: u64::from_str_radix(checksum, 16).ok()?,
            }),
            ("FAILED", cause) => Some(Self::Failed(cause)),
            _ => None,
        }
    }
}

impl fmt::Display for Message<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Progress(text) => formatter.write_str(text),
            Self::Resize { width, height } => write!(formatter, "RESIZE {width}x{height}"),
            Self::Fault(fault) => write!(formatter, "FAULT {}", fault.name()),
            Self::Drawn { faults } => write!(formatter, "DRAWN {faults}"),
            Self::Passed { checksum } => write!(formatter, "PASSED {checksum:016x}"),
            Self::Failed(cause) => write!(formatter, "FAILED {cause}"),
        }
    }
}
