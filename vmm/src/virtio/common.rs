//! The common configuration registers (virtio 1.3, section 4.1.4.3).

use std::mem::offset_of;
use std::sync::Arc;

use despina_gpu::Interrupt;
use despina_renderer::guest_warn;
use despina_wire::virtio::{CommonConfig, DeviceStatus, FEATURE_VERSION_1, NO_VECTOR};
use virtio_queue::{Queue, QueueT};
use vm_memory::{GuestAddress, GuestMemoryMmap};
use zerocopy::IntoBytes;

use super::VirtioDevice;
use super::firmware::Refusal;
use super::signals::Signals;
use crate::Screen;
use crate::registers::{flag, read_registers, write_registers};

#[derive(Clone, Copy, Default)]
struct QueueSetup {
    max_size: u16,
    size: u16,
    is_enabled: bool,
    /// Of the descriptor table, the available ring and the used ring.
    addresses: [u64; 3],
}

impl QueueSetup {
    /// A queue that is not enabled is never ready, whatever else has been written.
    fn build(&self) -> Result<Queue, virtio_queue::Error> {
        let mut queue = Queue::new(self.max_size)?;
        if self.is_enabled {
            let [table, available, used] = self.addresses.map(GuestAddress);
            queue.try_set_size(self.size)?;
            queue.try_set_desc_table_address(table)?;
            queue.try_set_avail_ring_address(available)?;
            queue.try_set_used_ring_address(used)?;
            queue.set_ready(true);
        }
        Ok(queue)
    }
}

/// What the driver has written since the last reset.
#[derive(Default)]
struct Written {
    status: u8,
    device_feature_select: u32,
    driver_feature_select: u32,
    driver_features: [u32; 2],
    queue_select: u16,
    queues: Vec<QueueSetup>,
    is_suspended: bool,
}

impl Written {
    fn new(queue_sizes: &[u16]) -> Self {
        let queues = queue_sizes.iter().map(|&size| QueueSetup {
            max_size: size,
            size,
            ..QueueSetup::default()
        });
        Self {
            queues: queues.collect(),
            ..Self::default()
        }
    }

    fn is_live(&self) -> bool {
        DeviceStatus(self.status.into())
            .contains(DeviceStatus::FEATURES_OK | DeviceStatus::DRIVER_OK)
    }
}

pub(super) struct Common {
    pub(super) device: Arc<dyn VirtioDevice>,
    pub(super) signals: Arc<Signals>,
    memory: GuestMemoryMmap,
    written: Written,
    /// Only the GPU has one.
    pub(super) screen: Option<Screen>,
    /// While there is one, the device is not active.
    refusal: Option<Refusal>,
}

impl Common {
    pub(super) fn new(
        device: Arc<dyn VirtioDevice>,
        signals: Arc<Signals>,
        memory: GuestMemoryMmap,
    ) -> Self {
        let written = Written::new(device.description().queue_sizes);
        Self {
            device,
            signals,
            memory,
            written,
            screen: None,
            refusal: None,
        }
    }

    /// Whether notifications are for the device, which can then hear them without us.
    pub(super) fn device_has_queues(&self) -> bool {
        self.refusal.is_none()
    }

    fn registers(&self) -> CommonConfig {
        let (written, signals) = (&self.written, self.signals.lock());
        let word = |words: [u32; 2], select: u32| words.get(select as usize).copied().unwrap_or(0);
        let selected = usize::from(written.queue_select);
        let queue = written.queues.get(selected).copied().unwrap_or_default();
        let [queue_desc, queue_driver, queue_device] = queue.addresses;
        let needs_reset = if signals.needs_reset {
            DeviceStatus::NEEDS_RESET
        } else {
            DeviceStatus::empty()
        };
        CommonConfig {
            device_feature_select: written.device_feature_select,
            device_feature: word(
                zerocopy::transmute!(self.device.description().features),
                written.device_feature_select,
            ),
            driver_feature_select: written.driver_feature_select,
            driver_feature: word(written.driver_features, written.driver_feature_select),
            config_msix_vector: signals.config_vector,
            num_queues: written.queues.len().try_into().unwrap_or(0),
            device_status: written.status | byte(needs_reset),
            config_generation: signals.config_generation,
            queue_select: written.queue_select,
            queue_size: queue.size,
            queue_msix_vector: signals
                .queue_vectors
                .get(selected)
                .copied()
                .unwrap_or(NO_VECTOR),
            queue_enable: queue.is_enabled.into(),
            queue_notify_off: written.queue_select,
            queue_desc,
            queue_driver,
            queue_device,
        }
    }

    pub(super) fn read(&self, offset: u64, data: &mut [u8]) {
        read_registers(self.registers().as_bytes(), offset, data);
    }

    /// Lays the bytes over the registers, and takes what that makes of them. So any width of access
    /// works.
    pub(super) fn write(&mut self, offset: u64, data: &[u8]) {
        let mut new = self.registers();
        write_registers(new.as_mut_bytes(), offset, data);

        let (written, mut signals) = (&mut self.written, self.signals.lock());
        let is_negotiating = written.status & byte(DeviceStatus::FEATURES_OK) == 0;
        if let Some(word) = written
            .driver_features
            .get_mut(written.driver_feature_select as usize)
            .filter(|_| is_negotiating)
        {
            *word = new.driver_feature;
        }
        signals.config_vector = signals.accept(new.config_msix_vector);
        let selected = usize::from(written.queue_select);
        if let Some(queue) = written.queues.get_mut(selected) {
            signals.queue_vectors[selected] = signals.accept(new.queue_msix_vector);
            if !queue.is_enabled {
                let addresses = [new.queue_desc, new.queue_driver, new.queue_device];
                // The register may only show a power of two, or zero for a queue that cannot be
                // used.
                let size = flag(
                    new.queue_size.is_power_of_two() && new.queue_size <= queue.max_size,
                    new.queue_size,
                );
                *queue = QueueSetup {
                    size,
                    is_enabled: new.queue_enable == 1,
                    addresses,
                    ..*queue
                };
            }
        }
        drop(signals);
        written.device_feature_select = new.device_feature_select;
        written.driver_feature_select = new.driver_feature_select;
        written.queue_select = new.queue_select;
        if (offset..offset + data.len() as u64)
            .contains(&(offset_of!(CommonConfig, device_status) as u64))
        {
            self.set_status(new.device_status);
        }
    }

    fn set_status(&mut self, status: u8) {
        let description = self.device.description();
        if status == 0 {
            self.device.reset();
            self.signals.lock().reset();
            self.written = Written::new(description.queue_sizes);
            self.refusal = None;
            return;
        }
        let features: u64 = zerocopy::transmute!(self.written.driver_features);
        let are_features_sound =
            features & !description.features == 0 && features & FEATURE_VERSION_1 != 0;
        let refused = DeviceStatus::NEEDS_RESET
            | if are_features_sound {
                DeviceStatus::empty()
            } else {
                DeviceStatus::FEATURES_OK
            };
        let was_live = self.written.is_live();
        // Only a reset clears a bit.
        self.written.status |= status & !byte(refused);
        if self.written.is_live() && !was_live {
            match self.written.queues.iter().map(QueueSetup::build).collect() {
                Ok(queues) => self.activate(features, queues),
                Err(cause) => {
                    guest_warn!(
                        "a virtio device needs a reset, as its driver has set up a queue wrongly: {cause}"
                    );
                    self.signals.needs_reset();
                }
            }
        }
    }

    fn activate(&mut self, features: u64, mut queues: Vec<Queue>) {
        let uses_msix = self
            .signals
            .lock()
            .queue_vectors
            .iter()
            .any(|&vector| vector != NO_VECTOR);
        if self
            .screen
            .as_ref()
            .is_some_and(|screen| Refusal::applies(screen, &queues, uses_msix))
        {
            log::debug!("firmware's GPU driver is turned away, as there is a boot framebuffer");
            self.refusal = Some(Refusal::new(queues.remove(0)));
        } else {
            self.device
                .activate(features, self.memory.clone(), queues, self.signals.clone());
        }
    }

    /// Call this when the bus-master bit changes. As on QEMU, a driver that never sets it gets away
    /// with that.
    pub(super) fn set_bus_master(&mut self, is_master: bool) {
        let must_suspend = !is_master && self.written.is_live();
        match (
            std::mem::replace(&mut self.written.is_suspended, must_suspend),
            must_suspend,
        ) {
            _ if self.refusal.is_some() => self.notify(),
            (false, true) => self.device.suspend(),
            (true, false) => self.device.resume(self.memory.clone()),
            _ => {}
        }
    }

    pub(super) fn notify(&mut self) {
        if self.written.is_suspended {
            return;
        }
        let Some(refusal) = &mut self.refusal else {
            // This only fails when the count is full, and then the device is due to wake anyway.
            let _ = self.device.notifier().write(1);
            return;
        };
        match refusal.serve(&self.memory) {
            Ok(()) => self.signals.queue_used(0),
            Err(cause) => {
                guest_warn!("the GPU needs a reset, as its control queue is broken: {cause}");
                self.signals.needs_reset();
            }
        }
    }
}

fn byte(status: DeviceStatus) -> u8 {
    status.bits().to_le_bytes()[0]
}
