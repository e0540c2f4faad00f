//! Moves frames to and from the virtqueues. A driver may cut the header and the frame into
//! descriptors anywhere.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use despina_gpu::Interrupt;
use despina_renderer::guest_warn;
use virtio_queue::{Error, Queue, QueueOwnedT, QueueT};
use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};
use zerocopy::{Immutable, IntoBytes};

use super::frames::{Frames, MAX_FRAME_SIZE};
use crate::registers::join_halves;

const RECEIVE_QUEUE: u16 = 0;
const TRANSMIT_QUEUE: u16 = 1;
const ETHERNET_HEADER_SIZE: usize = 14;

/// In the available ring's flags (virtio 1.3, section 2.7.6).
const VIRTQ_AVAIL_F_NO_INTERRUPT: u16 = 1;

// The layout of the used ring (section 2.7.8).
const USED_INDEX_OFFSET: u64 = 2;
const USED_ELEMENTS_OFFSET: u64 = 4;
const USED_ELEMENT_SIZE: u64 = 8;

/// What comes before each frame (section 5.1.6).
#[derive(Default, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    /// These fields are for offloads, of which we offer none.
    offloads: [u8; 10],
    num_buffers: u16,
}

const HEADER_SIZE: usize = size_of::<Header>();

/// The driver's two queues, during one activation.
pub(super) struct Queues {
    pub(super) memory: GuestMemoryMmap,
    pub(super) receive: Queue,
    pub(super) transmit: Queue,
    /// Whether a received frame may be spread over several buffers.
    pub(super) merges_buffers: bool,
    pub(super) is_paused: bool,
    pub(super) interrupt: Arc<dyn Interrupt>,
}

impl Queues {
    /// Moves what can be moved in both directions. Fails if the driver has broken a queue.
    pub(super) fn process(
        &mut self,
        frames: &mut Frames,
        socket: &UnixStream,
    ) -> Result<(), Error> {
        if self.is_paused {
            frames.send(socket);
            return Ok(());
        }
        let received_before = self.receive.next_used();
        let transmitted_before = self.transmit.next_used();

        self.process_transmit(frames, socket)?;
        self.process_receive(frames)?;

        if self.receive.next_used() != received_before && self.wants_interrupts(&self.receive) {
            self.interrupt.queue_used(RECEIVE_QUEUE);
        }
        if self.transmit.next_used() != transmitted_before && self.wants_interrupts(&self.transmit)
        {
            self.interrupt.queue_used(TRANSMIT_QUEUE);
        }
        Ok(())
    }

    fn process_transmit(&mut self, frames: &mut Frames, socket: &UnixStream) -> Result<(), Error> {
        // What the driver adds meanwhile comes with a notification of its own.
        for _ in 0..self.transmit.size() {
            if !frames.can_queue() {
                frames.send(socket);
            }
            if !self.transmit.ready() || !frames.can_queue() {
                break;
            }
            if !self.transmit_one(frames)? {
                break;
            }
        }
        // If the driver is being held back, making space now would leave nothing to wake us for the
        // rest of its frames.
        if frames.can_queue() {
            frames.send(socket);
        }
        Ok(())
    }

    fn process_receive(&mut self, frames: &mut Frames) -> Result<(), Error> {
        while let Some(frame) = frames.next_received() {
            if self.receive.ready() && !self.receive_one(frame)? {
                break;
            }
            frames.consume_received();
        }
        Ok(())
    }

    fn wants_interrupts(&self, queue: &Queue) -> bool {
        // The driver must see the used buffers before we look at its flags.
        fence(Ordering::SeqCst);
        let flags = self
            .memory
            .load::<u16>(GuestAddress(queue.avail_ring()), Ordering::Relaxed);
        flags.is_ok_and(|flags| flags & VIRTQ_AVAIL_F_NO_INTERRUPT == 0)
    }

    /// Returns whether the driver had a frame to send.
    fn transmit_one(&mut self, frames: &mut Frames) -> Result<bool, Error> {
        let Some(chain) = self.transmit.iter(&self.memory)?.next() else {
            return Ok(false);
        };
        let head = chain.head_index();
        let mut reader = chain.reader(&self.memory)?;

        let size = reader.available_bytes();
        let frame_size = size.saturating_sub(HEADER_SIZE);
        if (ETHERNET_HEADER_SIZE..=MAX_FRAME_SIZE).contains(&frame_size) {
            let mut packet = vec![0; size];
            reader
                .read_exact(&mut packet)
                .map_err(|_| Error::InvalidChain)?;
            frames.queue(&packet[HEADER_SIZE..]);
        } else {
            guest_warn!("a network packet of {size} bytes is dropped");
        }
        self.transmit.add_used(&self.memory, head, 0)?;
        Ok(true)
    }

    /// Returns whether the frame is dealt with: delivered, or too large ever to be. Otherwise it
    /// must wait for the driver to add buffers.
    fn receive_one(&mut self, frame: &[u8]) -> Result<bool, Error> {
        let first_available = self.receive.next_avail();
        let max_buffers = if self.merges_buffers {
            self.receive.size().into()
        } else {
            1
        };

        let mut buffers = Vec::new();
        let mut capacity = 0_usize;
        while capacity < HEADER_SIZE + frame.len() {
            let can_never_fit = buffers.len() == max_buffers;
            let chain = match self.receive.iter(&self.memory)?.next() {
                Some(chain) if !can_never_fit => chain,
                _ => {
                    self.receive.set_next_avail(first_available);
                    return Ok(can_never_fit);
                }
            };
            let head = chain.head_index();
            let writer = chain.writer(&self.memory)?;
            capacity = capacity.saturating_add(writer.available_bytes());
            buffers.push((head, writer));
        }

        let header = Header {
            num_buffers: u16::try_from(buffers.len()).unwrap_or(0),
            ..Header::default()
        };
        let packet = [header.as_bytes(), frame].concat();

        // The driver must see all of a frame's buffers or none, which `add_used` cannot do.
        let mut unwritten = &packet[..];
        let mut used_index = self.receive.next_used();
        for (head, mut writer) in buffers {
            let written = writer.write(unwritten).map_err(|_| Error::InvalidChain)?;
            unwritten = &unwritten[written..];
            self.write_used_element(used_index, head, written)?;
            used_index = used_index.wrapping_add(1);
        }
        self.receive.set_next_used(used_index);
        let index_address = GuestAddress(self.receive.used_ring().wrapping_add(USED_INDEX_OFFSET));
        self.memory
            .store(used_index, index_address, Ordering::Release)
            .map_err(Error::GuestMemory)?;
        Ok(true)
    }

    /// Fills in an element of the receive queue's used ring, without showing it to the driver.
    fn write_used_element(&self, index: u16, head: u16, length: usize) -> Result<(), Error> {
        let position = u64::from(index % self.receive.size());
        let offset = USED_ELEMENTS_OFFSET + USED_ELEMENT_SIZE * position;
        let address = GuestAddress(self.receive.used_ring().wrapping_add(offset));
        let element = join_halves([head.into(), length.try_into().unwrap_or(0)]);
        self.memory
            .write_obj(element, address)
            .map_err(Error::GuestMemory)
    }
}
