//! The driver's half of a split virtqueue, with a page of buffer for each descriptor.

use alloc::rc::Rc;
use alloc::vec::Vec;
use core::sync::atomic::{Ordering, fence};

use despina_wire::virtio::Descriptor;
use zerocopy::IntoBytes;

use crate::{Error, Memory, Platform, Result, size_u32};

pub(super) const PAGE: usize = 4096;
/// Room for the descriptor table, the available ring or the used ring of a queue of up to 1024
/// entries.
const PART: usize = 4 * PAGE;
const AVAILABLE: usize = PART;
const USED: usize = 2 * PART;
const BUFFERS: usize = 3 * PART;
const INDEX: usize = 2;
const RING: usize = 4;
const NO_INTERRUPT: u16 = 1;

pub(super) struct Virtqueue {
    platform: Rc<dyn Platform>,
    index: u16,
    size: u16,
    /// Its address and its width.
    doorbell: (u64, usize),
    address: u64,
    pub(super) memory: Memory,
    free: Vec<u16>,
    /// By head, for the requests that the device has: their descriptors, and the room for their
    /// reply.
    chains: Vec<(Vec<u16>, usize)>,
    next_available: u16,
    next_used: u16,
}

impl Virtqueue {
    pub(super) fn new(
        platform: Rc<dyn Platform>,
        index: u16,
        size: u32,
        doorbell: (u64, usize),
    ) -> Result<Self> {
        let size = u16::try_from(size)
            .ok()
            .filter(|&size| size.is_power_of_two() && size <= 1024);
        let size = size.ok_or(Error::Device("offers a queue of an odd size"))?;
        let bytes = BUFFERS + PAGE * usize::from(size);
        let place = platform
            .allocate(bytes)
            .and_then(|address| Some((address, platform.memory(address, bytes)?)));
        let (address, memory) = place.ok_or(Error::NoRoom("a virtqueue"))?;
        let (free, chains) = (
            (0..size).rev().collect(),
            alloc::vec![Default::default(); size.into()],
        );
        Ok(Self {
            platform,
            index,
            size,
            doorbell,
            address,
            memory,
            free,
            chains,
            next_available: 0,
            next_used: 0,
        })
    }

    /// Of the descriptor table, the available ring and the used ring.
    pub(super) fn addresses(&self) -> [u64; 3] {
        [0, AVAILABLE, USED].map(|offset| self.address + offset as u64)
    }

    pub(super) fn suppress_interrupts(&self) {
        self.memory
            .u16_at(AVAILABLE)
            .store(NO_INTERRUPT, Ordering::SeqCst);
    }

    /// Offers a chain of one descriptor for the fixed part, one for each page of payload, and one
    /// for any reply. Returns its head, or `None` if there is no room now.
    pub(super) fn add(&mut self, fixed: &[u8], payload: &[u8], reply_size: usize) -> Option<u16> {
        let mut parts: Vec<_> = [fixed]
            .into_iter()
            .chain(payload.chunks(PAGE))
            .map(|part| (part, part.len(), 0))
            .collect();
        parts.extend((reply_size > 0).then_some((&[][..], reply_size, Descriptor::WRITE)));
        let chain = self
            .free
            .split_off(self.free.len().checked_sub(parts.len())?);
        for (position, (&index, (bytes, length, flags))) in chain.iter().zip(parts).enumerate() {
            let buffer = BUFFERS + PAGE * usize::from(index);
            let (flags, next) = chain
                .get(position + 1)
                .map_or((flags, 0), |&next| (flags | Descriptor::NEXT, next));
            let descriptor = Descriptor {
                address: self.address + buffer as u64,
                length: size_u32(length),
                flags,
                next,
            };
            self.memory.write(buffer, bytes);
            self.memory.write(
                size_of::<Descriptor>() * usize::from(index),
                descriptor.as_bytes(),
            );
        }
        let head = chain[0];
        self.chains[usize::from(head)] = (chain, reply_size);
        self.memory.write(
            AVAILABLE + RING + 2 * usize::from(self.next_available % self.size),
            head.as_bytes(),
        );
        self.next_available = self.next_available.wrapping_add(1);
        self.memory
            .u16_at(AVAILABLE + INDEX)
            .store(self.next_available, Ordering::Release);
        fence(Ordering::SeqCst);
        self.platform
            .write(self.doorbell.0, self.doorbell.1, self.index.into());
        Some(head)
    }

    /// The head of the next request that the device has answered, and its reply's buffer.
    pub(super) fn take_used(&mut self) -> Result<Option<(u16, Vec<u8>)>> {
        if self.memory.u16_at(USED + INDEX).load(Ordering::Acquire) == self.next_used {
            return Ok(None);
        }
        let head = self
            .memory
            .u16_at(USED + RING + 8 * usize::from(self.next_used % self.size))
            .load(Ordering::Relaxed);
        self.next_used = self.next_used.wrapping_add(1);
        let (chain, reply_size) = self
            .chains
            .get_mut(usize::from(head))
            .map(core::mem::take)
            .unwrap_or_default();
        let last = chain
            .last()
            .ok_or(Error::Device("answered a request twice"))?;
        let reply = self
            .memory
            .part(BUFFERS + PAGE * usize::from(*last), reply_size)
            .to_vec();
        self.free.extend(chain);
        Ok(Some((head, reply)))
    }
}
