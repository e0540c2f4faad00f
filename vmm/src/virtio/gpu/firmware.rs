//! Keeps firmware's driver off the GPU, so that the boot framebuffer is firmware's only display.
//!
//! EDK2 drives both if it can. Its GPU driver takes the screen, but has no linear framebuffer, and
//! with two displays its console has none either. So a loader that draws to memory, as Windows's
//! does, is not seen or finds no display. That driver gives up when its first request fails, and
//! firmware goes on with the boot framebuffer.

use std::io::Write;
use std::sync::Arc;

use despina_gpu::Interrupt;
use despina_renderer::guest_warn;
use despina_wire::gpu::{CONTROL_QUEUE, CURSOR_QUEUE, CommandType, Header};
use virtio_queue::{Error, Queue, QueueOwnedT, QueueT};
use vm_memory::GuestMemoryMmap;
use zerocopy::IntoBytes;

use crate::virtio::device::Activation;

/// Tells firmware's driver from an operating system's, which sets up the cursor queue or takes
/// MSI-X interrupts.
pub(super) fn is_firmware_driver(activation: &Activation) -> bool {
    let has_cursor_queue = activation.queues[usize::from(CURSOR_QUEUE)].ready();
    !has_cursor_queue && !activation.uses_msix
}

/// Stands in for the GPU while firmware's driver has the device, and fails every request.
pub(super) struct FirmwareStub {
    control_queue: Queue,
    memory: GuestMemoryMmap,
    interrupt: Arc<dyn Interrupt>,
}

impl FirmwareStub {
    pub(super) fn new(mut activation: Activation) -> Self {
        Self {
            control_queue: activation.queues.remove(CONTROL_QUEUE.into()),
            memory: activation.memory,
            interrupt: activation.interrupt,
        }
    }

    pub(super) fn process_queue(&mut self) {
        match self.fail_requests() {
            Ok(()) => self.interrupt.queue_used(CONTROL_QUEUE),
            Err(cause) => {
                guest_warn!("the GPU needs a reset, as its control queue is broken: {cause}");
                self.interrupt.needs_reset();
            }
        }
    }

    fn fail_requests(&mut self) -> Result<(), Error> {
        let reply = Header {
            kind: CommandType::ERR_UNSPEC,
            ..Header::default()
        };
        // What the driver adds meanwhile comes with a notification of its own.
        for _ in 0..self.control_queue.size() {
            let Some(chain) = self.control_queue.iter(&self.memory)?.next() else {
                break;
            };
            let head = chain.head_index();
            let mut writer = chain.writer(&self.memory)?;
            let written = writer
                .write(reply.as_bytes())
                .map_err(|_| Error::InvalidChain)?;
            let written = u32::try_from(written).unwrap_or(0);
            self.control_queue.add_used(&self.memory, head, written)?;
        }
        Ok(())
    }
}
