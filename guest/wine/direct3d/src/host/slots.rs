//! Pieces of shared memory, for mapped resources and for commands that are too large for the ring.
//!
//! The host may still be reading a slot that the program has done with. So each free slot has a
//! place in the ring that the host must pass before the slot is used again.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::sync::Arc;
use core::ptr::NonNull;

use despina_wire::gpu::ResourceId;
use despina_wire::neptune::HResult;
use despina_wire::neptune::ring::Seqno;

use super::bridge::{Bridge, Resource};
use super::ring::Ring;
use crate::system::sync::Mutex;

const SMALLEST_SLOT: usize = 256;
/// Slots up to this size are powers of two, and share blobs. Larger ones are multiples of it, with
/// a blob each.
const LARGEST_SMALL_SLOT: usize = 1 << 20;
const SHARED_BLOB_SIZE: usize = 4 << 20;
/// Once so many bytes of one size wait for the host, the program waits too, rather than take more
/// memory.
const MAX_BYTES_IN_FLIGHT: usize = 16 << 20;
/// Free large slots beyond this many bytes are given back.
const MAX_FREE_LARGE_BYTES: usize = 128 << 20;

/// A part of a mapped blob.
#[derive(Clone)]
struct Block {
    blob: Arc<Resource>,
    offset: u32,
    address: NonNull<u8>,
    size: usize,
}

// SAFETY: the mapping belongs to the process, and lasts as long as the blob.
unsafe impl Send for Block {}
// SAFETY: a shared reference only tells where the memory is.
unsafe impl Sync for Block {}

impl Block {
    fn whole_blob(bridge: Bridge, size: usize) -> Result<Self, HResult> {
        let (blob, address) = bridge.create_memory(size)?;
        Ok(Self {
            blob: Arc::new(blob),
            offset: 0,
            address,
            size,
        })
    }

    /// Takes `size` bytes off the end.
    fn split_off(&mut self, size: usize) -> Option<Self> {
        self.size = self.size.checked_sub(size)?;
        // SAFETY: the address is within the block.
        let address = unsafe { self.address.add(self.size) };
        Some(Self {
            blob: self.blob.clone(),
            offset: u32::try_from(self.size).ok()?,
            address,
            size,
        })
    }
}

/// A block that can be used again once the host has passed `seqno`.
struct FreeBlock {
    seqno: Seqno,
    block: Block,
}

/// Gives out slots, and takes them back.
pub(super) struct Pool {
    bridge: Bridge,
    ring: &'static Ring,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The free blocks of each size, oldest first.
    free: BTreeMap<usize, VecDeque<FreeBlock>>,
    free_large_bytes: usize,
    /// What is left of the newest shared blob.
    unused: Option<Block>,
}

/// Shared memory that is in use. Dropping it gives it back to the pool.
pub(crate) struct Slot {
    block: Block,
    pool: &'static Pool,
}

impl Pool {
    pub(super) fn new(bridge: Bridge, ring: &'static Ring) -> Self {
        Self {
            bridge,
            ring,
            state: Mutex::default(),
        }
    }

    /// Takes a slot of at least `size` bytes. Its contents are whatever was last in it.
    pub(super) fn take(&'static self, size: usize) -> Result<Slot, HResult> {
        let size = match size {
            ..=LARGEST_SMALL_SLOT => size.max(SMALLEST_SLOT).next_power_of_two(),
            _ => size.next_multiple_of(LARGEST_SMALL_SLOT),
        };
        let block = match self.take_free(size) {
            Some(free) => {
                self.ring.wait_for(free.seqno)?;
                free.block
            }
            None if size > LARGEST_SMALL_SLOT => Block::whole_blob(self.bridge, size)?,
            None => self.take_unused(size)?,
        };
        Ok(Slot { block, pool: self })
    }

    fn take_free(&self, size: usize) -> Option<FreeBlock> {
        let mut state = self.state.lock();
        let free = state.free.get_mut(&size)?;
        let has_too_many = free.len() > 1 && free.len() * size >= MAX_BYTES_IN_FLIGHT;
        let oldest =
            free.pop_front_if(|oldest| has_too_many || self.ring.has_passed(oldest.seqno))?;
        if size > LARGEST_SMALL_SLOT {
            state.free_large_bytes -= size;
        }
        Some(oldest)
    }

    fn take_unused(&self, size: usize) -> Result<Block, HResult> {
        let unused = &mut self.state.lock().unused;
        if let Some(block) = unused.as_mut().and_then(|unused| unused.split_off(size)) {
            return Ok(block);
        }
        let blob = unused.insert(Block::whole_blob(self.bridge, SHARED_BLOB_SIZE)?);
        blob.split_off(size).ok_or(HResult::OUT_OF_MEMORY)
    }

    fn give_back(&self, block: Block) {
        let mut state = self.state.lock();
        let size = block.size;
        let seqno = self.ring.tail();
        let free = state.free.entry(size).or_default();
        free.push_back(FreeBlock { seqno, block });
        if size > LARGEST_SMALL_SLOT {
            state.free_large_bytes += size;
        }

        while state.free_large_bytes > MAX_FREE_LARGE_BYTES {
            let Some(oldest) = state.take_oldest_large(self.ring.tail()) else {
                break;
            };
            // The blob is closed after this wait. A host that is lost reads nothing more either.
            let _ = self.ring.wait_for(oldest.seqno);
        }
    }
}

impl State {
    /// Takes the large block that has been free for longest.
    fn take_oldest_large(&mut self, tail: Seqno) -> Option<FreeBlock> {
        let queues = self.free.range_mut(LARGEST_SMALL_SLOT + 1..);
        let (_, queue) =
            queues.max_by_key(|(_, queue)| queue.front().map(|free| tail.since(free.seqno)))?;
        let oldest = queue.pop_front()?;
        self.free_large_bytes -= oldest.block.size;
        Some(oldest)
    }
}

impl Slot {
    pub(crate) fn blob(&self) -> ResourceId {
        self.block.blob.id
    }

    pub(crate) fn offset(&self) -> u32 {
        self.block.offset
    }

    /// Aligned to 256 bytes, and valid for at least the size that was asked for.
    pub(crate) fn as_ptr(&self) -> *mut u8 {
        self.block.address.as_ptr()
    }
}

/// Every command that names the slot must be in the ring by now.
impl Drop for Slot {
    fn drop(&mut self) {
        self.pool.give_back(self.block.clone());
    }
}
