//! What a guest is made of, and what lasts when it restarts.

use std::io;
use std::ops::{Range, RangeInclusive};
use std::process::Command;
use std::sync::Arc;

use despina_firmware::{Architecture, Kernel, Layout};
use despina_gpu::{Gpu, Renderer, ReservedWindow};
use despina_renderer::SharedMemory;
use despina_vhost_user::GpuProcess;
use uuid::Uuid;
use vm_memory::{FileOffset, GuestAddress, GuestMemoryMmap};

use crate::network::Network;
use crate::tpm::Tpm;
use crate::usb::UsbDevices;
use crate::{
    Clock, Flash, GpuDevice, NvmeDrive, Rom, Room, Screen, SerialOutput, Speaker, signals,
};

/// A power of two, as a BAR's size must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostmemSize(u64);

impl HostmemSize {
    /// A process needs about 20 MiB. Above the limit, Triton would take offsets for addresses.
    const LIMITS: RangeInclusive<u64> = 64 << 20..=16 << 30;

    pub fn new(bytes: u64) -> Option<Self> {
        (bytes.is_power_of_two() && Self::LIMITS.contains(&bytes)).then_some(Self(bytes))
    }

    pub fn bytes(self) -> u64 {
        self.0
    }
}

impl Default for HostmemSize {
    /// Games have run out of less.
    fn default() -> Self {
        Self(8 << 30)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuCount(u8);

impl CpuCount {
    /// As many as the GIC has room for.
    pub const MAX: u8 = 123;

    pub fn new(count: u8) -> Option<Self> {
        (1..=Self::MAX).contains(&count).then_some(Self(count))
    }

    pub fn get(self) -> u8 {
        self.0
    }
}

pub struct Uefi {
    pub code: Rom,
    pub variables: Flash,
    /// Unless it is empty, firmware starts this rather than a drive.
    pub kernel: Arc<Kernel>,
}

pub struct Hardware {
    /// Only the host's can run, but a board of either kind can be made and tested.
    pub architecture: Architecture,
    pub cpus: CpuCount,
    pub ram_size: u64,
    pub has_its: bool,
    pub uuid: Uuid,
    pub uefi: Option<Uefi>,
    pub gpu: Arc<GpuDevice>,
    pub screen: Screen,
    pub serial: SerialOutput,
    pub clock: Clock,
    pub disks: Vec<NvmeDrive>,
    pub usb: Option<UsbDevices>,
    pub network: Option<Arc<Network>>,
    pub speaker: Option<Arc<Speaker>>,
    pub tpm: Option<Arc<Tpm>>,
    pub room: Room,
    pub(crate) window: ReservedWindow,
}

impl Hardware {
    /// One CPU, the GPU, and a serial port that leads nowhere.
    pub fn new(
        ram_size: u64,
        hostmem: HostmemSize,
        renderers: Vec<Box<dyn Renderer>>,
    ) -> io::Result<Self> {
        let (window, screen) = (ReservedWindow::new(hostmem.0)?, Screen::default());
        let gpu = Gpu::new(
            renderers,
            Box::new(window.clone()),
            Box::new(screen.clone()),
        )?;
        Ok(Self::around(
            GpuDevice::Embedded(Arc::new(gpu)),
            window,
            screen,
            ram_size,
        ))
    }

    /// The same, with the GPU in the child that `command` starts.
    pub fn with_gpu_process(
        ram_size: u64,
        hostmem: HostmemSize,
        mut command: Command,
    ) -> io::Result<Self> {
        signals::block_in_child(&mut command);
        let (window, screen) = (ReservedWindow::new(hostmem.0)?, Screen::default());
        let gpu = GpuProcess::start(command, window.clone(), screen.clone())?;
        Ok(Self::around(
            GpuDevice::Process(gpu),
            window,
            screen,
            ram_size,
        ))
    }

    fn around(gpu: GpuDevice, window: ReservedWindow, screen: Screen, ram_size: u64) -> Self {
        Self {
            architecture: Architecture::HOST,
            cpus: CpuCount(1),
            ram_size,
            has_its: true,
            uuid: Uuid::nil(),
            uefi: None,
            gpu: Arc::new(gpu),
            screen,
            serial: SerialOutput::new(io::sink()),
            clock: Clock::utc(),
            disks: Vec::new(),
            usb: None,
            network: None,
            speaker: None,
            tpm: None,
            room: Room::default(),
            window,
        }
    }

    /// A child can only map a file, which hosts seldom give huge pages. So RAM is only one if there
    /// is a child.
    pub(crate) fn new_ram(&self, layout: &Layout) -> io::Result<GuestMemoryMmap> {
        let region = |range: &Range<u64>| {
            let size = range.end - range.start;
            let file = self
                .gpu
                .process()
                .map(|_| SharedMemory::sealed_file(size))
                .transpose()?;
            let file = file.map(|file| FileOffset::new(file, 0));
            Ok((
                GuestAddress(range.start),
                size.try_into().unwrap_or(usize::MAX),
                file,
            ))
        };
        let regions = layout
            .ram_ranges()
            .map(region)
            .collect::<io::Result<Vec<_>>>()?;
        GuestMemoryMmap::from_ranges_with_files(regions).map_err(io::Error::other)
    }

    /// Whether the guest has tried to change a disk, in any boot.
    pub(crate) fn has_written(&self) -> bool {
        self.disks.iter().any(|drive| drive.disk.writes() != 0)
    }

    /// Puts all that the guest has written on the host's disks, waiting for room if need be. One
    /// failure does not keep the others from it.
    pub(crate) fn flush(&self) -> io::Result<()> {
        let mut outcome = Ok(());
        for NvmeDrive { disk, .. } in &self.disks {
            let flushed = self.room.retry(disk.path(), || disk.flush());
            outcome = outcome.and(flushed);
        }
        if let Some(uefi) = &self.uefi {
            let flushed = uefi.variables.flush(&self.room);
            outcome = outcome.and(flushed);
        }
        outcome
    }
}
