//! Keeps firmware's driver off the GPU, so that the boot framebuffer is firmware's only display.
//!
//! EDK2 drives both if it can. Its GPU driver takes the screen, but has no linear framebuffer, and
//! with two displays its console has none either. So a loader that draws to memory, as Windows's
//! does, is not seen or finds no display. That driver gives up when its first request fails, and
//! firmware goes on with the boot framebuffer.

use std::io::Write;

use despina_wire::gpu::{CommandType, Header};
use virtio_queue::{Error, Queue, QueueOwnedT, QueueT};
use vm_memory::GuestMemoryMmap;
use zerocopy::IntoBytes;

use crate::Screen;

/// Stands in for the GPU from the time that firmware's driver starts until the next reset.
pub(super) struct Refusal {
    control_queue: Queue,
}

impl Refusal {
    /// Tells firmware's driver from an operating system's, which sets up the cursor queue or takes
    /// MSI-X interrupts. Firmware that has no boot framebuffer is welcome to the GPU.
    pub(super) fn applies(screen: &Screen, queues: &[Queue], uses_msix: bool) -> bool {
        let has_cursor_queue = queues.get(1).is_some_and(Queue::ready);
        screen.has_boot_framebuffer() && !has_cursor_queue && !uses_msix
    }

    pub(super) fn new(control_queue: Queue) -> Self {
        Self { control_queue }
    }

    /// Fails each request that is waiting.
    pub(super) fn serve(&mut self, memory: &GuestMemoryMmap) -> Result<(), Error> {
        let reply = Header {
            kind: CommandType::ERR_UNSPEC,
            ..Header::default()
        };
        // What the driver adds during this comes with a notification of its own.
        for _ in 0..self.control_queue.size() {
            let Some(chain) = self.control_queue.iter(memory)?.next() else {
                break;
            };
            let head = chain.head_index();
            let written = chain
                .writer(memory)?
                .write(reply.as_bytes())
                .map_err(|_| Error::InvalidChain)?;
            self.control_queue
                .add_used(memory, head, written.try_into().unwrap_or(0))?;
        }
        Ok(())
    }
}
