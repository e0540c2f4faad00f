//! What the host tells the image at boot, and the lines that the image writes to its serial port.

use core::fmt;

use despina_driver::PciLayout;
use zerocopy::{Immutable, IntoBytes};

use crate::Pixels;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoBytes, Immutable)]
#[repr(u64)]
pub enum Scene {
    /// One process draws lit, textured boxes and shows them.
    Cubes,
    /// A compositor and its applications, with a killed one and a change of resolution on the way.
    Desktop,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoBytes, Immutable)]
#[repr(u64)]
pub enum Task {
    Scene,
    Script,
    /// It only says that it has started, and runs on.
    Nothing,
}

/// The image's entry point gets its address. Image and host come from one build, so the layout may
/// change freely.
#[derive(Clone, Debug, IntoBytes, Immutable)]
#[repr(C)]
pub struct BootInfo {
    pub task: Task,
    pub scene: Scene,
    pub sabotage: Sabotage,
    /// Each is a start and an end.
    pub script: [u64; 2],
    pub heap: [u64; 2],
    pub pci: PciLayout,
    /// Zero if the GPU is on PCI.
    pub mmio_gpu: u64,
    /// Takes a byte to send.
    pub serial: u64,
    /// On x86-64, ACPI's sleep control register. ARM64 has PSCI instead.
    pub sleep_control: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message<'a> {
    Progress(&'a str),
    /// Asks the host to ask for this resolution.
    Resize {
        width: u32,
        height: u32,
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
        let special = || match line.split_once(' ')? {
            ("RESIZE", size) => {
                let (width, height) = size.split_once('x')?;
                Some(Self::Resize {
                    width: width.parse().ok()?,
                    height: height.parse().ok()?,
                })
            }
            ("PASSED", checksum) => Some(Self::Passed {
                checksum: u64::from_str_radix(checksum, 16).ok()?,
            }),
            ("FAILED", cause) => Some(Self::Failed(cause)),
            _ => None,
        };
        special().unwrap_or(Self::Progress(line))
    }
}

impl fmt::Display for Message<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Progress(text) => formatter.write_str(text),
            Self::Resize { width, height } => write!(formatter, "RESIZE {width}x{height}"),
            Self::Passed { checksum } => write!(formatter, "PASSED {checksum:016x}"),
            Self::Failed(cause) => write!(formatter, "FAILED {cause}"),
        }
    }
}

/// FNV-1a, a pixel at a time, over the size and the colours.
pub fn checksum(pixels: Pixels<'_>) -> u64 {
    let colours = pixels
        .bytes
        .as_chunks()
        .0
        .iter()
        .map(|pixel| u32::from_le_bytes(*pixel) & 0x00ff_ffff);
    let words = [pixels.width, pixels.height].into_iter().chain(colours);
    words.fold(0xcbf2_9ce4_8422_2325, |hash, word| {
        (hash ^ u64::from(word)).wrapping_mul(0x100_0000_01b3)
    })
}
