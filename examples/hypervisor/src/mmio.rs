//! The GPU on virtio-mmio (virtio 1.3, section 4.2.2).

use std::sync::{Arc, Mutex};

use despina_gpu::{Gpu, Interrupt};
use kvm_ioctls::VmFd;
use virtio_queue::{Queue, QueueT};
use vm_memory::GuestMemoryMmap;

use crate::{HOSTMEM, HOSTMEM_SIZE, Result, cpu};

const CONFIG: u64 = 0x100;
const DRIVER_OK: u32 = 4;
const NEEDS_RESET: u32 = 64;

/// What the device's threads change.
struct Signals {
    vm: Arc<VmFd>,
    /// The interrupt status and the device status.
    state: Mutex<(u32, u32)>,
}

impl Signals {
    fn change(&self, change: impl FnOnce(&mut (u32, u32))) {
        let mut state = self.state.lock().unwrap();
        change(&mut state);
        self.vm
            .set_irq_line(cpu::INTERRUPT, state.0 != 0)
            .expect("the guest has an interrupt controller");
    }
}

impl Interrupt for Signals {
    fn queue_used(&self, _: u16) {
        self.change(|(interrupts, _)| *interrupts |= 1);
    }

    fn config_changed(&self) {
        self.change(|(interrupts, _)| *interrupts |= 2);
    }

    fn needs_reset(&self) {
        self.change(|state| *state = (state.0 | 2, state.1 | NEEDS_RESET));
    }
}

pub(crate) struct Transport {
    gpu: Gpu,
    ram: GuestMemoryMmap,
    signals: Arc<Signals>,
    /// What the driver last wrote to each register.
    written: [u32; 64],
    features: u64,
    queues: [Queue; 2],
}

fn new_queues() -> [Queue; 2] {
    Gpu::QUEUE_SIZES.map(|size| Queue::new(size).expect("the size is a power of two"))
}

impl Transport {
    pub(crate) fn new(gpu: Gpu, ram: GuestMemoryMmap, vm: Arc<VmFd>) -> Self {
        let signals = Arc::new(Signals {
            vm,
            state: Mutex::default(),
        });
        Self {
            gpu,
            ram,
            signals,
            written: [0; _],
            features: 0,
            queues: new_queues(),
        }
    }

    pub(crate) fn read(&self, offset: u64, data: &mut [u8]) {
        let (queue, (interrupts, status)) = (
            self.queues.get(self.written[0x30 / 4] as usize),
            *self.signals.state.lock().unwrap(),
        );
        let is_hostmem = self.written[0xac / 4] == u32::from(Gpu::HOSTMEM_REGION);
        let value: u64 = match offset {
            CONFIG.. => {
                return self
                    .gpu
                    .read_config((offset - CONFIG).try_into().unwrap_or(usize::MAX), data);
            }
            0x00 => u32::from_le_bytes(*b"virt").into(),
            0x04 => 2,
            0x08 => Gpu::DEVICE_TYPE.into(),
            0x10 => Gpu::features().unbounded_shr(self.written[0x14 / 4].saturating_mul(32)),
            0x34 => queue.map_or(0, |queue| queue.max_size().into()),
            0x44 => queue.is_some_and(Queue::ready).into(),
            0x60 => interrupts.into(),
            0x70 => status.into(),
            0xb0..0xc0 if !is_hostmem => u64::MAX,
            0xb0 | 0xb4 => HOSTMEM_SIZE >> (8 * (offset - 0xb0)),
            0xb8 | 0xbc => HOSTMEM >> (8 * (offset - 0xb8)),
            _ => 0,
        };
        data.iter_mut()
            .zip(value.to_le_bytes())
            .for_each(|(to, from)| *to = from);
    }

    pub(crate) fn write(&mut self, offset: u64, data: &[u8]) -> Result<()> {
        if offset >= CONFIG {
            self.gpu.write_config((offset - CONFIG).try_into()?, data);
            return Ok(());
        }
        let value = u32::from_le_bytes(data.try_into()?);
        self.written[usize::try_from(offset)? / 4] = value;
        let (low, high) = if offset.is_multiple_of(8) {
            (Some(value), None)
        } else {
            (None, Some(value))
        };
        match (offset, self.queues.get_mut(self.written[0x30 / 4] as usize)) {
            (0x20, _) => {
                self.features |=
                    u64::from(value).unbounded_shl(self.written[0x24 / 4].saturating_mul(32))
            }
            (0x38, Some(queue)) => queue.set_size(value.try_into()?),
            (0x44, Some(queue)) => queue.set_ready(value == 1),
            (0x50, _) => self.gpu.notify(),
            (0x64, _) => self.signals.change(|(interrupts, _)| *interrupts &= !value),
            (0x70, _) => self.set_status(value),
            (0x80 | 0x84, Some(queue)) => queue.set_desc_table_address(low, high),
            (0x90 | 0x94, Some(queue)) => queue.set_avail_ring_address(low, high),
            (0xa0 | 0xa4, Some(queue)) => queue.set_used_ring_address(low, high),
            _ => {}
        }
        Ok(())
    }

    fn set_status(&mut self, status: u32) {
        let before = self.signals.state.lock().unwrap().1;
        if status == 0 {
            self.gpu.reset();
            (self.features, self.queues) = (0, new_queues());
        } else if status & !before & DRIVER_OK != 0 {
            let queues = std::mem::replace(&mut self.queues, new_queues());
            self.gpu.activate(
                self.features,
                self.ram.clone(),
                queues,
                self.signals.clone(),
            );
        }
        self.signals.change(|state| {
            *state = if status == 0 {
                (0, 0)
            } else {
                (state.0, state.1 | status)
            }
        });
    }
}
