//! Moves frames to and from the virtqueues. A driver may cut the header and the frame into
//! descriptors anywhere.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use despina_gpu::Interrupt;
use despina_renderer::guest_warn;
use virtio_queue::{Error, Queue, QueueOwnedT, QueueT};
use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};

use super::frames::{Frames, MAX_FRAME_SIZE};

const RECEIVE: u16 = 0;
const TRANSMIT: u16 = 1;
/// We offer no offloads, so only its last field, the count of buffers, is ever set.
const HEADER_SIZE: usize = 12;
const ETHERNET_HEADER_SIZE: usize = 14;

pub(super) struct Queues {
    pub(super) memory: GuestMemoryMmap,
    pub(super) receive: Queue,
    pub(super) transmit: Queue,
    pub(super) merges_buffers: bool,
    pub(super) is_suspended: bool,
    pub(super) interrupt: Arc<dyn Interrupt>,
}

impl Queues {
    pub(super) fn serve(&mut self, frames: &mut Frames, socket: &UnixStream) -> Result<(), Error> {
        if self.is_suspended {
            frames.send(socket);
            return Ok(());
        }
        let before = [self.receive.next_used(), self.transmit.next_used()];
        // What the driver adds during this comes with a notification of its own.
        for _ in 0..self.transmit.size() {
            if !frames.can_queue() {
                frames.send(socket);
            }
            if !self.transmit.ready() || !frames.can_queue() || !self.take(frames)? {
                break;
            }
        }
        // If the driver is being held back, making room now would leave nothing to wake us for the
        // rest of its frames.
        if frames.can_queue() {
            frames.send(socket);
        }
        while let Some(frame) = frames.next_received()
            && (!self.receive.ready() || self.deliver(frame)?)
        {
            frames.drop_received();
        }
        for ((index, queue), before) in [(RECEIVE, &self.receive), (TRANSMIT, &self.transmit)]
            .into_iter()
            .zip(before)
        {
            if queue.next_used() != before && self.wants_interrupts(queue) {
                self.interrupt.queue_used(index);
            }
        }
        Ok(())
    }

    fn wants_interrupts(&self, queue: &Queue) -> bool {
        const NO_INTERRUPT: u16 = 1;
        std::sync::atomic::fence(Ordering::SeqCst);
        let flags = self
            .memory
            .load::<u16>(GuestAddress(queue.avail_ring()), Ordering::Relaxed);
        flags.is_ok_and(|flags| flags & NO_INTERRUPT == 0)
    }

    /// Returns whether the driver had a frame to send.
    fn take(&mut self, frames: &mut Frames) -> Result<bool, Error> {
        let Some(chain) = self.transmit.iter(&self.memory)?.next() else {
            return Ok(false);
        };
        let (head, mut reader) = (chain.head_index(), chain.reader(&self.memory)?);
        let size = reader.available_bytes();
        if (ETHERNET_HEADER_SIZE..=MAX_FRAME_SIZE).contains(&size.saturating_sub(HEADER_SIZE)) {
            let mut packet = vec![0; size];
            reader
                .read_exact(&mut packet)
                .map_err(|_| Error::InvalidChain)?;
            frames.queue(&packet[HEADER_SIZE..]);
        } else {
            guest_warn!("a network packet of {size} bytes is dropped");
        }
        self.transmit.add_used(&self.memory, head, 0).map(|()| true)
    }

    /// Returns whether the frame is dealt with. If not, it waits for the driver to add buffers.
    fn deliver(&mut self, frame: &[u8]) -> Result<bool, Error> {
        let (size, first) = (HEADER_SIZE + frame.len(), self.receive.next_avail());
        let most_buffers = if self.merges_buffers {
            self.receive.size().into()
        } else {
            1
        };
        let (mut buffers, mut room) = (Vec::new(), 0_usize);
        while room < size {
            let can_never_fit = buffers.len() == most_buffers;
            let Some(chain) = self
                .receive
                .iter(&self.memory)?
                .next()
                .filter(|_| !can_never_fit)
            else {
                self.receive.set_next_avail(first);
                return Ok(can_never_fit);
            };
            let (head, writer) = (chain.head_index(), chain.writer(&self.memory)?);
            room = room.saturating_add(writer.available_bytes());
            buffers.push((head, writer));
        }
        let count = u16::try_from(buffers.len()).unwrap_or(0);
        let packet = [&[0; HEADER_SIZE - 2][..], &count.to_le_bytes(), frame].concat();
        let (mut rest, used, mut index) = (
            &packet[..],
            self.receive.used_ring(),
            self.receive.next_used(),
        );
        // The driver must see all of a frame's buffers or none, which `add_used` cannot do.
        for (head, mut writer) in buffers {
            let written = writer.write(rest).map_err(|_| Error::InvalidChain)?;
            rest = &rest[written..];
            let entry = used.wrapping_add(4 + 8 * u64::from(index % self.receive.size()));
            self.memory
                .write_obj(
                    (written as u64) << 32 | u64::from(head),
                    GuestAddress(entry),
                )
                .map_err(Error::GuestMemory)?;
            index = index.wrapping_add(1);
        }
        self.receive.set_next_used(index);
        self.memory
            .store(index, GuestAddress(used.wrapping_add(2)), Ordering::Release)
            .map_err(Error::GuestMemory)?;
        Ok(true)
    }
}
