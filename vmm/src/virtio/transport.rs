//! A virtio device's PCI function, with its BARs where QEMU has them on a GPU with a hostmem
//! window.

use std::mem::offset_of;
use std::sync::Arc;

use despina_gpu::{HostmemMapper, ReservedWindow};
use despina_wire::gpu::HOSTMEM_REGION;
use despina_wire::virtio::{Capability, CommonConfig, PCI_DEVICE_BASE, PCI_VENDOR, capability};
use vm_memory::GuestMemoryMmap;
use zerocopy::{FromBytes, IntoBytes};

use super::VirtioDevice;
use super::common::Common;
use super::signals::Signals;
use crate::pci::{
    Bar, BarKind, ConfigSpace, Identity, Interrupts, MsixLayout, PciFunction, Wiring,
};
use crate::{Hypervisor, Screen};

// There is no BAR 0, as Triton would set aside as much guest memory as it has.
const MSIX_BAR: Bar = Bar(1);
const REGISTER_BAR: Bar = Bar(2);
const WINDOW_BAR: Bar = Bar(4);

// Each has a page of the register BAR.
const PAGE: u32 = 0x1000;
const COMMON_PAGE: u32 = 0;
const ISR_PAGE: u32 = 1;
const DEVICE_PAGE: u32 = 2;
const NOTIFY_PAGE: u32 = 3;
const NOTIFY_MULTIPLIER: u32 = 4;

pub(crate) struct VirtioPci {
    config: ConfigSpace,
    common: Common,
    /// The capability through which the BARs can be reached without being mapped.
    access_capability: usize,
    hypervisor: Arc<dyn Hypervisor>,
    window: Option<ReservedWindow>,
    window_address: Option<u64>,
    register_address: Option<u64>,
}

fn capability_bytes(fields: Capability, extra: &[u32]) -> Vec<u8> {
    let size = (size_of::<Capability>() + size_of_val(extra)).to_le_bytes()[0];
    [
        Capability {
            id: capability::ID,
            size,
            ..fields
        }
        .as_bytes(),
        extra.as_bytes(),
    ]
    .concat()
}

impl VirtioPci {
    pub(crate) fn new(
        wiring: Wiring,
        device: Arc<dyn VirtioDevice>,
        window: Option<ReservedWindow>,
        memory: GuestMemoryMmap,
    ) -> Self {
        let description = device.description();
        let (pci_device, class) = (
            PCI_DEVICE_BASE + description.device_type,
            description.pci_class,
        );
        let mut config = ConfigSpace::new(Identity {
            vendor: PCI_VENDOR,
            device: pci_device,
            revision: 1,
            class,
        });
        let queues = description.queue_sizes.len();
        // One vector for configuration changes, and one for each queue.
        let msix = MsixLayout {
            bar: MSIX_BAR,
            table: 0,
            pending_bits: PAGE / 2,
            vectors: (1 + queues).to_le_bytes()[0],
        };
        config.add_bar(MSIX_BAR, BarKind::Memory32, PAGE.into());
        let hypervisor = wiring.hypervisor.clone();
        let interrupts = Interrupts::new(&mut config, wiring, msix);

        config.add_bar(REGISTER_BAR, BarKind::Prefetchable64, (4 * PAGE).into());
        for (kind, page, length, extra) in [
            (
                capability::COMMON,
                COMMON_PAGE,
                size_of::<CommonConfig>(),
                &[][..],
            ),
            (capability::ISR, ISR_PAGE, 1, &[]),
            (
                capability::DEVICE,
                DEVICE_PAGE,
                description.config_size,
                &[],
            ),
            (
                capability::NOTIFY,
                NOTIFY_PAGE,
                PAGE as usize,
                &[NOTIFY_MULTIPLIER],
            ),
        ] {
            let (offset, length) = (page * PAGE, length.try_into().unwrap_or(PAGE));
            let fields = Capability {
                kind,
                bar: REGISTER_BAR.0,
                offset,
                length,
                ..Capability::default()
            };
            config.add_capability(&capability_bytes(fields, extra), &[]);
        }
        let access = capability_bytes(
            Capability {
                kind: capability::PCI_ACCESS,
                ..Capability::default()
            },
            &[0],
        );
        let writable = Capability {
            bar: u8::MAX,
            offset: u32::MAX,
            length: u32::MAX,
            ..Capability::default()
        };
        let access_capability = config.add_capability(&access, writable.as_bytes());
        if let Some(window) = &window {
            config.add_bar(WINDOW_BAR, BarKind::Prefetchable64, window.size());
            let [length, length_high] = zerocopy::transmute!(window.size());
            let (kind, bar, region_id) = (capability::SHARED_MEMORY, WINDOW_BAR.0, HOSTMEM_REGION);
            let fields = Capability {
                kind,
                bar,
                region_id,
                length,
                ..Capability::default()
            };
            config.add_capability(&capability_bytes(fields, &[0, length_high]), &[]);
        }

        let common = Common::new(device, Arc::new(Signals::new(interrupts, queues)), memory);
        Self {
            config,
            common,
            access_capability,
            hypervisor,
            window,
            window_address: None,
            register_address: None,
        }
    }

    /// For the GPU, which leaves the screen to its boot framebuffer while firmware runs.
    pub(crate) fn sharing(mut self, screen: Screen) -> Self {
        self.common.screen = Some(screen);
        self
    }

    /// Tells the hypervisor where the window and the queues' doorbells have moved.
    fn follow_bars(&mut self) {
        let address_of = |wanted| {
            self.config
                .decoded_bars()
                .find(|(bar, _)| *bar == wanted)
                .map(|(_, at)| at.start)
        };
        let (window_address, register_address) = (address_of(WINDOW_BAR), address_of(REGISTER_BAR));
        // A device must not hear its doorbells while it is suspended or kept from firmware, so
        // those writes come to us.
        let hears_doorbells = self.config.is_bus_master() && self.common.device_has_queues();
        let register_address = register_address.filter(|_| hears_doorbells);
        if let Some(window) = self
            .window
            .as_ref()
            .filter(|_| window_address != self.window_address)
        {
            self.hypervisor.place_window(window, window_address);
        }
        if register_address != self.register_address {
            let device = &self.common.device;
            for (queue, _) in (0..).zip(device.description().queue_sizes) {
                let doorbell = |registers| {
                    registers + u64::from(NOTIFY_PAGE * PAGE + queue * NOTIFY_MULTIPLIER)
                };
                let (from, to) = (
                    self.register_address.map(doorbell),
                    register_address.map(doorbell),
                );
                self.hypervisor.move_doorbell(device.notifier(), from, to);
            }
        }
        (self.window_address, self.register_address) = (window_address, register_address);
    }

    /// If `register` is the access capability's data: the BAR, offset and width that the driver has
    /// chosen.
    fn indirect_access(&self, register: usize) -> Option<(Bar, u64, usize)> {
        let chosen = self
            .config
            .get::<{ size_of::<Capability>() }>(self.access_capability);
        let Capability {
            bar,
            offset,
            length,
            ..
        } = Capability::read_from_bytes(&chosen).ok()?;
        let is_data = register == self.access_capability + offset_of!(Capability, length) + 4;
        (is_data && [1, 2, 4].contains(&length)).then_some((
            Bar(bar),
            offset.into(),
            length as usize,
        ))
    }
}

/// The device outlasts its function, and the next boot must find it fresh.
impl Drop for VirtioPci {
    fn drop(&mut self) {
        self.common.device.reset();
    }
}

fn page_and_offset(offset: u64) -> (u32, u16) {
    (
        u32::try_from(offset / u64::from(PAGE)).unwrap_or(u32::MAX),
        (offset % u64::from(PAGE)).try_into().unwrap_or(0),
    )
}

impl PciFunction for VirtioPci {
    fn config(&self) -> &ConfigSpace {
        &self.config
    }

    fn read_config(&mut self, offset: usize, data: &mut [u8]) {
        if let Some((bar, offset, width)) = self.indirect_access(offset) {
            let width = width.min(data.len());
            return self.read_bar(bar, offset, &mut data[..width]);
        }
        self.config
            .set_interrupt_status(self.common.signals.lock().pci.wants_intx());
        self.config.read(offset, data);
    }

    fn write_config(&mut self, offset: usize, data: &[u8]) {
        if let Some((bar, offset, width)) = self.indirect_access(offset) {
            return self.write_bar(bar, offset, &data[..width.min(data.len())]);
        }
        let was_master = self.config.is_bus_master();
        self.config.write(offset, data);
        self.common.signals.lock().pci.follow(&self.config);
        self.follow_bars();
        if self.config.is_bus_master() != was_master {
            self.common.set_bus_master(!was_master);
        }
    }

    fn read_bar(&mut self, bar: Bar, offset: u64, data: &mut [u8]) {
        match (bar, page_and_offset(offset), data) {
            (MSIX_BAR, _, data) => self.common.signals.lock().pci.read_table(offset, data),
            (REGISTER_BAR, (COMMON_PAGE, offset), data) => self.common.read(offset.into(), data),
            (REGISTER_BAR, (ISR_PAGE, 0), [status, ..]) => {
                *status = self.common.signals.lock().take_isr()
            }
            (REGISTER_BAR, (DEVICE_PAGE, offset), data) => {
                self.common.device.read_config(offset.into(), data)
            }
            _ => {}
        }
    }

    fn write_bar(&mut self, bar: Bar, offset: u64, data: &[u8]) {
        match (bar, page_and_offset(offset)) {
            (MSIX_BAR, _) => self.common.signals.lock().pci.write_table(offset, data),
            (REGISTER_BAR, (COMMON_PAGE, offset)) => {
                self.common.write(offset.into(), data);
                self.follow_bars();
            }
            (REGISTER_BAR, (DEVICE_PAGE, offset)) => {
                self.common.device.write_config(offset.into(), data)
            }
            (REGISTER_BAR, (NOTIFY_PAGE, _)) => self.common.notify(),
            _ => {}
        }
    }
}
