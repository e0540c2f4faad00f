//! What a guest is made of: the parts that last when it restarts, from which each boot's board is
//! built.

use std::io;
use std::sync::Arc;

use despina_firmware::{Architecture, Kernel, Layout};
use despina_gpu::{Gpu, Renderer, ReservedWindow};
use despina_renderer::SharedMemory;
use uuid::Uuid;
use vm_memory::{FileOffset, GuestAddress, GuestMemoryMmap};

use crate::network::Network;
use crate::tpm::Tpm;
use crate::usb::UsbDevices;
use crate::virtio::VirtioDeviceFactory;
use crate::{
    AudioOutput, Clock, CpuCount, DiskSpace, Error, Flash, HostmemSize, NvmeDrive, Rom, Screen,
    SerialOutput,
};

/// UEFI firmware, and what it stores.
pub struct Uefi {
    pub code: Rom,
    pub variables: Flash,
    /// Unless this is empty, firmware starts it rather than a drive.
    pub kernel: Arc<Kernel>,
}

/// A guest's configuration, and the host's side of its devices.
pub struct Hardware {
    /// Only the host's architecture can run, but a board of either kind can be made and tested.
    pub architecture: Architecture,
    pub cpus: CpuCount,
    pub ram_size: u64,
    /// Whether RAM is in files, which another process can map. Hosts seldom give those huge pages.
    pub is_ram_shareable: bool,
    /// Whether an ARM64 guest has the GIC's Interrupt Translation Service, which MSI-X needs.
    pub has_its: bool,
    pub uuid: Uuid,
    pub uefi: Option<Uefi>,
    pub gpu: Arc<Gpu>,
    pub screen: Screen,
    pub serial: SerialOutput,
    pub clock: Clock,
    pub disks: Vec<NvmeDrive>,
    pub usb: Option<UsbDevices>,
    pub network: Option<Arc<Network>>,
    /// Virtio devices other than the GPU and the network card. There can be four.
    pub virtio_devices: Vec<VirtioDeviceFactory>,
    pub audio_output: Option<Arc<AudioOutput>>,
    pub tpm: Option<Arc<Tpm>>,
    pub disk_space: DiskSpace,
    /// The GPU's hostmem window.
    pub(crate) window: ReservedWindow,
}

impl Hardware {
    /// Makes a guest with one CPU, the GPU, and a serial port that leads nowhere.
    pub fn new(
        ram_size: u64,
        hostmem: HostmemSize,
        renderers: Vec<Box<dyn Renderer>>,
    ) -> io::Result<Self> {
        let window = ReservedWindow::new(hostmem.bytes())?;
        let screen = Screen::default();
        let gpu = Gpu::new(
            renderers,
            Box::new(window.clone()),
            Box::new(screen.clone()),
        )?;
        Ok(Self {
            architecture: Architecture::HOST,
            cpus: CpuCount::ONE,
            ram_size,
            is_ram_shareable: false,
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
            virtio_devices: Vec::new(),
            audio_output: None,
            tpm: None,
            disk_space: DiskSpace::default(),
            window,
        })
    }

    /// Allocates the RAM for one boot.
    pub(crate) fn new_ram(&self, layout: &Layout) -> Result<GuestMemoryMmap, Error> {
        self.map_ram(layout)
            .map_err(|error| Error::Memory(error.to_string()))
    }

    fn map_ram(&self, layout: &Layout) -> io::Result<GuestMemoryMmap> {
        let mut regions = Vec::new();
        for range in layout.ram_ranges() {
            let size = range.end - range.start;
            let file = if self.is_ram_shareable {
                Some(FileOffset::new(SharedMemory::sealed_file(size)?, 0))
            } else {
                None
            };
            let size = usize::try_from(size).unwrap_or(usize::MAX);
            regions.push((GuestAddress(range.start), size, file));
        }
        GuestMemoryMmap::from_ranges_with_files(regions).map_err(io::Error::other)
    }

    /// Whether the guest has tried to change a disk, in any boot.
    pub(crate) fn has_written(&self) -> bool {
        self.disks.iter().any(|drive| drive.disk.writes() != 0)
    }

    /// Puts all that the guest has written on the host's disks, waiting for space if need be. Every
    /// file is flushed even if one fails, and the first failure is returned.
    pub(crate) fn flush(&self) -> io::Result<()> {
        let mut outcome = Ok(());
        for NvmeDrive { disk, .. } in &self.disks {
            let flushed = self.disk_space.retry(disk.path(), || disk.flush());
            outcome = outcome.and(flushed);
        }
        if let Some(uefi) = &self.uefi {
            let flushed = uefi.variables.flush(&self.disk_space);
            outcome = outcome.and(flushed);
        }
        outcome
    }
}
