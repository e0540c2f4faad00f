//! The driver's half of a split virtqueue (virtio 1.3, section 2.7), with a page of buffer for each
//! descriptor.

use alloc::rc::Rc;
use alloc::vec::Vec;
use core::sync::atomic::{Ordering, fence};

use despina_wire::virtio::Descriptor;
use zerocopy::IntoBytes;

use crate::size::{PAGE_SIZE, size_u32};
use crate::{Error, Memory, Platform, Result};

const MAX_QUEUE_SIZE: u16 = 1024;

// One allocation holds the three areas, each with room for the largest queue, and then the buffers.
const AREA_SIZE: usize = 4 * PAGE_SIZE;
const DESCRIPTOR_TABLE: usize = 0;
const AVAILABLE_RING: usize = AREA_SIZE;
const USED_RING: usize = 2 * AREA_SIZE;
const BUFFERS: usize = 3 * AREA_SIZE;

// The fields of `virtq_avail` and `virtq_used`, which start alike.
const RING_FLAGS: usize = 0;
const RING_INDEX: usize = 2;
const RING_ENTRIES: usize = 4;
const AVAILABLE_ENTRY_SIZE: usize = 2;
const USED_ENTRY_SIZE: usize = 8;

const VIRTQ_AVAIL_F_NO_INTERRUPT: u16 = 1;

/// The register to which the driver writes a queue's index, to notify the device.
pub(super) struct Doorbell {
    pub(super) address: u64,
    pub(super) size: usize,
}

/// A descriptor chain that the device has.
#[derive(Clone, Default)]
struct Chain {
    descriptors: Vec<u16>,
    reply_size: usize,
}

/// A descriptor chain that the device has given back.
pub(crate) struct UsedChain {
    pub(super) head: u16,
    pub(crate) reply: Vec<u8>,
}

pub(crate) struct Virtqueue {
    platform: Rc<dyn Platform>,
    index: u16,
    size: u16,
    doorbell: Doorbell,
    /// The guest-physical address of `memory`.
    address: u64,
    pub(super) memory: Memory,
    free_descriptors: Vec<u16>,
    chains_by_head: Vec<Chain>,
    next_available: u16,
    next_used: u16,
}

impl Virtqueue {
    pub(super) fn new(
        platform: Rc<dyn Platform>,
        index: u16,
        size: u32,
        doorbell: Doorbell,
    ) -> Result<Self> {
        let size = match u16::try_from(size) {
            Ok(size) if size.is_power_of_two() && size <= MAX_QUEUE_SIZE => size,
            _ => return Err(Error::Device("offers a queue of an odd size")),
        };

        let (address, memory) = platform.allocate_memory(buffer_offset(size), "a virtqueue")?;

        Ok(Self {
            platform,
            index,
            size,
            doorbell,
            address,
            memory,
            free_descriptors: (0..size).rev().collect(),
            chains_by_head: alloc::vec![Chain::default(); size.into()],
            next_available: 0,
            next_used: 0,
        })
    }

    pub(super) fn descriptor_table_address(&self) -> u64 {
        self.address + DESCRIPTOR_TABLE as u64
    }

    pub(super) fn available_ring_address(&self) -> u64 {
        self.address + AVAILABLE_RING as u64
    }

    pub(super) fn used_ring_address(&self) -> u64 {
        self.address + USED_RING as u64
    }

    pub(crate) fn suppress_interrupts(&self) {
        let flags = self.memory.u16_at(AVAILABLE_RING + RING_FLAGS);
        flags.store(VIRTQ_AVAIL_F_NO_INTERRUPT, Ordering::SeqCst);
    }

    /// Offers a chain of one descriptor for any fixed part, one for each page of payload, and one
    /// for any reply. Returns its head, or `None` if there is no room now.
    pub(crate) fn add(&mut self, fixed: &[u8], payload: &[u8], reply_size: usize) -> Option<u16> {
        let mut readable_parts = fixed.chunks(PAGE_SIZE).chain(payload.chunks(PAGE_SIZE));
        let count = readable_parts.clone().count() + usize::from(reply_size > 0);
        let left_free = self.free_descriptors.len().checked_sub(count)?;
        let descriptors = self.free_descriptors.split_off(left_free);

        for (position, &index) in descriptors.iter().enumerate() {
            let buffer = buffer_offset(index);
            let mut descriptor = Descriptor {
                address: self.address + buffer as u64,
                length: 0,
                flags: 0,
                next: 0,
            };
            if let Some(bytes) = readable_parts.next() {
                self.memory.write(buffer, bytes);
                descriptor.length = size_u32(bytes.len());
            } else {
                descriptor.length = size_u32(reply_size);
                descriptor.flags |= Descriptor::WRITE;
            }
            if let Some(&next) = descriptors.get(position + 1) {
                descriptor.next = next;
                descriptor.flags |= Descriptor::NEXT;
            }
            let entry = DESCRIPTOR_TABLE + size_of::<Descriptor>() * usize::from(index);
            self.memory.write(entry, descriptor.as_bytes());
        }

        let head = descriptors[0];
        self.chains_by_head[usize::from(head)] = Chain {
            descriptors,
            reply_size,
        };
        self.make_available(head);
        Some(head)
    }

    /// Publishes a chain. Like Triton, this notifies the device whether or not it asks for that.
    fn make_available(&mut self, head: u16) {
        let slot = usize::from(self.next_available % self.size);
        let entry = AVAILABLE_RING + RING_ENTRIES + AVAILABLE_ENTRY_SIZE * slot;
        self.memory.write(entry, head.as_bytes());

        self.next_available = self.next_available.wrapping_add(1);
        let available_index = self.memory.u16_at(AVAILABLE_RING + RING_INDEX);
        available_index.store(self.next_available, Ordering::Release);

        fence(Ordering::SeqCst);
        let Doorbell { address, size } = self.doorbell;
        self.platform.write(address, size, self.index.into());
    }

    /// Takes the next chain from the used ring. Like Triton, this ignores the used length.
    pub(crate) fn take_used(&mut self) -> Result<Option<UsedChain>> {
        let used_index = self.memory.u16_at(USED_RING + RING_INDEX);
        if used_index.load(Ordering::Acquire) == self.next_used {
            return Ok(None);
        }
        let slot = usize::from(self.next_used % self.size);
        let entry = USED_RING + RING_ENTRIES + USED_ENTRY_SIZE * slot;
        let head = self.memory.u16_at(entry).load(Ordering::Relaxed);
        self.next_used = self.next_used.wrapping_add(1);

        let chain = match self.chains_by_head.get_mut(usize::from(head)) {
            Some(chain) => core::mem::take(chain),
            None => Chain::default(),
        };
        let Some(&last) = chain.descriptors.last() else {
            return Err(Error::Device("answered a request twice"));
        };
        let reply = self
            .memory
            .part(buffer_offset(last), chain.reply_size)
            .to_vec();
        self.free_descriptors.extend(chain.descriptors);
        Ok(Some(UsedChain { head, reply }))
    }
}

/// Where a descriptor's page of buffer lies in the queue's memory.
fn buffer_offset(descriptor: u16) -> usize {
    BUFFERS + PAGE_SIZE * usize::from(descriptor)
}
